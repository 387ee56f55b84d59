#include "simd.h"

#include "polynomial.h"

/* A recurrence waits for its last step, so several vectors of rows run side by side. */
enum { DEPTH = REGISTERS == 32 ? 8 : 4, SUMS_DEPTH = REGISTERS == 32 ? 4 : 3 };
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

/* Two steps a turn, so that the two arrays swap roles instead of being copied. */
INLINE void clenshaw_vectors(const double *x, double stretch, const double *coef, int degree,
                             const int count, const int add, double factor, double *out)
{
    vec twice[DEPTH], odd[DEPTH], even[DEPTH];
    int k = degree - 1;
    EACH(d) {
        twice[d] = v_mul(v_load(x + d * LANES), v_set(2 * stretch));
        odd[d] = v_set(degree ? coef[degree] : 0), even[d] = v_zero();
    }
    if (degree && degree % 2 == 0) {
        EACH(d) even[d] = odd[d], odd[d] = v_fma(twice[d], even[d], v_set(coef[k]));
        k--;
    }
    for (; k > 0; k -= 2) {
        EACH(d) even[d] = v_fma(twice[d], odd[d], v_sub(v_set(coef[k]), even[d]));
        EACH(d) odd[d] = v_fma(twice[d], even[d], v_sub(v_set(coef[k - 1]), odd[d]));
    }
    EACH(d) {
        const vec rest = v_sub(v_set(coef[0]), even[d]);
        const vec value = v_fma(v_mul(twice[d], v_set(0.5)), odd[d], rest);
        double *at = out + d * LANES;
        v_store(at, add ? v_add(v_load(at), value) : v_mul(value, v_set(factor)));
    }
}

INLINE void clenshaw(const double *x, double stretch, const double *coef, int degree, ptrdiff_t rows,
                     const int add, double factor, double *out, lsq_ahead *ahead)
{
    const ptrdiff_t share = share_ahead(ahead, rows / (DEPTH * LANES) + 1);
    ptrdiff_t i = 0;
    for (; i + DEPTH * LANES <= rows; i += DEPTH * LANES) {
        fetch_ahead(ahead, share);
        clenshaw_vectors(x + i, stretch, coef, degree, DEPTH, add, factor, out + i);
    }
    for (; i < rows; i += LANES)
        clenshaw_vectors(x + i, stretch, coef, degree, 1, add, factor, out + i);
}

static void add_series(const double *x, double stretch, const double *coef, int degree,
                       ptrdiff_t rows, double *out)
{
    clenshaw(x, stretch, coef, degree, rows, 1, 1, out, NULL);
}

static void write_series(const double *x, double stretch, const double *coef, int degree,
                         ptrdiff_t rows, double factor, double *out, lsq_ahead *ahead)
{
    clenshaw(x, stretch, coef, degree, rows, 0, factor, out, ahead);
}

/* For each k, the weighted sums of y * T[k], T[k] * T[k] and T[k] * T[k - 1]. */
typedef struct {
    vec with_y, square, neighbour;
} Sums;

enum { WEIGHTED = 1, WITH_PLAIN = 2 };

INLINE void step(Sums *sums, const vec *now, const vec *before, const double *y, const double *w,
                 const int count, const int kind)
{
    vec with_y = sums->with_y, square = sums->square, neighbour = sums->neighbour;
    EACH(d) {
        const vec weighted = kind & WEIGHTED ? v_mul(now[d], v_load(w + d * LANES)) : now[d];
        with_y = v_fma(weighted, v_load(y + d * LANES), with_y);
        square = v_fma(weighted, now[d], square), neighbour = v_fma(weighted, before[d], neighbour);
    }
    sums->with_y = with_y;
    if (kind & WITH_PLAIN) sums->square = square, sums->neighbour = neighbour;
}

/* Step 0 has no neighbour, and keeps y * y there. Unweighted, w is T[0]: 1 on rows that count. */
INLINE void moments_vectors(const double *x, double stretch, const double *y, const double *w,
                            const int degree, const int count, const int kind, Sums *sums)
{
    vec twice[DEPTH], even[DEPTH], odd[DEPTH];
    EACH(d) {
        const vec weight = v_load(w + d * LANES), value = v_load(y + d * LANES);
        const vec weighted = v_mul(weight, value);
        sums[0].with_y = v_add(sums[0].with_y, weighted);
        sums[0].neighbour = v_fma(weighted, value, sums[0].neighbour);
        if (kind & WITH_PLAIN) sums[0].square = v_add(sums[0].square, weight);
        even[d] = kind & WEIGHTED ? v_set(1) : weight;
        odd[d] = v_mul(v_load(x + d * LANES), v_set(stretch)), twice[d] = v_add(odd[d], odd[d]);
    }
    for (int k = 1; k <= degree; k += 2) {
        if (k > 1) EACH(d) odd[d] = v_fms(twice[d], even[d], odd[d]);
        step(sums + k, odd, even, y, w, count, kind);
        if (k == degree) break;
        EACH(d) even[d] = v_fms(twice[d], odd[d], even[d]);
        step(sums + k + 1, even, odd, y, w, count, kind);
    }
}

INLINE void sum_rows(const double *x, double stretch, const double *y, const double *w,
                     const int degree, ptrdiff_t rows, const int count, const int kind, Sums *sums,
                     lsq_ahead *ahead)
{
    const ptrdiff_t stride = count * LANES, turn = count == 1 ? 8 * stride : 2 * stride;
    const ptrdiff_t share = share_ahead(ahead, rows / turn + 1);
    ptrdiff_t i = 0;
    for (int k = 0; k <= degree; k++) sums[k].with_y = sums[k].square = sums[k].neighbour = v_zero();
    while (i + stride <= rows) {
        const ptrdiff_t last = smaller(i + turn, rows) - stride;
        fetch_ahead(ahead, share);
        for (; i <= last; i += stride)
            moments_vectors(x + i, stretch, y + i, w + i, degree, count, kind, sums);
    }
    for (; count > 1 && i < rows; i += LANES)
        moments_vectors(x + i, stretch, y + i, w + i, degree, 1, kind, sums);
}

/* At a low degree, known when compiling, every sum stays in a register. */
INLINE void sum_low(const double *x, double stretch, const double *y, const double *w,
                    const int degree, ptrdiff_t rows, const int kind, Sums *sums, lsq_ahead *ahead)
{
    Sums held[4];
    sum_rows(x, stretch, y, w, degree, rows, 1, kind, held, ahead);
    for (int k = 0; k <= degree; k++) sums[k] = held[k];
}

INLINE void sum_any(const double *x, double stretch, const double *y, const double *w, int degree,
                    ptrdiff_t rows, const int kind, Sums *restrict sums, lsq_ahead *ahead)
{
    if (degree == 1) sum_low(x, stretch, y, w, 1, rows, kind, sums, ahead);
    else if (degree == 2) sum_low(x, stretch, y, w, 2, rows, kind, sums, ahead);
    else if (degree == 3) sum_low(x, stretch, y, w, 3, rows, kind, sums, ahead);
    else sum_rows(x, stretch, y, w, degree, rows, SUMS_DEPTH, kind, sums, ahead);
}

static double moments(const double *x, double stretch, const double *y, const double *w,
                      int weighted, int degree, ptrdiff_t rows, double *plain, double *with_y,
                      lsq_ahead *ahead)
{
    Sums sums[LSQ_MAX_DEGREE + 1];
    if (degree < 0) return 0;
    if (weighted) sum_any(x, stretch, y, w, degree, rows, WEIGHTED | WITH_PLAIN, sums, ahead);
    else if (plain) sum_any(x, stretch, y, w, degree, rows, WITH_PLAIN, sums, ahead);
    else sum_any(x, stretch, y, w, degree, rows, 0, sums, ahead);
    for (int k = 0; k <= degree; k++) {
        /* 2 T[k] T[k] = T[2k] + T[0], and 2 T[k] T[k - 1] = T[2k - 1] + T[1] */
        double found[4] = {0};
        v_add_sums4(found, sums[k].with_y, sums[k].square, sums[k].neighbour, v_zero());
        with_y[k] = found[0];
        if (plain) plain[2 * k] = k ? 2 * found[1] - plain[0] : found[1];
        if (plain && k) plain[2 * k - 1] = k > 1 ? 2 * found[2] - plain[1] : found[2];
    }
    return v_sum(sums[0].neighbour);
}

const lsq_polynomial_kernels KERNEL_TABLE(lsq_polynomial) = {
    multiply, add_series, write_series, moments,
};
