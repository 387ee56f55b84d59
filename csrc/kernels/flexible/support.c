#include "support.h"

#include "decay.h"

/* The register block: vectors of points by centres. */
enum { WIDTH = 2, CENTRES = 4 };

/* Distances come from differences: the shortcut through dot products cancels for distant data. */
INLINE void evaluate(const lsq_similarity *k, const double *panel, const double *centres,
                     vec values[CENTRES][WIDTH], const int n_centres, const int width,
                     const int radial)
{
    const ptrdiff_t p = k->n_features;
    UNROLLED(c, 0, n_centres, CENTRES)
        UNROLLED(w, 0, width, WIDTH) values[c][w] = v_zero();
    for (ptrdiff_t f = 0; f < p; f++) {
        UNROLLED(c, 0, n_centres, CENTRES) {
            const vec z = v_set(centres[c * p + f]);
            UNROLLED(w, 0, width, WIDTH) {
                const vec x = v_load(panel + f * LSQ_PANEL + w * LANES), gap = v_sub(x, z);
                values[c][w] = radial ? v_fma(gap, gap, values[c][w]) : v_fma(x, z, values[c][w]);
            }
        }
    }
    UNROLLED(c, 0, n_centres, CENTRES)
        UNROLLED(w, 0, width, WIDTH) {
            if (radial) {
                values[c][w] = v_decay(v_mul(values[c][w], v_set(-k->gamma)));
                continue;
            }
            vec base = v_fma(values[c][w], v_set(k->gamma), v_set(k->coef0)), power = v_set(1);
            for (int degree = k->degree; degree; degree >>= 1, base = v_mul(base, base))
                if (degree & 1) power = v_mul(power, base);
            values[c][w] = power;
        }
}

INLINE void expand_block(const lsq_similarity *k, const double *panel, const double *centres,
                         const double *coef, ptrdiff_t n_centres, double *out, const int width,
                         const int radial)
{
    vec sums[WIDTH], values[CENTRES][WIDTH];
    ptrdiff_t j = 0;
    UNROLLED(w, 0, width, WIDTH) sums[w] = v_zero();
    for (; j + CENTRES <= n_centres; j += CENTRES) {
        evaluate(k, panel, centres + j * k->n_features, values, CENTRES, width, radial);
        UNROLL for (int c = 0; c < CENTRES; c++)
            UNROLLED(w, 0, width, WIDTH)
                sums[w] = v_fma(values[c][w], v_set(coef[j + c]), sums[w]);
    }
    for (; j < n_centres; j++) {
        evaluate(k, panel, centres + j * k->n_features, values, 1, width, radial);
        UNROLLED(w, 0, width, WIDTH) sums[w] = v_fma(values[0][w], v_set(coef[j]), sums[w]);
    }
    UNROLLED(w, 0, width, WIDTH) v_store(out + w * LANES, sums[w]);
}

static void expand(const lsq_similarity *k, const double *panel, int n_points,
                   const double *centres, const double *coef, ptrdiff_t n_centres, double *out)
{
    for (int i = 0; i < n_points; i += WIDTH * LANES) {
        if (!k->radial)
            expand_block(k, panel + i, centres, coef, n_centres, out + i, WIDTH, 0);
        else if (n_points - i > LANES)
            expand_block(k, panel + i, centres, coef, n_centres, out + i, WIDTH, 1);
        else
            expand_block(k, panel + i, centres, coef, n_centres, out + i, 1, 1);
    }
}

INLINE void tabulate_block(const lsq_similarity *k, const double *panel, const double *centres,
                           double *const *rows, ptrdiff_t offset, const int n_centres)
{
    for (int i = 0; i < LSQ_PANEL; i += WIDTH * LANES) {
        vec values[CENTRES][WIDTH];
        if (k->radial)
            evaluate(k, panel + i, centres, values, n_centres, WIDTH, 1);
        else
            evaluate(k, panel + i, centres, values, n_centres, WIDTH, 0);
        UNROLLED(c, 0, n_centres, CENTRES)
            UNROLL for (int w = 0; w < WIDTH; w++)
                v_store(rows[c] + offset + i + w * LANES, values[c][w]);
    }
}

static void tabulate(const lsq_similarity *k, const double *panel, const double *centres,
                     ptrdiff_t n_centres, double *const *rows, ptrdiff_t offset)
{
    ptrdiff_t j = 0;
    for (; j + CENTRES <= n_centres; j += CENTRES)
        tabulate_block(k, panel, centres + j * k->n_features, rows + j, offset, CENTRES);
    for (; j < n_centres; j++)
        tabulate_block(k, panel, centres + j * k->n_features, rows + j, offset, 1);
}

INLINE void combine_block(double *const *rows, const double *coef, ptrdiff_t offset, ptrdiff_t n,
                          double *out, const int n_rows)
{
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec sum = v_load(out + i);
        UNROLLED(j, 0, n_rows, 4)
            sum = v_fma(v_load(rows[j] + offset + i), v_set(coef[j]), sum);
        v_store(out + i, sum);
    }
}

static void combine(double *const *rows, const double *coef, ptrdiff_t n_rows, ptrdiff_t offset,
                    ptrdiff_t n, double *out)
{
    ptrdiff_t j = 0;
    for (; j + 4 <= n_rows; j += 4) combine_block(rows + j, coef + j, offset, n, out, 4);
    for (; j < n_rows; j++) combine_block(rows + j, coef + j, offset, n, out, 1);
}

/* The search for a maximum keeps several vectors of leaders, to hide the latency of comparing. */
enum { CHAINS = 4 };
typedef struct { vec value[CHAINS], start[CHAINS]; } Leaders;

INLINE void reset(Leaders *leaders)
{
    UNROLL for (int c = 0; c < CHAINS; c++)
        leaders->value[c] = v_set(-INFINITY), leaders->start[c] = v_zero();
}

INLINE void challenge(Leaders *leaders, const int chain, vec value, vec start)
{
    const mask better = v_lt(leaders->value[chain], value);
    leaders->start[chain] = v_select(better, start, leaders->start[chain]);
    leaders->value[chain] = v_max(value, leaders->value[chain]);
}

INLINE ptrdiff_t winner(const Leaders *leaders, double *value)
{
    static const double lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vec best = leaders->value[0], index = v_zero();
    UNROLL for (int c = 1; c < CHAINS; c++) best = v_max(best, leaders->value[c]);
    *value = v_largest(best);
    UNROLL for (int c = 0; c < CHAINS; c++) {
        const vec own = v_add(leaders->start[c], v_add(v_load(lanes), v_set(c * LANES)));
        index = v_max(index, v_select(v_eq(leaders->value[c], v_set(*value)), own, v_zero()));
    }
    return (ptrdiff_t)v_largest(index);
}

/* What the slopes for raising and for lowering a variable add to its gradient. */
INLINE void set_slopes(const lsq_dual *d, ptrdiff_t i, double *rise, double *fall)
{
    const double beta = d->beta[i];
    rise[i] = beta >= d->bound[i] ? INFINITY : beta >= 0 ? d->epsilon : -d->epsilon;
    fall[i] = beta <= -d->bound[i] ? -INFINITY : beta > 0 ? d->epsilon : -d->epsilon;
}

/* Each step raises the variable of the least slope, and lowers the partner that promises the
 * greatest fall: the second-order choice of Fan, Chen and Lin (2005). */
static ptrdiff_t optimise(const lsq_dual *dual, double tolerance, ptrdiff_t max_steps)
{
    const lsq_dual d = *dual;
    const double flattest = 1e-100;
    double *rise = d.scratch, *fall = rise + d.stride, *diagonal = fall + d.stride;
    const double *row_i = d.matrix, *row_j = d.matrix;
    double step = 0;
    ptrdiff_t n_steps = 0;
    for (ptrdiff_t t = 0; t < d.stride; t++) {
        set_slopes(&d, t, rise, fall);
        diagonal[t] = t < d.n ? d.matrix[t * d.stride + t] : 0;
    }
    for (;; n_steps++) {
        Leaders leaders;
        vec widest = v_zero();
        double descent, gain;
        reset(&leaders);
        for (ptrdiff_t t = 0; t < d.stride; t += CHAINS * LANES) {
            const vec start = v_set((double)t);
            UNROLL for (int c = 0; c < CHAINS; c++) {
                const ptrdiff_t at = t + c * LANES;
                const vec change = v_sub(v_load(row_i + at), v_load(row_j + at));
                const vec gradient = v_fma(v_set(step), change, v_load(d.gradient + at));
                v_store(d.gradient + at, gradient);
                challenge(&leaders, c, v_sub(v_zero(), v_add(gradient, v_load(rise + at))), start);
            }
        }
        const ptrdiff_t i = winner(&leaders, &descent);
        if (n_steps == max_steps || i >= d.n) break;

        row_i = d.matrix + i * d.stride;
        reset(&leaders);
        for (ptrdiff_t t = 0; t < d.stride; t += CHAINS * LANES) {
            const vec start = v_set((double)t);
            UNROLL for (int c = 0; c < CHAINS; c++) {
                const ptrdiff_t at = t + c * LANES;
                const vec slope = v_add(v_load(d.gradient + at), v_load(fall + at));
                const vec gap = v_max(v_add(slope, v_set(descent)), v_zero());
                const vec sides = v_add(v_load(diagonal + at), v_set(diagonal[i]));
                const vec curvature = v_fnma(v_set(2), v_load(row_i + at), sides);
                const vec gains = v_div(v_mul(gap, gap), v_max(curvature, v_set(flattest)));
                widest = v_max(widest, gap);
                challenge(&leaders, c, gains, start);
            }
        }
        const ptrdiff_t j = winner(&leaders, &gain);
        if (!(v_largest(widest) >= tolerance && gain > 0) || j >= d.n) break;

        /* The objective is quadratic until either variable meets zero or its bound. */
        row_j = d.matrix + j * d.stride;
        const double ceiling = d.beta[i] < 0 ? 0 : d.bound[i];
        const double bottom = d.beta[j] > 0 ? 0 : -d.bound[j];
        const double room_i = ceiling - d.beta[i], room_j = d.beta[j] - bottom;
        const double curvature = diagonal[i] + diagonal[j] - 2 * row_i[j];
        step = (d.gradient[j] + fall[j] + descent) / (curvature > flattest ? curvature : flattest);
        step = step < room_i ? step : room_i;
        step = step < room_j ? step : room_j;
        d.beta[i] = step < room_i ? d.beta[i] + step : ceiling;
        d.beta[j] = step < room_j ? d.beta[j] - step : bottom;
        set_slopes(&d, i, rise, fall);
        set_slopes(&d, j, rise, fall);
    }
    return n_steps;
}

const lsq_support_kernels KERNEL_TABLE(lsq_support) = {expand, tabulate, combine, optimise};
