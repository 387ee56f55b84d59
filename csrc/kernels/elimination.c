#include "elimination.h"

#define PARTS 1
#include "tiles.h"

static double copy_rows(const double *from, ptrdiff_t from_ld, double *to, ptrdiff_t to_ld,
                        ptrdiff_t rows, ptrdiff_t n)
{
    enum { COUNT = PANEL / LANES };
    vec largest[COUNT], poison[COUNT];
    UNROLL for (int v = 0; v < COUNT; v++) largest[v] = poison[v] = v_zero();
    for (ptrdiff_t i = 0; i < rows; i++, from += from_ld, to += to_ld)
        for (ptrdiff_t j = 0; j < n; j += PANEL) {
            UNROLL for (int v = 0; v < COUNT; v++) {
                const ptrdiff_t at = j + v * LANES;
                const vec x = j + PANEL <= n ? v_load(from + at)
                              : at < n       ? v_load_n(from + at, smaller(n - at, LANES))
                                             : v_zero();
                v_store(to + at, x);
                largest[v] = v_max(largest[v], v_abs(x));
                poison[v] = v_add(poison[v], v_sub(x, x));
            }
        }
    UNROLL for (int v = 1; v < COUNT; v++)
        largest[0] = v_max(largest[0], largest[v]), poison[0] = v_add(poison[0], poison[v]);
    return v_largest(largest[0]) + v_sum(poison[0]);
}

static void swap_rows(double *a, ptrdiff_t ld, ptrdiff_t width, const ptrdiff_t *swaps,
                      ptrdiff_t first, ptrdiff_t last)
{
    /* The rows of a large matrix are far apart, and often in another core's cache. */
    enum { AHEAD = 4 };
    const ptrdiff_t last_with_hint = ld > 256 ? last - AHEAD : first;
    for (ptrdiff_t i = first; i < last; i++) {
        double *upper = a + i * ld, *lower = a + swaps[i] * ld;
        for (ptrdiff_t j = 0; i < last_with_hint && j < width; j += PANEL)
            prefetch(upper + AHEAD * ld + j), prefetch(a + swaps[i + AHEAD] * ld + j);
        for (ptrdiff_t j = 0; j < width; j += PANEL) {
            UNROLL for (int v = 0; v < PANEL; v += LANES) {
                const vec x = v_load(upper + j + v);
                v_store(upper + j + v, v_load(lower + j + v));
                v_store(lower + j + v, x);
            }
        }
    }
}

/* ------------------------------------------------------------- one vector */

/* sums[r] = a[r, :n] @ x[:n] for four rows. */
INLINE void dot4(double *sums, const double *a, ptrdiff_t ld, const double *x, ptrdiff_t n)
{
    vec partial[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    ptrdiff_t j = 0;
    for (; j + LANES <= n; j += LANES) {
        UNROLL for (int r = 0; r < 4; r++)
            partial[r] = v_fma(v_load(a + r * ld + j), v_load(x + j), partial[r]);
    }
    if (j < n) {
        UNROLL for (int r = 0; r < 4; r++)
            partial[r] = v_fma(v_load_n(a + r * ld + j, n - j), v_load_n(x + j, n - j), partial[r]);
    }
    UNROLL for (int r = 0; r < 4; r++) sums[r] = 0;
    v_add_sums4(sums, partial[0], partial[1], partial[2], partial[3]);
}

INLINE double dot(const double *a, const double *x, ptrdiff_t n)
{
    double sum = 0;
    for (ptrdiff_t j = 0; j < n; j++) sum += a[j] * x[j];
    return sum;
}

INLINE double pushed(double value, double push) { return value + copysign(push, value); }

static void solve_vector(const double *lu, ptrdiff_t ld, ptrdiff_t n, double *x, double push)
{
    double sums[4];
    ptrdiff_t top = 0, end = n;
    for (; top + 4 <= n; top += 4) {
        const double *rows = lu + top * ld;
        dot4(sums, rows, ld, x, top);
        UNROLL for (int r = 0; r < 4; r++) {
            const double value = x[top + r] -= sums[r];
            UNROLLED(below, r + 1, 4, 4)
                sums[below] += rows[below * ld + top + r] * value;
        }
    }
    for (; top < n; top++) x[top] -= dot(lu + top * ld, x, top);

    for (; end % 4; end--) {
        const double *diagonal = lu + (end - 1) * (ld + 1);
        x[end - 1] = pushed(x[end - 1] - dot(diagonal + 1, x + end, n - end), push) / *diagonal;
    }
    for (; end > 0; end -= 4) {
        const double *corner = lu + (end - 4) * (ld + 1);
        dot4(sums, corner + 4, ld, x + end, n - end);
        UNROLL for (int up = 1; up <= 4; up++) {
            const int r = 4 - up;
            const double value = pushed(x[end - up] - sums[r], push) / corner[r * ld + r];
            x[end - up] = value;
            UNROLLED(above, 0, r, 4)
                sums[above] += corner[above * ld + r] * value;
        }
    }
}

/* x[:n] -= factors @ a[:count, :n] */
INLINE void subtract_rows(double *x, const double *a, ptrdiff_t ld, const double *factors,
                          ptrdiff_t n, const int count)
{
    vec held[4];
    ptrdiff_t j = 0;
    UNROLLED(r, 0, count, 4) held[r] = v_set(factors[r]);
    for (; j + LANES <= n; j += LANES) {
        vec sum = v_zero();
        UNROLLED(r, 0, count, 4) sum = v_fma(held[r], v_load(a + r * ld + j), sum);
        v_store(x + j, v_sub(v_load(x + j), sum));
    }
    for (; j < n; j++) {
        UNROLLED(r, 0, count, 4) x[j] -= factors[r] * a[r * ld + j];
    }
}

/* The `count` unknowns from `top`. Either way, the stored rows are read along their length. */
INLINE void solve_few(const double *t, ptrdiff_t ld, ptrdiff_t n, double *x, int flags,
                      ptrdiff_t top, const int count, const int forward, const int transposed)
{
    const double *rows = t + top * ld;
    const ptrdiff_t left = flags & LSQ_LOWER ? 0 : top + count;
    const ptrdiff_t length = flags & LSQ_LOWER ? top : n - left;
    double sums[4] = {0, 0, 0, 0};
    if (!transposed && count == 4) dot4(sums, rows + left, ld, x + left, length);
    if (!transposed && count == 1) sums[0] = dot(rows + left, x + left, length);
    UNROLLED(step, 0, count, 4) {
        const int r = forward ? step : count - 1 - step;
        const double rest = x[top + r] - sums[r];
        const double value = x[top + r] = flags & LSQ_UNIT ? rest : rest / rows[r * ld + top + r];
        UNROLLED(later, step + 1, count, 4) {
            const int s = forward ? later : count - 1 - later;
            sums[s] += value * (transposed ? rows[r * ld + top + s] : rows[s * ld + top + r]);
        }
    }
    if (transposed) subtract_rows(x + left, rows + left, ld, x + top, length, count);
}

/* The odd unknowns are those of the shortest rows. */
INLINE void solve_all(const double *t, ptrdiff_t ld, ptrdiff_t n, double *x, int flags,
                      const int forward, const int transposed)
{
    for (ptrdiff_t done = 0; done < n;) {
        if (transposed ? n - done >= 4 : done >= n % 4) {
            solve_few(t, ld, n, x, flags, forward ? done : n - done - 4, 4, forward, transposed);
            done += 4;
        } else {
            solve_few(t, ld, n, x, flags, forward ? done : n - done - 1, 1, forward, transposed);
            done++;
        }
    }
}

static void solve_triangle(const double *t, ptrdiff_t ld, ptrdiff_t n, double *x, int flags)
{
    switch (flags & ~LSQ_UNIT) {
    case LSQ_LOWER: solve_all(t, ld, n, x, flags, 1, 0); break;
    case LSQ_UPPER: solve_all(t, ld, n, x, flags, 0, 0); break;
    case LSQ_LOWER | LSQ_TRANSPOSED: solve_all(t, ld, n, x, flags, 0, 1); break;
    case LSQ_UPPER | LSQ_TRANSPOSED: solve_all(t, ld, n, x, flags, 1, 1); break;
    }
}

const EliminationKernels KERNEL_TABLE(lsq_elimination) = {
    copy_rows,   swap_rows,   factor_panel, subtract_product,
    solve_lower, solve_upper, solve_vector, solve_triangle,
};
