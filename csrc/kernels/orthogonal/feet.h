/* The foot of a point with errors in x: the nearest place on the model, in standard deviations.
 *
 * With t = (foot - x) / sigma_x and r = (y - model(foot)) / sigma, it minimises r^2 + |t|^2.
 * Each row is its own small problem, and a vector takes several rows through a step at once. */
#ifndef LSQ_FEET_H
#define LSQ_FEET_H

#include <stddef.h>

#include "dispatch.h"

/* Columns have `rows` values, a multiple of 8. Those marked (k) are k columns, `ld` apart. */
typedef struct {
    ptrdiff_t rows, ld, k;
    double precision;      /* of the model's values, relative */
    double *x, *sigma_x;   /* (k) */
    double *y, *precisions; /* 1 / sigma, or 0 for a row that is left out */
    double *feet;          /* (k) where the model is to be evaluated next */
    double *slopes;        /* (k) its derivatives there, times sigma_x / sigma */
    double *distances;     /* signed */
    double *shares;        /* -d(distance) / d(model's value), times sigma */
    double *state;         /* 3 k + 2 columns */
} lsq_feet;

typedef struct {
    /* Takes the model's `values` and `slopes` at `feet`, which are `x` in round 0, and moves them.
     * Returns 0 once none has moved. `distances` and `shares` are then those of `feet`. */
    int (*advance)(const lsq_feet *points, const double *values, int round);
} lsq_feet_kernels;

LSQ_FAMILY(lsq_feet_kernels, lsq_feet_kernels_for)

#endif
