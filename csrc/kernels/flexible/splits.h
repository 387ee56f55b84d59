/* Choosing where to split a tree node. Vector lanes run across features. */
#ifndef LSQ_SPLITS_H
#define LSQ_SPLITS_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

/* A feature's histogram is LSQ_BINS pairs (sum of weight * target, sum of weight). */
enum { LSQ_BINS = 256, LSQ_MISSING_BIN = 255, LSQ_HISTOGRAM = 2 * LSQ_BINS };
/* The features of a tile are padded to a multiple of this. */
enum { LSQ_TILE_PADDING = 8 };
/* Scores closer than this factor are a tie, so that rounding does not choose a split. */
#define LSQ_TIE (1 + 1e-12)

typedef struct {
    const uint8_t *bins; /* row-major */
    ptrdiff_t stride;
    const double *target;
    const double *weight; /* NULL for ones */
    double centre;        /* subtracted from each target */
} lsq_binned_rows;

/* A side's score is soft_threshold(sum - mean * weight, l1)^2 / (weight + l2). */
typedef struct {
    double sum, weight, count; /* of the whole node */
    double mean, l1, l2;
    double min_weight, min_count; /* of each side; min_weight is positive */
} lsq_criterion;

/* One feature's best cut. */
typedef struct {
    double score; /* of both sides; negative if no cut is allowed */
    int position; /* the last bin on the left, or the row with the largest value on the left */
    int missing_left;
    int occupied; /* how many bins of values hold rows */
} lsq_cut;

typedef struct {
    /* Add rows to one histogram for each feature; the features are distinct.
     * totals = the sums of weight * target, of weight, and of |weight * target|. */
    void (*accumulate)(const lsq_binned_rows *data, const uint32_t *rows, ptrdiff_t n_rows,
                       const int *features, int n_features, double *histograms, double *totals);
    /* The best cut of each histogram, whose values are in the first n_bins. The weights of the
     * histograms in `counts` are row counts; if it is NULL, min_count is not applied. */
    void (*scan)(const double *const *histograms, const double *const *counts, int n_features,
                 int n_bins, const lsq_criterion *criterion, lsq_cut *cuts);
    /* The same from a few rows' own values, x[row * stride + feature], and their pairs. */
    void (*compare)(const double *x, ptrdiff_t stride, const double *pairs, int n_rows,
                    int n_features, int has_missing, const lsq_criterion *criterion, lsq_cut *cuts);
} lsq_split_kernels;

LSQ_FAMILY(lsq_split_kernels, lsq_splits)

#endif
