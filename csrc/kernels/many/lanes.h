/* Many small fits, one in each vector lane. No lane's result depends on its neighbours. */
#ifndef LSQ_LANES_H
#define LSQ_LANES_H

#include "../linear/tile.h"

/* How a member was fitted, and so which of its records are written. A rough window
 * awaits the precise kernels. */
enum { LSQ_PENDING, LSQ_SHARED, LSQ_IN_LANES, LSQ_ALONE, LSQ_ROUGH };
/* As lsqcore.Status. */
enum { LSQ_OK, LSQ_TOO_FEW_ROWS, LSQ_RANK_DEFICIENT, LSQ_NOT_FINITE = 4 };

/* What the members share, and where their results go. The arrays have a record for each member. */
typedef struct {
    ptrdiff_t p;
    int has_constant, weighted, are_sigmas, drop_nan;
    double weight_scale;    /* multiplies a weight, or the inverse of a sigma */
    const double *to_user;  /* (p, p): from the coefficients of unshifted terms to the user's */
    const double *shifts;   /* for each term, what was subtracted before the kernels saw it */
    const double *precision; /* for each term, the relative rounding of a narrow type, or 0 */
    double least_norm;      /* a term's rounding errors are as if its values were this large */
    double fewest_rows;     /* at least p */
    ptrdiff_t n_filling;    /* the first members, which have too few rows whatever their count */
    int is_last_resort;     /* whether doubtful members get a verdict, instead of LSQ_PENDING */
    ptrdiff_t n_shifted;    /* inputs that each member shifts: none or all */
    double *coef;           /* p */
    double *sums;           /* rss, tss, then beta */
    double *own;            /* nobs, [weight sum, log weight sum], the root's triangle, centres */
    ptrdiff_t own_width;
    unsigned char *routes, *status;
    int fades; /* whether a row's `keep` is also the share of its weight that age has left it */
    /* The kernels set these in a copy, where the lanes' members do not lie at even steps. */
    const ptrdiff_t *members;
    unsigned unfilled; /* the lanes that have too few rows whatever their count */
} lsq_batch;

/* Row i of lane l is at [i * step + l]. Rows that are left out may hold anything. */
typedef struct {
    const double *inputs; /* aligned columns LANES apart, then y; or NULL to use `terms` */
    const double *terms;  /* shared by the lanes: (count, p) by rows */
    const double *low;    /* what rounding took from `terms` */
    const double *y;
    const double *weights; /* as given, or NULL */
    const double *keep;    /* 0 to leave a row out, or NULL */
    ptrdiff_t count, step;
} lsq_lane_rows;

/* The factorisation of `terms`, for members that use every row. */
typedef struct {
    const double *weights, *roots; /* of the rows */
    const double *q;               /* (count, p) by rows */
    const double *root;            /* (p, p): the inverse of R */
    const double *norms;           /* of the terms, squared */
    double weight;                 /* the sum of the weights */
    double condition;              /* the squared norm of the root, for terms of norm 1 */
} lsq_shared_factor;

/* `scratch` is aligned, with LANES * (count + 2p + 16) * (p + 3) doubles.
 * `wanted` has a bit for each lane to fit, and lane l is member `first + l`. */
typedef struct {
    int lanes;
    int group; /* the lanes that `project` takes at once: at most 32 */
    /* Each lane has `count` values, in rows of `pitch`. Value j of row i goes to the vector
     * places[j] of the row at out + i * step, unless that is negative. Pitch 1 needs no places. */
    void (*interleave)(const double *const *lanes, ptrdiff_t count, ptrdiff_t pitch,
                       const ptrdiff_t *places, double *out, ptrdiff_t step);
    /* Factors each member's own rows. */
    void (*fit)(const lsq_batch *batch, const lsq_lane_rows *rows, ptrdiff_t first,
                unsigned wanted, double *scratch, lsq_ahead *ahead);
    /* Fits the members of a group that have no gaps, and returns the lanes that remain. */
    unsigned (*project)(const lsq_batch *batch, const lsq_lane_rows *rows,
                        const lsq_shared_factor *shared, ptrdiff_t first, unsigned wanted,
                        double *scratch, lsq_ahead *ahead);
} lsq_lane_kernels;

/* Windows of any lengths. Window i is old[starts[i]:], then a middle, then new[:stops[i]]. */
typedef struct {
    ptrdiff_t count;
    const ptrdiff_t *starts, *stops;
    const ptrdiff_t *members;      /* at [i * LANES + l], or -1 for none */
    const unsigned char *unfilled; /* for each i, as in lsq_batch */
    /* Only if the batch fades: what multiplies each window's weights, laid out like `members`;
     * and a record for each member, which gets the sum of its rows' shares. */
    const double *fading;
    double *faded_rows;
} lsq_schedule;

/* A summary is the factor of some rows, as `summary_size` numbers `ld` apart. Zeros are the
 * summary of no rows. `scratch` is aligned, with LANES * (block + 12) * summary_size doubles. */
typedef struct {
    ptrdiff_t (*summary_size)(const lsq_batch *batch);
    void (*summarise)(const lsq_batch *batch, const lsq_lane_rows *rows, double *out, ptrdiff_t ld,
                      double *scratch);
    /* total += other, for `count` summaries, a multiple of LANES. Unless NULL, `fading` multiplies
     * the weights of each of the others. */
    void (*merge)(const lsq_batch *batch, double *total, const double *other, const double *fading,
                  ptrdiff_t count, ptrdiff_t ld, double *scratch);
    /* Window i < block is old[i:], then `middle` unless NULL, then new[:i + 1]. In lane l it is
     * member first + l * spacing + i, if that is below `n_members`. */
    void (*roll)(const lsq_batch *batch, const lsq_lane_rows *old, const double *middle,
                 ptrdiff_t ld, const lsq_lane_rows *new_, ptrdiff_t first, ptrdiff_t spacing,
                 ptrdiff_t n_members, double *scratch);
    /* The same for a schedule, with `middle` LANES apart. Returns whether any window is rough. */
    int (*follow)(const lsq_batch *batch, const lsq_lane_rows *old, const double *middle,
                  const lsq_lane_rows *new_, const lsq_schedule *schedule, double *scratch);
} lsq_window_kernels;

LSQ_FAMILY(lsq_lane_kernels, lsq_lanes)
LSQ_FAMILY(lsq_window_kernels, lsq_windows)
LSQ_FAMILY(lsq_window_kernels, lsq_precise_windows)
/* For the terms 1, x, x^2 and so on. The rows hold only x. */
LSQ_FAMILY(lsq_window_kernels, lsq_polynomial_windows)
LSQ_FAMILY(lsq_window_kernels, lsq_precise_polynomial_windows)

#endif
