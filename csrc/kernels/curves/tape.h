/* Running a traced model, and its derivatives, on a tile of rows. */
#ifndef LSQ_TAPE_H
#define LSQ_TAPE_H

#include <stddef.h>

#include "dispatch.h"

/* Row counts are multiples of LSQ_GROUP, and a scalar is stored as that many copies. */
#define LSQ_GROUP 8

enum {
    LSQ_ADD, LSQ_SUBTRACT, LSQ_MULTIPLY, LSQ_DIVIDE, LSQ_POWER,
    LSQ_CHAIN,  /* a * b, but 0 if either is 0, even where the other is NaN or infinite */
    LSQ_LESS, LSQ_LESS_EQUAL, LSQ_EQUAL,  /* 1 or 0 */
    LSQ_SELECT, /* b where a is not 0, else c */
    LSQ_PART,   /* part b, a scalar, of the LSQ_FADDEEVA a */
    LSQ_SQRT, LSQ_EXP, LSQ_LOG, LSQ_SIN, LSQ_COS, LSQ_HYPOT,
    LSQ_FADDEEVA,  /* F = c w(ca + icb) and its slopes, as LSQ_N_PARTS columns end to end */
    LSQ_UFUNC1, LSQ_UFUNC2  /* a NumPy inner loop of one or two doubles */
};

/* Re F, Im F, Re dF/da, Im dF/da and Re dF/dc. */
enum { LSQ_REAL, LSQ_IMAG, LSQ_REAL_SLOPE, LSQ_IMAG_SLOPE, LSQ_SCALE_SLOPE, LSQ_N_PARTS };

typedef void (*lsq_ufunc_loop)(char **arrays, const ptrdiff_t *count, const ptrdiff_t *strides,
                               void *data);

/* Row i is memory[at + (i & rows)]: `rows` is -1 for a column and 0 for a scalar. */
typedef struct {
    ptrdiff_t at, rows;
} lsq_operand;

typedef struct {
    int operation;
    ptrdiff_t out;
    lsq_operand a, b, c;
    lsq_ufunc_loop loop;
    void *loop_data;
} lsq_instruction;

typedef struct {
    void (*run)(const lsq_instruction *code, ptrdiff_t length, double *memory, ptrdiff_t n_rows);

    /* out = column * factor * weights, with a zero among the three giving 0 as in LSQ_CHAIN.
     * Returns sum(abs(out)). Entries below 2^-400, whose squares would be slow, become 0. */
    double (*weigh)(double *out, const double *column, ptrdiff_t rows, double factor,
                    const double *weights, ptrdiff_t n_rows);

    /* The same for the column a - b. */
    double (*weigh_difference)(double *out, const double *a, const double *b, double factor,
                               const double *weights, ptrdiff_t n_rows);
} lsq_tape_kernels;

LSQ_FAMILY(lsq_tape_kernels, lsq_tape)

#endif
