#include "tape.h"

#include "elementary.h"
#include "faddeeva.h"

INLINE vec as_number(mask m) { return v_select(m, v_set(1), v_zero()); }
INLINE mask is_zero(vec a) { return v_eq(a, v_zero()); }

INLINE vec v_chain(vec a, vec b)
{
    return v_select(m_or(is_zero(a), is_zero(b)), v_zero(), v_mul(a, b));
}

#define ROW(operand) v_load(operand##_at + (group & operand##_rows) + lane)
#define FOR_ROWS(expression)                                                                       \
    for (ptrdiff_t group = 0; group < n_rows; group += LSQ_GROUP)                                  \
        UNROLL for (int lane = 0; lane < LSQ_GROUP; lane += LANES)                                 \
            v_store(out + group + lane, expression);                                               \
    break

static void call_ufunc(const lsq_instruction *step, double *memory, ptrdiff_t n_rows)
{
    const ptrdiff_t size = sizeof(double);
    const int n_inputs = step->operation == LSQ_UFUNC1 ? 1 : 2;
    char *arrays[3] = {(char *)(memory + step->a.at), (char *)(memory + step->b.at)};
    ptrdiff_t strides[3] = {size & step->a.rows, size & step->b.rows};
    arrays[n_inputs] = (char *)(memory + step->out);
    strides[n_inputs] = size;
    step->loop(arrays, &n_rows, strides, step->loop_data);
}

static void call_faddeeva(const lsq_instruction *step, double *memory, ptrdiff_t n_rows)
{
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        const vec scale = v_load(memory + step->c.at + (row & step->c.rows));
        const vec x = v_mul(scale, v_load(memory + step->a.at + (row & step->a.rows)));
        const vec y = v_mul(scale, v_load(memory + step->b.at + (row & step->b.rows)));
        const faddeeva found = v_faddeeva(x, y);
        const cvec w = c_scale(found.w, scale), slope = c_scale(c_scale(found.slope, scale), scale);
        double *out = memory + step->out + row;
        v_store(out + LSQ_REAL * n_rows, w.re);
        v_store(out + LSQ_IMAG * n_rows, w.im);
        v_store(out + LSQ_REAL_SLOPE * n_rows, slope.re);
        v_store(out + LSQ_IMAG_SLOPE * n_rows, slope.im);
        v_store(out + LSQ_SCALE_SLOPE * n_rows, found.stretch.re);
    }
}

static void run(const lsq_instruction *code, ptrdiff_t length, double *memory, ptrdiff_t n_rows)
{
    for (const lsq_instruction *step = code; step < code + length; step++) {
        const double *a_at = memory + step->a.at, *b_at = memory + step->b.at;
        const double *c_at = memory + step->c.at;
        const ptrdiff_t a_rows = step->a.rows, b_rows = step->b.rows, c_rows = step->c.rows;
        double *out = memory + step->out;
        switch (step->operation) {
        case LSQ_ADD: FOR_ROWS(v_add(ROW(a), ROW(b)));
        case LSQ_SUBTRACT: FOR_ROWS(v_sub(ROW(a), ROW(b)));
        case LSQ_MULTIPLY: FOR_ROWS(v_mul(ROW(a), ROW(b)));
        case LSQ_DIVIDE: FOR_ROWS(v_div(ROW(a), ROW(b)));
        case LSQ_POWER: FOR_ROWS(v_pow(ROW(a), ROW(b)));
        case LSQ_CHAIN: FOR_ROWS(v_chain(ROW(a), ROW(b)));
        case LSQ_LESS: FOR_ROWS(as_number(v_lt(ROW(a), ROW(b))));
        case LSQ_LESS_EQUAL: FOR_ROWS(as_number(v_le(ROW(a), ROW(b))));
        case LSQ_EQUAL: FOR_ROWS(as_number(v_eq(ROW(a), ROW(b))));
        case LSQ_SELECT: FOR_ROWS(v_select(is_zero(ROW(a)), ROW(c), ROW(b)));
        case LSQ_SQRT: FOR_ROWS(v_sqrt(ROW(a)));
        case LSQ_EXP: FOR_ROWS(v_exp(ROW(a)));
        case LSQ_LOG: FOR_ROWS(v_log(ROW(a)));
        case LSQ_SIN: FOR_ROWS(v_sin(ROW(a)));
        case LSQ_COS: FOR_ROWS(v_cos(ROW(a)));
        case LSQ_HYPOT: FOR_ROWS(v_hypot(ROW(a), ROW(b)));
        case LSQ_PART: a_at += (ptrdiff_t)*b_at * n_rows; FOR_ROWS(ROW(a));
        case LSQ_FADDEEVA: call_faddeeva(step, memory, n_rows); break;
        default: call_ufunc(step, memory, n_rows);
        }
    }
}

/* Stores one weighted vector, and returns its magnitude. */
INLINE vec store_weighted(double *out, vec entry, double factor, const double *weights)
{
    const vec weight = v_load(weights);
    const vec product = v_mul(v_mul(entry, v_set(factor)), weight);
    const vec kept = v_select(m_or(is_zero(entry), is_zero(weight)), v_zero(), product);
    const vec magnitude = v_abs(kept);
    v_store(out, v_select(v_lt(magnitude, v_set(0x1p-400)), v_zero(), kept));
    return magnitude;
}

#define SUM_ROWS(entry)                                                                            \
    vec sum = v_zero();                                                                            \
    for (ptrdiff_t group = 0; group < n_rows; group += LSQ_GROUP) {                                \
        vec part = v_zero();                                                                       \
        UNROLL for (int lane = 0; lane < LSQ_GROUP; lane += LANES)                                 \
            part = v_add(part, store_weighted(out + group + lane, entry, factor,                   \
                                              weights + group + lane));                            \
        sum = v_add(sum, part);                                                                    \
    }                                                                                              \
    return v_sum(sum)

static double weigh(double *out, const double *column, ptrdiff_t rows, double factor,
                    const double *weights, ptrdiff_t n_rows)
{
    if (factor == 0) {
        memset(out, 0, (size_t)n_rows * sizeof *out);
        return 0;
    }
    SUM_ROWS(v_load(column + (group & rows) + lane));
}

static double weigh_difference(double *out, const double *a, const double *b, double factor,
                               const double *weights, ptrdiff_t n_rows)
{
    SUM_ROWS(v_sub(v_load(a + group + lane), v_load(b + group + lane)));
}

const lsq_tape_kernels KERNEL_TABLE(lsq_tape) = {run, weigh, weigh_difference};
