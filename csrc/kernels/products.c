#include "simd.h"

#include "linear/pairs.h"
#include "products.h"

/* Sums live in WIDTH x DEPTH registers: columns of the result by vectors of rows. */
enum { WIDTH = REGISTERS == 32 ? 8 : 4, DEPTH = HAS_FMA ? 3 : 2 };

/* sums[c] = tile @ the vector at right[c], whose entries are `step` apart. */
INLINE void multiply(vec (*sums)[DEPTH], const double *tile, ptrdiff_t columns, const int depth,
                     ptrdiff_t ld, const double *const *right, ptrdiff_t step)
{
    UNROLL for (int c = 0; c < WIDTH; c++) UNROLLED(d, 0, depth, DEPTH) sums[c][d] = v_zero();
    for (ptrdiff_t j = 0; j < columns; j++) {
        vec x[DEPTH];
        UNROLLED(d, 0, depth, DEPTH) x[d] = v_held(v_load(tile + j * ld + d * LANES));
        UNROLL for (int c = 0; c < WIDTH; c++) {
            const vec factor = v_set(right[c][j * step]);
            UNROLLED(d, 0, depth, DEPTH) sums[c][d] = v_fma(x[d], factor, sums[c][d]);
        }
    }
}

/* Runs `step` with a constant `depth`, on the vectors of rows from `top`. */
#define FOR_EACH_DEPTH(rows, step)                                                                 \
    do {                                                                                           \
        ptrdiff_t top = 0;                                                                         \
        for (; rows - top > (DEPTH - 1) * LANES; top += DEPTH * LANES) {                           \
            const int depth = DEPTH;                                                               \
            step;                                                                                  \
        }                                                                                          \
        if (DEPTH > 2 && rows - top > LANES) {                                                     \
            const int depth = 2;                                                                   \
            step;                                                                                  \
        } else if (top < rows) {                                                                   \
            const int depth = 1;                                                                   \
            step;                                                                                  \
        }                                                                                          \
    } while (0)

INLINE void combine_rows(const double *tile, ptrdiff_t columns, ptrdiff_t rows, const int depth,
                         ptrdiff_t ld, const double *const *right, ptrdiff_t count,
                         const double *factors, double *out, ptrdiff_t out_ld)
{
    vec sums[WIDTH][DEPTH];
    multiply(sums, tile, columns, depth, ld, right, 1);
    UNROLLED(c, 0, count, WIDTH) UNROLLED(d, 0, depth, DEPTH) {
        double *const to = out + c * out_ld + d * LANES;
        const vec sum = factors ? v_mul(sums[c][d], v_set(factors[c])) : v_add(sums[c][d], v_load(to));
        if (d < depth - 1 || rows >= depth * LANES) v_store(to, sum);
        else v_store_n(to, sum, rows - d * LANES);
    }
}

static void combine(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                    const double *vectors, ptrdiff_t count, ptrdiff_t step, const double *factors,
                    double *out, ptrdiff_t out_ld)
{
    for (ptrdiff_t first = 0; first < count; first += WIDTH) {
        const double *right[WIDTH];
        UNROLL for (int c = 0; c < WIDTH; c++)
            right[c] = vectors + smaller(first + c, count - 1) * step;
        FOR_EACH_DEPTH(rows, combine_rows(tile + top, columns, rows - top, depth, ld, right,
                                          count - first, factors ? factors + first : NULL,
                                          out + first * out_ld + top, out_ld));
    }
}

/* Both set the columns from `first` to before `last`, which need none of those after them. */
INLINE void transform_plainly(double *tile, ptrdiff_t first, ptrdiff_t last, const int depth,
                              ptrdiff_t ld, const lsq_upper *upper)
{
    const double *right[WIDTH];
    vec sums[WIDTH][DEPTH];
    UNROLL for (int c = 0; c < WIDTH; c++) right[c] = upper->values + first + c;
    multiply(sums, tile, last, depth, ld, right, upper->step);
    UNROLLED(c, 0, last - first, WIDTH)
        UNROLLED(d, 0, depth, DEPTH) v_store(tile + (first + c) * ld + d * LANES, sums[c][d]);
}

INLINE vec product_minus(vec a, vec b, vec c)
{
    const pair product = exact_product(a, b);
    return HAS_FMA ? v_fms(a, b, c) : v_add(v_sub(product.high, c), product.low);
}

/* Each sum starts at four times what it can reach. So it stays within a factor of two of itself,
 * what it gains in a step is an exact difference, and one more operation finds what it missed. */
INLINE void transform_precisely(double *tile, ptrdiff_t first, ptrdiff_t last, ptrdiff_t ld,
                                const int has_low, ptrdiff_t low, const lsq_upper *upper, vec reach)
{
    const double *row = upper->values + first;
    vec sums[WIDTH], missed[WIDTH];
    UNROLL for (int c = 0; c < WIDTH; c++)
        sums[c] = v_mul(reach, v_set(upper->sizes[first + c])), missed[c] = v_zero();
    for (ptrdiff_t j = 0; j < last; j++, row += upper->step) {
        const vec x = v_load(tile + j * ld), rest = has_low ? v_load(tile + j * ld + low) : x;
        UNROLL for (int c = 0; c < WIDTH; c++) {
            const vec factor = v_set(row[c]), sum = v_fma(x, factor, sums[c]);
            const vec lost = product_minus(x, factor, v_sub(sum, sums[c]));
            missed[c] = v_add(missed[c], has_low ? v_fma(rest, factor, lost) : lost);
            sums[c] = sum;
        }
    }
    UNROLLED(c, 0, last - first, WIDTH) {
        const vec start = v_mul(reach, v_set(upper->sizes[first + c]));
        v_store(tile + (first + c) * ld, v_add(v_sub(sums[c], start), missed[c]));
    }
}

static void transform(double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld, ptrdiff_t low,
                      const lsq_upper *upper)
{
    vec reach[LSQ_TRANSFORM_ROWS / LANES], rest = v_zero();
    int has_low;
    for (ptrdiff_t i = 0; upper->units && i < rows; i += LANES) {
        vec most = v_zero();
        for (ptrdiff_t j = 0; j < columns; j++) {
            most = v_max(most, v_abs(v_mul(v_load(tile + j * ld + i), v_set(upper->units[j]))));
            rest = v_max(rest, v_abs(v_load(tile + j * ld + i + low)));
        }
        reach[i / LANES] = v_mul(most, v_set(4));
    }
    has_low = v_largest(rest) != 0;
    for (ptrdiff_t first = (columns - 1) / WIDTH * WIDTH; first >= 0; first -= WIDTH) {
        const ptrdiff_t last = smaller(first + WIDTH, columns);
        if (!upper->units)
            FOR_EACH_DEPTH(rows, transform_plainly(tile + top, first, last, depth, ld, upper));
        else
            for (ptrdiff_t i = 0; i < rows; i += LANES) {
                const vec most = reach[i / LANES];
                if (has_low) transform_precisely(tile + i, first, last, ld, 1, low, upper, most);
                else transform_precisely(tile + i, first, last, ld, 0, low, upper, most);
            }
    }
}

const lsq_product_kernels KERNEL_TABLE(lsq_products) = {combine, transform};
