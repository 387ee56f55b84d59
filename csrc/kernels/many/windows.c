/* Moving windows, from factors that only ever gain rows: nothing is subtracted, so nothing drifts.
 *
 * A summary holds its rows' means in two parts, and the triangle of the centred [inputs | y],
 * which Gentleman's rotations update without square roots. */
#include "finish.h"

/* A summary of c columns: these, the means' high and low parts, then the triangle. */
enum { COUNT, WEIGHT, MANTISSA, EXPONENT, MEANS };

INLINE ptrdiff_t size_for(ptrdiff_t c) { return MEANS + 2 * c + c * (c + 1) / 2; }
INLINE ptrdiff_t columns_of(const lsq_batch *batch) { return batch->p + 1 - batch->has_constant; }
static ptrdiff_t summary_size(const lsq_batch *batch) { return size_for(columns_of(batch)); }

/* Adds the row x[first:], of weight w, to a triangle. Destroys x. */
INLINE void rotate_in(vec *restrict triangle, const ptrdiff_t c, ptrdiff_t first, vec *restrict x,
                      vec w)
{
    for (ptrdiff_t j = first; j < c - 1; j++) {
        const vec before = triangle[at(j, j, c)], weighted = v_mul(w, x[j]);
        const vec after = triangle[at(j, j, c)] = v_fma(weighted, x[j], before);
        const mask turns = m_and(v_lt(v_set(1e-290), after), is_positive(v_abs(weighted)));
        const vec inverse = v_div(v_set(1), v_max(after, v_set(1e-290)));
        const vec cosine = v_select(turns, v_mul(before, inverse), v_set(1));
        const vec sine = only(turns, v_mul(weighted, inverse));
        for (ptrdiff_t k = j + 1; k < c; k++) {
            const vec u = triangle[at(j, k, c)];
            triangle[at(j, k, c)] = v_fma(cosine, u, v_mul(sine, x[k]));
            x[k] = v_fnma(x[j], u, x[k]);
        }
        w = v_mul(w, cosine);
    }
    triangle[at(c - 1, c - 1, c)] =
        v_fma(v_mul(w, x[c - 1]), x[c - 1], triangle[at(c - 1, c - 1, c)]);
}

/* Adds weight w at the point high + low, where `low` may be NULL. */
INLINE void add_point(vec *restrict summary, const ptrdiff_t c, int centred, const vec *high,
                      const vec *low, vec w, vec *restrict x)
{
    const vec before = summary[WEIGHT], after = summary[WEIGHT] = v_add(before, w);
    if (centred) {
        /* The mean moves from the heavier side, so that a light outlier cannot round it. */
        const mask heavier = v_lt(before, w);
        const vec inverse = v_div(v_set(1), v_max(after, v_set(DBL_MIN)));
        const vec move = v_mul(v_select(heavier, v_sub(v_zero(), before), w), inverse);
        for (ptrdiff_t j = 0; j < c; j++) {
            vec *const mean = summary + MEANS + j;
            const vec rest = low ? low[j] : v_zero(), base = v_select(heavier, high[j], mean[0]);
            vec step;
            x[j] = v_add(v_sub(high[j], mean[0]), v_sub(rest, mean[c]));
            step = v_fma(move, x[j], v_select(heavier, rest, mean[c]));
            mean[0] = v_add(base, step), mean[c] = v_sub(step, v_sub(mean[0], base));
        }
        w = v_mul(v_min(before, w), v_mul(v_max(before, w), inverse));
    } else
        for (ptrdiff_t j = 0; j < c; j++) x[j] = high[j];
    rotate_in(summary + MEANS + 2 * c, c, 0, x, w);
}

INLINE void multiply_weights(vec *summary, vec mantissa, vec exponent)
{
    Product product = {v_max(summary[MANTISSA], v_set(1)), v_add(summary[EXPONENT], exponent)};
    product = multiplied(product, v_select(is_positive(mantissa), mantissa, v_set(1)));
    summary[MANTISSA] = product.mantissa, summary[EXPONENT] = product.exponent;
}

/* `spare` has 2c vectors. */
INLINE void add_row(const lsq_batch *batch, vec *restrict summary, const ptrdiff_t c,
                    const lsq_lane_rows *rows, ptrdiff_t i, vec *restrict spare)
{
    const vec w = row_weight(batch, rows, i, c - 1);
    const mask used = is_positive(w);
    for (ptrdiff_t j = 0; j < c; j++) {
        const double *column = j < c - 1 ? rows->inputs + j * rows->column_step : rows->y;
        spare[j] = only(used, v_load(column + i * rows->step));
    }
    summary[COUNT] = v_add(summary[COUNT], only(used, v_set(1)));
    if (batch->weighted) multiply_weights(summary, w, v_zero());
    add_point(summary, c, batch->has_constant, spare, NULL, w, spare + c);
}

INLINE void add_summary(const lsq_batch *batch, vec *restrict summary, const ptrdiff_t c,
                        const vec *restrict other, vec *restrict x)
{
    const vec *const triangle = other + MEANS + 2 * c;
    summary[COUNT] = v_add(summary[COUNT], other[COUNT]);
    if (batch->weighted) multiply_weights(summary, other[MANTISSA], other[EXPONENT]);
    for (ptrdiff_t j = c - 1; j >= 0; j--) {
        x[j] = v_set(1);
        for (ptrdiff_t k = j + 1; k < c; k++) x[k] = triangle[at(j, k, c)];
        rotate_in(summary + MEANS + 2 * c, c, j, x, triangle[at(j, j, c)]);
    }
    if (batch->has_constant)
        add_point(summary, c, 1, other + MEANS, other + MEANS + c, other[WEIGHT], x);
    else summary[WEIGHT] = v_add(summary[WEIGHT], other[WEIGHT]);
}

INLINE void copy(vec *restrict to, const vec *restrict from, const ptrdiff_t size)
{
    for (ptrdiff_t j = 0; j < size; j++) to[j] = from[j];
}

INLINE void load_summary(vec *summary, ptrdiff_t size, const double *from, ptrdiff_t ld)
{
    for (ptrdiff_t j = 0; j < size; j++) summary[j] = from ? v_load(from + j * ld) : v_zero();
}

/* Adds rows from the last to the first. Unless NULL, out[i] gets the summary at row i < kept. */
INLINE void scan_back_for(const lsq_batch *shared_batch, const ptrdiff_t c,
                          const lsq_lane_rows *shared_rows, vec *restrict summary,
                          vec *restrict out, ptrdiff_t kept)
{
    const lsq_batch batch = *shared_batch;
    const lsq_lane_rows rows = *shared_rows;
    const ptrdiff_t size = size_for(c);
    for (ptrdiff_t i = rows.count < kept ? kept - 1 : rows.count - 1; i >= 0; i--) {
        if (i < rows.count) add_row(&batch, summary, c, &rows, i, summary + size);
        if (i < kept) copy(out + i * size, summary, size);
    }
}

/* Adds rows from the first to the last, and after row i merges the summary into out[i]. */
INLINE void scan_forward_for(const lsq_batch *shared_batch, const ptrdiff_t c,
                             const lsq_lane_rows *shared_rows, vec *restrict summary,
                             vec *restrict out)
{
    const lsq_batch batch = *shared_batch;
    const lsq_lane_rows rows = *shared_rows;
    const ptrdiff_t size = size_for(c);
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        add_row(&batch, summary, c, &rows, i, summary + size);
        add_summary(&batch, out + i * size, c, summary, summary + size);
    }
}

INLINE void finish_window(const lsq_batch *batch, const ptrdiff_t c, const int has_constant,
                          const vec *restrict summary, ptrdiff_t first, ptrdiff_t spacing,
                          unsigned wanted, vec *restrict scratch)
{
    const ptrdiff_t n = c + has_constant;
    const vec *const triangle = summary + MEANS + 2 * c;
    vec *const centres = scratch, *const factor = centres + n, size = v_zero();
    Facts facts;
    centres[0] = v_zero(), factor[0] = summary[WEIGHT];
    for (ptrdiff_t j = 0; j < c; j++) {
        centres[has_constant + j] = summary[MEANS + j];
        if (has_constant) factor[1 + j] = summary[MEANS + c + j];
        size = v_add(size, v_abs(triangle[at(j, c - 1, c)]));
    }
    copy(factor + has_constant * n, triangle, c * (c + 1) / 2);
    facts.count = summary[COUNT], facts.weight = summary[WEIGHT], facts.centres = centres;
    facts.product.mantissa = summary[MANTISSA], facts.product.exponent = summary[EXPONENT];
    facts.flat = m_bits(v_eq(size, v_zero())), facts.exact_rss = ALL_LANES;
    finish(batch, n - 1, factor, &facts, first, spacing, wanted, factor + n * (n + 1) / 2);
}

/* A copy of the code for each small number of columns, whose loops the compiler unrolls. */
#define FOR_COLUMNS(call)                                                                          \
    switch (columns_of(batch)) {                                                                   \
    case 2: call(2); break;                                                                        \
    case 3: call(3); break;                                                                        \
    case 4: call(4); break;                                                                        \
    default: call(columns_of(batch));                                                              \
    }

static void scan_back(const lsq_batch *batch, const lsq_lane_rows *rows, vec *summary, vec *out,
                      ptrdiff_t kept)
{
#define SCAN(c) scan_back_for(batch, c, rows, summary, out, kept)
    FOR_COLUMNS(SCAN)
#undef SCAN
}

static void scan_forward(const lsq_batch *batch, const lsq_lane_rows *rows, vec *summary, vec *out)
{
#define SCAN(c) scan_forward_for(batch, c, rows, summary, out)
    FOR_COLUMNS(SCAN)
#undef SCAN
}

static void summarise(const lsq_batch *batch, const lsq_lane_rows *rows, double *out, ptrdiff_t ld,
                      double *scratch)
{
    const ptrdiff_t size = summary_size(batch);
    vec *const summary = (vec *)scratch;
    load_summary(summary, size, NULL, 0);
    scan_back(batch, rows, summary, NULL, 0);
    for (ptrdiff_t j = 0; j < size; j++) v_store(out + j * ld, summary[j]);
}

static void merge(const lsq_batch *batch, double *total, const double *other, ptrdiff_t count,
                  ptrdiff_t ld, double *scratch)
{
    const ptrdiff_t size = summary_size(batch);
    vec *const a = (vec *)scratch, *const b = a + size;
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        load_summary(a, size, total + i, ld), load_summary(b, size, other + i, ld);
        add_summary(batch, a, columns_of(batch), b, b + size);
        for (ptrdiff_t j = 0; j < size; j++) v_store(total + i + j * ld, a[j]);
    }
}

static void roll(const lsq_batch *shared_batch, const lsq_lane_rows *old, const double *middle,
                 ptrdiff_t ld, const lsq_lane_rows *new_, ptrdiff_t first, ptrdiff_t spacing,
                 ptrdiff_t n_members, double *scratch)
{
    const lsq_batch copied = *shared_batch, *const batch = &copied;
    const ptrdiff_t size = summary_size(batch), block = new_->count;
    vec *const windows = (vec *)scratch, *const spare = windows + block * size;
    load_summary(spare, size, middle, ld);
    scan_back(shared_batch, old, spare, windows, block);
    load_summary(spare, size, NULL, 0);
    scan_forward(shared_batch, new_, spare, windows);
    for (ptrdiff_t i = 0; i < block; i++) {
        const vec *const window = windows + i * size;
        unsigned wanted = 0;
        for (int l = 0; l < LANES; l++) wanted |= (unsigned)(first + i + l * spacing < n_members) << l;
#define FINISH(c) finish_window(batch, c, 1, window, first + i, spacing, wanted, spare)
        if (batch->has_constant) FOR_COLUMNS(FINISH)
        else finish_window(batch, columns_of(batch), 0, window, first + i, spacing, wanted, spare);
#undef FINISH
    }
}

const lsq_window_kernels KERNEL_TABLE(lsq_windows) = {summary_size, summarise, merge, roll};
