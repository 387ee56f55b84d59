/* Systems and factors of stacks of small matrices, one matrix per vector lane. */
#ifndef LSQ_LOCKSTEP_H
#define LSQ_LOCKSTEP_H

#include <stddef.h>
#include <stdint.h>

#include "kernels/elimination.h"

enum { LSQ_MOST_LANES = 8, LSQ_SINGLE_SIZE = 8 };

/* No matrix that passes these is singular to working precision, or near the ends of the range. */
#define LSQ_SAFE_CONDITION 1e11
#define LSQ_SAFE_MAGNITUDE 1e280

/* Entry i of a fixed vector in [-1, 1] with no pattern. Solving for it reveals a large inverse. */
static inline double lsq_probe(ptrdiff_t i)
{
    uint32_t bits = (uint32_t)(i + 1) * 2654435761u;
    bits = (bits ^ bits >> 15) * 2246822519u;
    return (double)(bits ^ bits >> 13) / 2147483648.0 - 1;
}

/* Members are contiguous and row-major, `step` values apart. */
typedef struct {
    ptrdiff_t count; /* a multiple of the table's `lanes` */
    ptrdiff_t n, n_rhs;
    const double *a, *b; /* (n, n) and (n, n_rhs); a NULL b is the identity */
    ptrdiff_t a_step, b_step;
    double *result;    /* (count, n, n_rhs), or the factors; with neither, the determinants */
    double *scratch;   /* lsq_lockstep_size values, aligned to 64 bytes */
    int32_t *doubtful; /* receives the members whose results must be computed with more care */
    int flags;         /* of elimination.h, for a kernel that uses one triangle of a */
    ptrdiff_t m;       /* for QR, a is (m, n), and the result is R */
    double *q;         /* (count, m, n_rhs) */
} Lockstep;

static inline ptrdiff_t lsq_lockstep_size(ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs)
{
    return (m * (n + n_rhs) + 2 * n) * LSQ_MOST_LANES;
}

typedef struct {
    int lanes;
    /* Returns how many members are doubtful: non-finite, ill-conditioned or badly scaled. */
    ptrdiff_t (*eliminate)(const Lockstep *job);
} LockstepKernels;

LSQ_FAMILY(LockstepKernels, lsq_lockstep)            /* Gaussian elimination */
LSQ_FAMILY(LockstepKernels, lsq_lockstep_definite)   /* positive definite systems */
LSQ_FAMILY(LockstepKernels, lsq_lockstep_triangular) /* triangular systems */
LSQ_FAMILY(LockstepKernels, lsq_lockstep_cholesky)   /* lower factors */
LSQ_FAMILY(LockstepKernels, lsq_lockstep_qr)

/* For one member, with 2 to LSQ_SINGLE_SIZE rows and 1 to as many right-hand sides. */
LSQ_FAMILY(LockstepKernels, lsq_single)
LSQ_FAMILY(LockstepKernels, lsq_single_cholesky)

#endif
