#include "simd.h"

#include "vectors.h"

/* Tails are scalar: a masked store would stall the load that follows it in the next update. */

static double dot(const double *a, const double *b, ptrdiff_t n)
{
    vec sum = v_zero();
    double tail = 0;
    ptrdiff_t i = 0;
    if (n >= 4 * LANES) {
        vec sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
        for (; i + 4 * LANES <= n; i += 4 * LANES)
            UNROLL for (int d = 0; d < 4; d++)
                sums[d] = v_fma(v_load(a + i + d * LANES), v_load(b + i + d * LANES), sums[d]);
        sum = v_add(v_add(sums[0], sums[1]), v_add(sums[2], sums[3]));
    }
    for (; i + LANES <= n; i += LANES) sum = v_fma(v_load(a + i), v_load(b + i), sum);
    UNROLL for (int d = 0; d < 7; d++)
        if (d < LANES - 1 && i + d < n) tail += a[i + d] * b[i + d];
    return v_sum(sum) + tail;
}

static void add(const double *a, double factor, ptrdiff_t n, double *out)
{
    const vec f = v_set(factor);
    ptrdiff_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES)
        UNROLL for (int d = 0; d < 4; d++) {
            const ptrdiff_t at = i + d * LANES;
            v_store(out + at, v_fma(v_load(a + at), f, v_load(out + at)));
        }
    for (; i + LANES <= n; i += LANES) v_store(out + i, v_fma(v_load(a + i), f, v_load(out + i)));
    UNROLL for (int d = 0; d < 7; d++)
        if (d < LANES - 1 && i + d < n) out[i + d] += a[i + d] * factor;
}

static double add_and_dot(const double *a, double factor, ptrdiff_t n, double *out, const double *b)
{
    const vec f = v_set(factor);
    vec sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    double tail = 0;
    ptrdiff_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES)
        UNROLL for (int d = 0; d < 4; d++) {
            const ptrdiff_t at = i + d * LANES;
            const vec sum = v_fma(v_load(a + at), f, v_load(out + at));
            v_store(out + at, sum);
            sums[d] = v_fma(v_load(b + at), sum, sums[d]);
        }
    for (; i + LANES <= n; i += LANES) {
        const vec sum = v_fma(v_load(a + i), f, v_load(out + i));
        v_store(out + i, sum);
        sums[0] = v_fma(v_load(b + i), sum, sums[0]);
    }
    UNROLL for (int d = 0; d < 7; d++)
        if (d < LANES - 1 && i + d < n) tail += b[i + d] * (out[i + d] += a[i + d] * factor);
    return v_sum(v_add(v_add(sums[0], sums[1]), v_add(sums[2], sums[3]))) + tail;
}

static void rotate(double *a, double *b, ptrdiff_t n, double cosine, double sine)
{
    const vec c = v_set(cosine), s = v_set(sine);
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        const vec upper = v_load(a + i), lower = v_load(b + i);
        v_store(a + i, v_fma(c, upper, v_mul(s, lower)));
        v_store(b + i, v_fnma(s, upper, v_mul(c, lower)));
    }
    UNROLL for (int d = 0; d < 7; d++)
        if (d < LANES - 1 && i + d < n) {
            const double upper = a[i + d], lower = b[i + d];
            a[i + d] = cosine * upper + sine * lower;
            b[i + d] = cosine * lower - sine * upper;
        }
}

static void dots(const double *a, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t ld, const double *x,
                 double *out)
{
    /* Four columns a quarter of the matrix apart make four long streams for the prefetcher. */
    const ptrdiff_t quarter = columns / 4;
    for (ptrdiff_t j = 0; j < quarter; j++) {
        vec sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
        ptrdiff_t i = 0;
        for (; i + LANES <= rows; i += LANES)
            UNROLL for (int d = 0; d < 4; d++)
                sums[d] = v_fma(v_load(a + (j + d * quarter) * ld + i), v_load(x + i), sums[d]);
        UNROLL for (int d = 0; d < 4; d++) {
            double sum = v_sum(sums[d]);
            for (ptrdiff_t row = i; row < rows; row++) sum += a[(j + d * quarter) * ld + row] * x[row];
            out[j + d * quarter] = sum;
        }
    }
    for (ptrdiff_t j = 4 * quarter; j < columns; j++) out[j] = dot(a + j * ld, x, rows);
}

enum { HEIGHT = LANES == 2 ? 4 : 2, WIDTH = LANES == 2 ? 2 : LANES == 4 ? 6 : 8 };

INLINE void multiply_block(const double *a, const int height, ptrdiff_t inner, ptrdiff_t ld,
                           const double *b, const int width, double *out)
{
    vec sums[8][4], left[4];
    UNROLL for (int j = 0; j < 8; j++)
        UNROLL for (int d = 0; d < 4; d++) sums[j][d] = v_zero();
    for (ptrdiff_t l = 0; l < inner; l++) {
        UNROLL for (int d = 0; d < 4; d++)
            if (d < height) left[d] = v_load(a + l * ld + d * LANES);
        UNROLL for (int j = 0; j < 8; j++)
            UNROLL for (int d = 0; d < 4; d++)
                if (j < width && d < height)
                    sums[j][d] = v_fma(left[d], v_set(b[j * inner + l]), sums[j][d]);
    }
    UNROLL for (int j = 0; j < 8; j++)
        UNROLL for (int d = 0; d < 4; d++)
            if (j < width && d < height) v_store(out + j * ld + d * LANES, sums[j][d]);
}

INLINE void multiply_columns(const double *a, ptrdiff_t rows, ptrdiff_t inner, ptrdiff_t ld,
                             const double *b, const int width, double *out)
{
    ptrdiff_t i = 0;
    for (; i + HEIGHT * LANES <= rows; i += HEIGHT * LANES)
        multiply_block(a + i, HEIGHT, inner, ld, b, width, out + i);
    if (HEIGHT * LANES > 8 && i < rows) multiply_block(a + i, 1, inner, ld, b, width, out + i);
}

static void multiply(const double *a, ptrdiff_t rows, ptrdiff_t inner, ptrdiff_t ld,
                     const double *b, ptrdiff_t columns, double *out)
{
    ptrdiff_t j = 0;
    for (; j + WIDTH <= columns; j += WIDTH)
        multiply_columns(a, rows, inner, ld, b + j * inner, WIDTH, out + j * ld);
    for (; j + 2 <= columns; j += 2)
        multiply_columns(a, rows, inner, ld, b + j * inner, 2, out + j * ld);
    if (j < columns) multiply_columns(a, rows, inner, ld, b + j * inner, 1, out + j * ld);
}

static double held_out(const double *residual, const double *more_residual, const double *slack,
                       const double *more_slack, ptrdiff_t rows)
{
    vec sum = v_zero();
    for (ptrdiff_t i = 0; i < rows; i += LANES) {
        const vec error = v_div(v_add(v_load(residual + i), v_load(more_residual + i)),
                                v_add(v_load(slack + i), v_load(more_slack + i)));
        sum = v_fma(error, error, sum);
    }
    return v_sum(sum);
}

enum { ROWS_AHEAD = 24, MOST_AHEAD = 256 };

INLINE void fetch_row(const double *row, ptrdiff_t width)
{
    for (ptrdiff_t at = 0; at < width && at < MOST_AHEAD; at += 8) prefetch(row + at);
    prefetch(row + width);
}

/* Sums of four rows' products: with the point, with each other in two sets, and with the drift. */
INLINE void add_overlaps(vec (*sums)[4], const double *const *rows, const double *w,
                         const double *drift, ptrdiff_t j, const int count)
{
#define PART(p) (count == LANES ? v_load((p) + j) : v_load_n((p) + j, count))
    const vec x[4] = {PART(rows[0]), PART(rows[1]), PART(rows[2]), PART(rows[3])}, point = PART(w);
    UNROLL for (int i = 0; i < 4; i++) {
        sums[0][i] = v_fma(x[i], point, sums[0][i]);
        if (i) sums[1][i] = v_fma(x[i], x[0], sums[1][i]);
        if (i > 1) sums[2][i] = v_fma(x[i], x[1], sums[2][i]);
        if (i && drift) sums[3][i] = v_fma(x[i], PART(drift), sums[3][i]);
    }
    sums[1][0] = v_fma(x[3], x[2], sums[1][0]);
}

INLINE void add_steps(const double *const *rows, const double *steps, const double *drift,
                      double share, double *w, ptrdiff_t j, const int count)
{
    vec point = drift ? v_fma(PART(drift), v_set(4 * share), PART(w)) : PART(w);
    UNROLL for (int i = 0; i < 4; i++) point = v_fma(PART(rows[i]), v_set(steps[i]), point);
    if (count == LANES) v_store(w + j, point);
    else v_store_n(w + j, point, count);
#undef PART
}

/* Four steps of one row each. A row's error needs the steps before it, so all four are found from
 * the same point and then corrected, which keeps the long sums out of the chain. */
INLINE void step_four(const double *const *rows, ptrdiff_t width, int has_targets, double factor,
                      const double *drift, double *w)
{
    const ptrdiff_t whole = width / LANES * LANES;
    double dots[4][4] = {{0}}, steps[4];
    vec sums[4][4];
    UNROLL for (int i = 0; i < 16; i++) sums[i / 4][i % 4] = v_zero();
    for (ptrdiff_t j = 0; j < whole; j += LANES) add_overlaps(sums, rows, w, drift, j, LANES);
    if (LANES > 4 && whole < width) add_overlaps(sums, rows, w, drift, whole, 4);
    UNROLL for (int i = 0; i < 4; i++)
        if (i < 3 || drift) v_add_sums4(dots[i], sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
    UNROLL for (int i = 0; i < 4; i++) {
        double error = dots[0][i] - (has_targets ? rows[i][width] : 0);
        if (drift) error += dots[3][i] * (i * factor / 2);
        steps[i] = factor * error;
        UNROLL for (int l = 0; l < 3; l++)
            if (l < i) steps[i] += factor * (l < 2 ? dots[1 + l][i] : dots[1][0]) * steps[l];
    }
    for (ptrdiff_t j = 0; j < whole; j += LANES) add_steps(rows, steps, drift, factor / 2, w, j, LANES);
    if (LANES > 4 && whole < width) add_steps(rows, steps, drift, factor / 2, w, whole, 4);
}

static void add_errors(const double *rows, ptrdiff_t width, const ptrdiff_t *order, ptrdiff_t count,
                       ptrdiff_t known, const double *w, int has_targets, double factor,
                       const double *drift, double *out)
{
    const ptrdiff_t whole = width / LANES * LANES;
    const vec share = v_set(factor / 2);
    ptrdiff_t k = 0;
    for (; out == w && k + 4 <= count; k += 4) {
        const double *four[4];
        UNROLL for (int i = 0; i < 4; i++) {
            four[i] = rows + order[k + i] * (width + 1);
            if (k + i + ROWS_AHEAD < known)
                fetch_row(rows + order[k + i + ROWS_AHEAD] * (width + 1), width);
        }
        if (drift) step_four(four, width, has_targets, factor, drift, out);
        else step_four(four, width, has_targets, factor, NULL, out);
    }
    for (; k < count; k++) {
        const double *x = rows + order[k] * (width + 1);
        double error = has_targets ? -x[width] : 0;
        vec even = v_zero(), odd = v_zero(), step;
        ptrdiff_t j = 0;
        if (k + ROWS_AHEAD < known) fetch_row(rows + order[k + ROWS_AHEAD] * (width + 1), width);
        for (; j + 2 * LANES <= width; j += 2 * LANES) {
            even = v_fma(v_load(x + j), v_load(w + j), even);
            odd = v_fma(v_load(x + j + LANES), v_load(w + j + LANES), odd);
        }
        if (j < whole) even = v_fma(v_load(x + j), v_load(w + j), even);
        for (j = whole; LANES > 4 && j < width; j++) error += x[j] * w[j];
        error = factor * (v_sum(v_add(even, odd)) + error);
        step = v_set(error);
        for (j = 0; j < whole; j += LANES) {
            const vec old = v_load(out + j);
            v_store(out + j, v_fma(v_load(x + j), step,
                                   drift ? v_fma(v_load(drift + j), share, old) : old));
        }
        for (; LANES > 4 && j < width; j++)
            out[j] += x[j] * error + (drift ? drift[j] * factor / 2 : 0);
    }
}

const lsq_vector_kernels KERNEL_TABLE(lsq_vectors) = {
    dot, add, add_and_dot, rotate, dots, multiply, held_out, add_errors,
};
