/* The kernels of elimination.h for complex entries. */
#define PARTS 2
#include "tiles.h"

#define REAL KERNEL_TABLE(lsq_elimination)
enum { TINY = 5 };

INLINE void subtract_row(double *restrict to, const double *factor, const double *restrict row,
                         ptrdiff_t width)
{
    const double real = factor[0], imaginary = factor[1], minus = -imaginary;
    for (ptrdiff_t j = 0; j < width; j += 2) {
        to[j] -= real * row[j] + minus * row[j + 1];
        to[j + 1] -= real * row[j + 1] + imaginary * row[j];
    }
}

INLINE void divide_row(double *row, const double *divisor, ptrdiff_t width)
{
    double inverse[2];
    invert(inverse, divisor[0], divisor[1]);
    for (ptrdiff_t j = 0; j < width; j += 2) {
        const double real = row[j], imaginary = row[j + 1];
        row[j] = inverse[0] * real + -inverse[1] * imaginary;
        row[j + 1] = inverse[0] * imaginary + inverse[1] * real;
    }
}

/* A tiny matrix is done before it could be transposed into a panel. */
static void factor_any(double *a, ptrdiff_t ld, ptrdiff_t first, ptrdiff_t n, ptrdiff_t *swaps,
                       double loyalty, double *panel)
{
    if (n > TINY) {
        factor_panel(a, ld, first, n, swaps, loyalty, panel);
        return;
    }
    for (ptrdiff_t k = 0; k < n; k++) {
        double *top = a + k * ld, largest = 0;
        ptrdiff_t chosen = k;
        for (ptrdiff_t i = k; i < n; i++) {
            const double size = fabs(a[i * ld + 2 * k]) + fabs(a[i * ld + 2 * k + 1]);
            chosen = size > largest ? i : chosen, largest = size > largest ? size : largest;
        }
        swaps[k] = chosen;
        if (k == n - 1) return;
        REAL.swap_rows(a, ld, n > PANEL / 2 ? WIDTH : PANEL, swaps, k, k + 1);
        for (double *entry = top + ld + 2 * k; entry < a + n * ld; entry += ld) {
            divide_row(entry, top + 2 * k, 2);
            for (ptrdiff_t j = 1; j < n - k; j++)
                subtract_row(entry + 2 * j, entry, top + 2 * (k + j), 2);
        }
    }
}

/* *to -= a[:n] @ x[:n]. The row that will be needed soon is `ahead` values from a. */
INLINE void subtract_dot(double *to, const double *a, ptrdiff_t ahead, const double *x, ptrdiff_t n)
{
    ptrdiff_t j = 0;
    if (n >= LANES) {
        vec sums[2] = {v_zero(), v_zero()};
        for (; j + LANES <= n; j += LANES) {
            const vec a0 = v_load(a + 2 * j), a1 = v_load(a + 2 * j + LANES);
            const vec x0 = v_load(x + 2 * j), x1 = v_load(x + 2 * j + LANES);
            const vec left[2] = {v_evens(a0, a1), v_odds(a0, a1)};
            const vec right[2] = {v_evens(x0, x1), v_odds(x0, x1)};
            subtract_entry(sums, left, right);
            prefetch(a + ahead + 2 * j), prefetch(a + ahead + 2 * j + LANES);
        }
        to[0] += v_sum(sums[0]), to[1] += v_sum(sums[1]);
    }
    double rest[2] = {0, 0};
    for (; j < n; j++) subtract_row(rest, a + 2 * j, x + 2 * j, 2);
    to[0] += rest[0], to[1] += rest[1];
}

static void solve_vector(const double *lu, ptrdiff_t ld, ptrdiff_t n, double *x, double push)
{
    for (ptrdiff_t i = 1; i < n; i++) subtract_dot(x + 2 * i, lu + i * ld, ld, x, i);
    for (ptrdiff_t i = n - 1; i >= 0; i--) {
        const double *diagonal = lu + i * (ld + 2);
        subtract_dot(x + 2 * i, diagonal + 2, -ld, x + 2 * i + 2, n - i - 1);
        x[2 * i] += copysign(push, x[2 * i]);
        divide_row(x + 2 * i, diagonal, 2);
    }
}

static void solve_triangle(const double *t, ptrdiff_t ld, ptrdiff_t n, double *x, int flags)
{
    for (ptrdiff_t done = 0; done < n; done++) {
        const ptrdiff_t i = flags & LSQ_LOWER ? done : n - 1 - done;
        const ptrdiff_t left = flags & LSQ_LOWER ? 0 : i + 1;
        subtract_dot(x + 2 * i, t + i * ld + 2 * left, flags & LSQ_LOWER ? ld : -ld, x + 2 * left, done);
        if (!(flags & LSQ_UNIT)) divide_row(x + 2 * i, t + i * (ld + 2), 2);
    }
}

const EliminationKernels KERNEL_TABLE(lsq_complex_elimination) = {
    NULL, NULL, factor_any, subtract_product, solve_lower, solve_upper, solve_vector, solve_triangle,
};
