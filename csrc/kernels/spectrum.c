/* Householder bidiagonalisation in one pass a step, then bisection with one value per lane.
 * Small matrices take Jacobi's rotations instead, with one matrix per lane. */
#include "spectrum.h"

#include <float.h>

#include "simd.h"

#include "linear/tile.h"

enum { ROWS = 4, CHAINS = 8, HALVINGS = 62 };
/* Beside entries of size 1. */
#define LEAST 1e-120

/* For a vector with this first entry and sum of squares: the entry that a reflection I - v v'
 * leaves. Then v = (vector - image * e1) * scale. */
INLINE double reflect(double first, double squares, double *scale)
{
    const double image = -copysign(sqrt(squares), first);
    *scale = squares > 1e-280 ? 1 / sqrt(squares - image * first) : 0;
    return image;
}

typedef struct {
    double *w, *v; /* the matrix loses outer(u, w), and is then reflected along v */
    double *sums;  /* column k + 1 of the result, times the result */
    double u_scale, w_dot_v;
    ptrdiff_t k, left, ld;
} Step;

INLINE void update_rows(const Step s, double *a)
{
    double dots[ROWS] = {0};
    vec partial[ROWS], u[ROWS], along[ROWS], next[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) partial[r] = v_zero();
    for (ptrdiff_t j = s.left; j < s.ld; j += LANES)
        UNROLL for (int r = 0; r < ROWS; r++)
            partial[r] = v_fma(v_load(a + r * s.ld + j), v_load(s.v + j), partial[r]);
    v_add_sums4(dots, partial[0], partial[1], partial[2], partial[3]);
    UNROLL for (int r = 0; r < ROWS; r++) {
        const double *entry = a + r * s.ld + s.k, own = *entry * s.u_scale;
        const double dot = dots[r] - own * s.w_dot_v;
        const vec ahead = v_fnma(v_set(own), v_set(s.w[s.k + 1]), v_set(entry[1]));
        u[r] = v_set(own), along[r] = v_set(dot);
        next[r] = v_fnma(along[r], v_set(s.v[s.k + 1]), ahead); /* the bits that are stored below */
    }
    for (ptrdiff_t j = s.left; j < s.ld; j += LANES) {
        const vec w = v_load(s.w + j), v = v_load(s.v + j);
        vec sum = v_load(s.sums + j);
        UNROLL for (int r = 0; r < ROWS; r++) {
            const vec x = v_fnma(along[r], v, v_fnma(u[r], w, v_load(a + r * s.ld + j)));
            v_store(a + r * s.ld + j, x);
            sum = v_fma(next[r], x, sum);
        }
        v_store(s.sums + j, sum);
    }
}

/* Leaves the squares of the two diagonals. Rows of zeros follow `a`, up to a whole group. */
static void reflect_all(double *a, ptrdiff_t n, Step s, double *diagonal, double *above)
{
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t j = 0; j < s.ld; j++) s.sums[j] += a[i * s.ld] * a[i * s.ld + j];
    for (s.k = 0; s.k < n; s.k++) {
        const ptrdiff_t k = s.k;
        double *top = a + k * s.ld, squares = 0, scale;
        const double image = reflect(top[k], diagonal[k] = s.sums[k], &s.u_scale);
        const double u = (top[k] - image) * s.u_scale;
        s.w[k] = s.v[k] = s.w_dot_v = 0;
        for (ptrdiff_t j = k + 1; j < n; j++) {
            s.w[j] = (s.sums[j] - image * top[j]) * s.u_scale, s.sums[j] = 0;
            s.v[j] = top[j] - u * s.w[j];
            squares += s.v[j] * s.v[j];
        }
        above[k] = squares;
        if (k == n - 1) return;
        s.v[k + 1] -= reflect(s.v[k + 1], squares, &scale);
        for (ptrdiff_t j = k + 1; j < n; j++) s.w_dot_v += s.w[j] * (s.v[j] *= scale);
        s.left = (k + 1) / LANES * LANES;
        for (ptrdiff_t i = k + 1; i < n; i += ROWS) update_rows(s, a + i * s.ld);
    }
}

/* Values `first` on. The signs of the pivots of B'B - x^2 count those below x. */
INLINE void halve(const double *diagonal, const double *above, ptrdiff_t n, ptrdiff_t first,
                   double *values, const int chains)
{
    static const double LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7};
    vec low[CHAINS], high[CHAINS], middle[CHAINS], shift[CHAINS], t[CHAINS], count[CHAINS];
    UNROLLED(c, 0, chains, CHAINS) low[c] = v_set(LEAST), high[c] = v_set(4.0 * (double)n);
    for (int halving = 0; halving < HALVINGS; halving++) {
        UNROLLED(c, 0, chains, CHAINS) {
            const vec mean = v_mul(v_add(low[c], high[c]), v_set(0.5));
            middle[c] = halving < 10 ? v_sqrt(v_mul(low[c], high[c])) : mean;
            t[c] = shift[c] = v_fnma(middle[c], middle[c], v_zero());
            count[c] = v_add(v_load(LANE_NUMBERS), v_set((double)(first + c * LANES)));
        }
        for (ptrdiff_t i = 0; i < n; i++)
            UNROLLED(c, 0, chains, CHAINS) {
                vec pivot = v_add(v_set(diagonal[i]), t[c]);
                pivot = v_select(v_eq(pivot, v_zero()), v_mul(shift[c], v_set(1e-17)), pivot);
                count[c] = v_select(v_lt(pivot, v_zero()), v_add(count[c], v_set(1)), count[c]);
                t[c] = v_fma(v_div(t[c], pivot), v_set(above[i]), shift[c]);
            }
        UNROLLED(c, 0, chains, CHAINS) {
            const mask is_below = v_le(v_set((double)n), count[c]);
            high[c] = v_select(is_below, middle[c], high[c]);
            low[c] = v_select(is_below, low[c], middle[c]);
        }
    }
    UNROLLED(c, 0, chains, CHAINS)
        v_store(values + c * LANES, high[c]);
}

static double bidiagonalise(const double *given, ptrdiff_t n, double *scratch)
{
    const ptrdiff_t ld = (n + 7) / 8 * 8;
    double *a = scratch + 5 * ld, largest = 0;
    const Step step = {scratch + 2 * ld, scratch + 3 * ld, scratch + 4 * ld, 0, 0, 0, 0, ld};
    vec most = v_zero();
    int exponent;
    for (ptrdiff_t i = 0; i < n * n; i += LANES)
        most = v_max(most, v_abs(v_load_n(given + i, smaller(n * n - i, LANES))));
    if ((largest = v_largest(most)) < DBL_MIN) return 0;
    frexp(largest, &exponent);
    const double unit = ldexp(1, exponent - 1), inverse = 1 / unit;
    memset(scratch, 0, (size_t)((n + 9) * ld) * sizeof(double));
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t j = 0; j < n; j++) a[i * ld + j] = given[i * n + j] * inverse;
    reflect_all(a, n, step, scratch, scratch + ld);
    return unit;
}

static int bisect(const double *diagonal, ptrdiff_t n, double unit, ptrdiff_t first, double *values)
{
    const double *const above = diagonal + (n + 7) / 8 * 8;
    const ptrdiff_t count = smaller(n - first, LSQ_VALUES_AT_ONCE);
    double found[LSQ_VALUES_AT_ONCE];
    ptrdiff_t i = 0;
    for (; count - i > 4 * LANES; i += 8 * LANES) halve(diagonal, above, n, first + i, found + i, 8);
    if (count - i > LANES) halve(diagonal, above, n, first + i, found + i, 4);
    else if (i < count) halve(diagonal, above, n, first + i, found + i, 1);
    for (i = 0; i < count; i++) values[first + i] = found[i] * unit;
    return found[count - 1] > 2 * LEAST;
}

INLINE vec dot(const vec *x, const vec *y, ptrdiff_t n)
{
    vec sum = v_zero();
    for (ptrdiff_t i = 0; i < n; i++) sum = v_fma(x[i], y[i], sum);
    return sum;
}

/* Makes two rows orthogonal. Returns the lanes where they were not, and leaves the others as they
 * are, so that no lane's bits depend on its neighbours. */
INLINE unsigned rotate_rows(vec *restrict x, vec *restrict y, ptrdiff_t n)
{
    const vec xx = dot(x, x, n), yy = dot(y, y, n), xy = dot(x, y, n), square = v_mul(xy, xy);
    const mask turns = v_lt(v_mul(v_mul(xx, yy), v_set(4 * DBL_EPSILON * DBL_EPSILON)), square);
    if (!m_bits(turns)) return 0;
    const vec half = v_mul(v_sub(yy, xx), v_set(0.5)), radius = v_sqrt(v_fma(half, half, square));
    const vec far = v_select(v_lt(half, v_zero()), v_sub(half, radius), v_add(half, radius));
    const vec inverse = v_div(v_set(1), v_sqrt(v_fma(far, far, square)));
    const vec cosine = v_select(turns, v_mul(far, inverse), v_set(1));
    const vec sine = v_select(turns, v_mul(xy, inverse), v_zero());
    for (ptrdiff_t i = 0; i < n; i++) {
        const vec before = x[i];
        x[i] = v_fnma(sine, y[i], v_mul(cosine, before));
        y[i] = v_fma(sine, before, v_mul(cosine, y[i]));
    }
    return m_bits(turns);
}

static int rotate(const double *given, ptrdiff_t count, ptrdiff_t n, double *values)
{
    enum { MOST_SWEEPS = 30 };
    vec a[LSQ_LARGEST_IN_LANES * LSQ_LARGEST_IN_LANES], found[LSQ_LARGEST_IN_LANES];
    double lanes[LANES];
    for (ptrdiff_t first = 0; first < count; first += LANES) {
        vec unit = v_zero(), inverse;
        unsigned turned = 1;
        for (ptrdiff_t i = 0; i < n * n; i++) {
            UNROLL for (int l = 0; l < LANES; l++)
                lanes[l] = given[smaller(first + l, count - 1) * n * n + i];
            unit = v_max(unit, v_abs(a[i] = v_load(lanes)));
        }
        if (v_smallest(unit) < 1e-300 || v_largest(unit) > 1e300) return 0;
        unit = v_div(unit, v_mantissa(unit)), inverse = v_div(v_set(1), unit);
        for (ptrdiff_t i = 0; i < n * n; i++) a[i] = v_mul(a[i], inverse);
        for (int sweep = 0; turned && sweep < MOST_SWEEPS; sweep++) {
            turned = 0;
            for (ptrdiff_t sum = 1; sum < 2 * n - 2; sum++) /* pairs of one sum are independent */
                for (ptrdiff_t i = sum < n ? 0 : sum - n + 1; 2 * i < sum; i++)
                    turned |= rotate_rows(a + i * n, a + (sum - i) * n, n);
        }
        for (ptrdiff_t i = 0; i < n; i++) {
            vec value = v_sqrt(dot(a + i * n, a + i * n, n));
            for (ptrdiff_t j = 0; j < i; j++) {
                const vec larger = v_max(found[j], value);
                value = v_min(found[j], value), found[j] = larger;
            }
            found[i] = value;
        }
        if (turned || v_smallest(found[n - 1]) < 1e-60) return 0;
        for (ptrdiff_t i = 0; i < n; i++) {
            v_store(lanes, v_mul(found[i], unit));
            for (int l = 0; l < smaller(count - first, LANES); l++)
                values[(first + l) * n + i] = lanes[l];
        }
    }
    return 1;
}

const SpectrumKernels KERNEL_TABLE(lsq_spectrum) = {bidiagonalise, bisect, rotate};
