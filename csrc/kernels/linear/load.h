/* From the user's memory into a tile. */
#ifndef LSQ_LOAD_H
#define LSQ_LOAD_H

#include <stdint.h>

#include "tile.h"

enum {
    LSQ_F64, LSQ_F32, LSQ_F16, LSQ_LONG_DOUBLE, LSQ_BOOL,
    LSQ_I8, LSQ_I16, LSQ_I32, LSQ_I64, LSQ_U8, LSQ_U16, LSQ_U32, LSQ_U64,
    LSQ_TICKS /* (int64 - origin) * seconds / ticks, with INT64_MIN for NaN */
};

typedef struct {
    int type, size, swapped;
    int64_t origin;
    double seconds, ticks;
} lsq_format;

/* Running facts about the usable rows. `lowest` and `highest` are of the weights as given. */
typedef struct {
    double count, sum, log_sum, lowest, highest;
} lsq_tally;

typedef struct {
    /* out[i] = the value at source + (offsets ? offsets[i] : i * stride), for any count. */
    void (*convert)(const lsq_format *format, const char *source, ptrdiff_t stride,
                    const ptrdiff_t *offsets, ptrdiff_t count, double *out);
    /* out[i] = source[i] * scale - offset, for any count. The two may be the same. */
    void (*pack_column)(const double *source, ptrdiff_t count, double scale, double offset,
                        double *out);
    void (*fill)(double value, ptrdiff_t count, double *out);
    /* As pack_column, for each column of `count` rows that lie `stride` doubles apart.
     * Unless `ahead` is 0, fetches the rows that many further on meanwhile. */
    void (*pack_rows)(const double *source, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t columns,
                      const double *scales, const double *offsets, double *out, ptrdiff_t ld,
                      ptrdiff_t ahead);
    /* out += (source * scales - offsets) @ coef, for any count, without a tile. One of the two
     * steps, from row to row and from column to column, is 1. */
    void (*add_product)(const double *source, ptrdiff_t row_step, ptrdiff_t column_step,
                        ptrdiff_t count, ptrdiff_t columns, const double *scales,
                        const double *offsets, const double *coef, double *out);
    /* keep[i] = 0 where the byte, addressed as in convert, is set. */
    void (*leave_out_masked)(const char *mask, ptrdiff_t stride, const ptrdiff_t *offsets,
                             ptrdiff_t count, double *keep);
    /* keep[i] = 0 where a column is NaN. */
    void (*leave_out_nan)(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                          double *keep);
    /* Turns weights as given into w * scale, or sigmas into (scale / sigma)^2. Afterwards both
     * arrays are positive on usable rows and zero on the others. NaN makes the tally's sum NaN. */
    void (*make_weights)(double *weights, double *keep, ptrdiff_t rows, int all_kept,
                         int are_sigmas, double scale, lsq_tally *tally);
    /* Multiplies each row by its factor. A zero factor clears any value. */
    void (*scale_rows)(double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                       const double *factors);
    void (*roots)(const double *values, ptrdiff_t rows, double *out);
    double (*sum)(const double *values, ptrdiff_t rows);
    /* out = {least, greatest, sum of column * weights * scale} over rows of positive weight. */
    void (*survey)(const double *column, const double *weights, double scale, ptrdiff_t rows,
                   double *out);
} lsq_load_kernels;

LSQ_FAMILY(lsq_load_kernels, lsq_load)

#endif
