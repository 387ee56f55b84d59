#include "simd.h"

#include "polynomial.h"

/* A recurrence waits for its last step, so several vectors of rows run side by side. */
enum { DEPTH = REGISTERS == 32 ? 8 : 4 };
#define EACH(d) UNROLL for (int d = 0; d < DEPTH; d++) if (d < count)

static void multiply(double factor, const double *a, const double *b, const double *c,
                     ptrdiff_t rows, ptrdiff_t low, double *out)
{
    (void)low;
    for (ptrdiff_t top = 0; top < rows; top += LSQ_ROW_ALIGN)
        UNROLL for (int d = 0; d < LSQ_ROW_ALIGN; d += LANES) {
            const ptrdiff_t i = top + d;
            const vec x = v_mul(v_load(a + i), v_set(factor)), y = b ? v_load(b + i) : v_set(1);
            v_store(out + i, c ? v_fms(x, y, v_load(c + i)) : v_mul(x, y));
        }
}

INLINE void clenshaw_vectors(const double *x, double stretch, const double *coef, int degree,
                             const int count, double *out)
{
    vec twice[DEPTH], next[DEPTH], after[DEPTH];
    EACH(d) {
        twice[d] = v_mul(v_load(x + d * LANES), v_set(2 * stretch));
        next[d] = v_set(degree ? coef[degree] : 0), after[d] = v_zero();
    }
    for (int k = degree - 1; k > 0; k--) EACH(d) {
        const vec now = v_fma(twice[d], next[d], v_sub(v_set(coef[k]), after[d]));
        after[d] = next[d], next[d] = now;
    }
    EACH(d) {
        const vec rest = v_add(v_load(out + d * LANES), v_sub(v_set(coef[0]), after[d]));
        v_store(out + d * LANES, v_fma(v_mul(twice[d], v_set(0.5)), next[d], rest));
    }
}

static void clenshaw(const double *x, double stretch, const double *coef, int degree,
                     ptrdiff_t rows, double *out, lsq_ahead *ahead)
{
    const ptrdiff_t share = share_ahead(ahead, rows / (DEPTH * LANES) + 1);
    ptrdiff_t i = 0;
    for (; i + DEPTH * LANES <= rows; i += DEPTH * LANES) {
        fetch_ahead(ahead, share);
        clenshaw_vectors(x + i, stretch, coef, degree, DEPTH, out + i);
    }
    for (; i < rows; i += LANES) clenshaw_vectors(x + i, stretch, coef, degree, 1, out + i);
}

INLINE void add_all(vec *sum, const vec *terms, const int count)
{
    vec parts[DEPTH];
    EACH(d) parts[d] = terms[d];
    UNROLL for (int step = 1; step < DEPTH; step *= 2)
        EACH(d) if (d % (2 * step) == 0 && d + step < count) parts[d] = v_add(parts[d], parts[d + step]);
    *sum = v_add(*sum, parts[0]);
}

INLINE void add_products(vec *sum, const vec *terms, const double *y, const int count)
{
    vec total = v_mul(terms[0], v_load(y));
    EACH(d) if (d) total = v_fma(terms[d], v_load(y + d * LANES), total);
    *sum = v_add(*sum, total);
}

/* The recurrence is linear, so starting it at w gives w * T[k] for free. */
INLINE void moments_vectors(const double *x, double stretch, const double *y, const double *w,
                            int degree, const int count, const int with_plain, vec *plain,
                            vec *with_y, vec *squares)
{
    vec twice[DEPTH], before[DEPTH], now[DEPTH];
    int k = 1;
    EACH(d) before[d] = v_load(w + d * LANES), now[d] = v_mul(before[d], v_load(y + d * LANES));
    add_products(squares, now, y, count);
    add_all(with_y, now, count);
    if (with_plain) add_all(plain, before, count);
    EACH(d) {
        const vec t = v_mul(v_load(x + d * LANES), v_set(stretch));
        now[d] = v_mul(before[d], t), twice[d] = v_add(t, t);
    }
    for (; k <= (with_plain ? 2 * degree : degree); k++) {
        if (k <= degree) add_products(with_y + k, now, y, count);
        if (with_plain) add_all(plain + k, now, count);
        EACH(d) {
            const vec next = v_fms(twice[d], now[d], before[d]);
            before[d] = now[d], now[d] = next;
        }
    }
}

static double moments(const double *x, double stretch, const double *y, const double *w, int degree,
                      ptrdiff_t rows, double *plain, double *with_y, lsq_ahead *ahead)
{
    const ptrdiff_t share = share_ahead(ahead, rows / (DEPTH * LANES) + 1);
    vec a[2 * LSQ_MAX_DEGREE + 1], b[LSQ_MAX_DEGREE + 1], squares = v_zero();
    ptrdiff_t i = 0;
    for (int k = 0; k <= 2 * degree; k++) a[k] = b[k / 2] = v_zero();
    for (; i + DEPTH * LANES <= rows; i += DEPTH * LANES) {
        fetch_ahead(ahead, share);
        if (plain) moments_vectors(x + i, stretch, y + i, w + i, degree, DEPTH, 1, a, b, &squares);
        else moments_vectors(x + i, stretch, y + i, w + i, degree, DEPTH, 0, a, b, &squares);
    }
    for (; i < rows; i += LANES)
        moments_vectors(x + i, stretch, y + i, w + i, degree, 1, 1, a, b, &squares);
    for (int k = 0; plain && k <= 2 * degree; k++) plain[k] = v_sum(a[k]);
    for (int k = 0; k <= degree; k++) with_y[k] = v_sum(b[k]);
    return v_sum(squares);
}

const lsq_polynomial_kernels KERNEL_TABLE(lsq_polynomial) = {multiply, clenshaw, moments};
