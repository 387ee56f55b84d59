/* Moving windows, from factors that only ever gain rows: nothing is subtracted, so nothing drifts.
 *
 * A summary holds its rows' means in two parts, and the triangle of the centred [inputs | y],
 * which Gentleman's rotations update without square roots.
 *
 * A polynomial's inputs are the powers of x - anchor, where the anchor lies among the summary's own
 * rows. Moving it mixes each power with lower ones only, so the triangle stays a triangle.
 *
 * Define IS_POLYNOMIAL, and include plain.h or precise.h, first. */

/* A summary of c columns: these, the means' high and low parts, then the triangle.
 * Only a polynomial has an anchor, and a peak: the most that the squares of its highest power have
 * added up to about an earlier anchor. Its rounding errors are of that size. */
enum { COUNT, WEIGHT, MANTISSA, EXPONENT, ANCHOR, PEAK, MEANS = IS_POLYNOMIAL ? PEAK + 1 : ANCHOR };
enum { PARTS = 1 + IS_PRECISE };
/* Rows that fade have the sum of their shares in place of the product of their weights. */
enum { FADED_ROWS = MANTISSA };

INLINE ptrdiff_t size_for(ptrdiff_t c) { return MEANS + 2 * c + c * (c + 1) / 2; }
INLINE ptrdiff_t columns_of(const lsq_batch *batch) { return batch->p + 1 - batch->has_constant; }
static ptrdiff_t summary_size(const lsq_batch *batch)
{
    return PARTS * size_for(columns_of(batch));
}

INLINE number n_set(double a) { return n_of(v_set(a)); }

/* Adds the row x[first:], of weight w, to a triangle. Destroys x. */
INLINE void rotate_in(number *restrict triangle, const ptrdiff_t c, ptrdiff_t first,
                      number *restrict x, number w)
{
    for (ptrdiff_t j = first; j < c - 1; j++) {
        const number before = triangle[at(j, j, c)], weighted = n_mul(w, x[j]);
        const number after = triangle[at(j, j, c)] = n_fma(weighted, x[j], before);
        const mask turns = m_and(v_lt(v_set(1e-290), n_rounded(after)),
                                 is_positive(v_abs(n_rounded(weighted))));
        const number inverse = n_inverse(after, 1e-290);
        const number cosine = n_select(turns, n_mul(before, inverse), n_set(1));
        const number sine = n_select(turns, n_mul(weighted, inverse), n_set(0));
        for (ptrdiff_t k = j + 1; k < c; k++) {
            const number u = triangle[at(j, k, c)];
            triangle[at(j, k, c)] = n_fma(cosine, u, n_mul(sine, x[k]));
            x[k] = n_fnma(x[j], u, x[k]);
        }
        w = n_mul(w, cosine);
    }
    triangle[at(c - 1, c - 1, c)] =
        n_fma(n_mul(w, x[c - 1]), x[c - 1], triangle[at(c - 1, c - 1, c)]);
}

/* Adds weight w at the point high + low, where `low` may be NULL. */
INLINE void add_point(number *restrict summary, const ptrdiff_t c, int centred, const number *high,
                      const number *low, number w, number *restrict x)
{
    const number before = summary[WEIGHT], after = summary[WEIGHT] = n_add(before, w);
    if (centred) {
        /* The mean moves from the heavier side, so that a light outlier cannot round it. */
        const mask heavier = v_lt(n_rounded(before), n_rounded(w));
        const number inverse = n_inverse(after, IS_PRECISE ? 1e-290 : DBL_MIN);
        const number move = n_mul(n_select(heavier, n_sub(n_set(0), before), w), inverse);
        for (ptrdiff_t j = 0; j < c; j++) {
            number *const mean = summary + MEANS + j;
            const number rest = low ? low[j] : n_set(0), base = n_select(heavier, high[j], mean[0]);
            number step;
            x[j] = n_add(n_sub(high[j], mean[0]), n_sub(rest, mean[c]));
            step = n_fma(move, x[j], n_select(heavier, rest, mean[c]));
            mean[0] = n_add(base, step), mean[c] = n_sub(step, n_sub(mean[0], base));
        }
        w = n_mul(n_select(heavier, before, w), n_mul(n_select(heavier, w, before), inverse));
    } else
        for (ptrdiff_t j = 0; j < c; j++) x[j] = high[j];
    rotate_in(summary + MEANS + 2 * c, c, 0, x, w);
}

INLINE void multiply_weights(number *summary, vec mantissa, vec exponent)
{
    Product product = {v_max(n_rounded(summary[MANTISSA]), v_set(1)),
                       v_add(n_rounded(summary[EXPONENT]), exponent)};
    product = multiplied(product, v_select(is_positive(mantissa), mantissa, v_set(1)));
    summary[MANTISSA] = n_of(product.mantissa), summary[EXPONENT] = n_of(product.exponent);
}

/* From the powers of t to those of t + step, where powers[k] is that of degree k + 1.
 * The power of degree `lowest` is 1, and any below it are 0. */
INLINE void shift_powers(number *powers, const ptrdiff_t degree, ptrdiff_t lowest, number step)
{
    for (ptrdiff_t i = 0; i < degree; i++)
        for (ptrdiff_t k = degree - 1; k >= i && k >= lowest; k--)
            powers[k] = k > lowest ? n_fma(step, powers[k - 1], powers[k]) : n_add(step, powers[k]);
}

INLINE vec squares_of_highest_power(const number *summary, const ptrdiff_t c)
{
    const number *const triangle = summary + MEANS + 2 * c;
    const vec mean = n_rounded(summary[MEANS + c - 2]);
    vec sum = v_fma(v_mul(n_rounded(summary[WEIGHT]), mean), mean,
                    n_rounded(triangle[at(c - 2, c - 2, c)]));
    for (ptrdiff_t j = 0; j < c - 2; j++) {
        const vec u = n_rounded(triangle[at(j, c - 2, c)]);
        sum = v_fma(v_mul(n_rounded(triangle[at(j, j, c)]), u), u, sum);
    }
    return sum;
}

INLINE void move_anchor(number *summary, const ptrdiff_t c, vec anchor)
{
    const mask has_rows = is_positive(n_rounded(summary[WEIGHT]));
    const number step = n_select(has_rows, n_sub(summary[ANCHOR], n_of(anchor)), n_set(0));
    number *const means = summary + MEANS;
    summary[PEAK] = n_of(v_max(n_rounded(summary[PEAK]), squares_of_highest_power(summary, c)));
    summary[ANCHOR] = n_of(anchor);
    for (ptrdiff_t j = 0; j < c - 1; j++)
        means[j] = n_add(means[j], means[c + j]), means[c + j] = n_set(0);
    shift_powers(means, c - 1, 0, step);
    for (ptrdiff_t j = 0; j < c - 2; j++) shift_powers(means + 2 * c + at(j, 0, c), c - 1, j + 1, step);
}

/* Its own, or `other` if it has no rows yet. */
INLINE vec anchor_of(const number *summary, vec other)
{
    return v_select(is_positive(n_rounded(summary[WEIGHT])), n_rounded(summary[ANCHOR]), other);
}

/* `spare` has 2c numbers. */
INLINE void add_row(const lsq_batch *batch, number *restrict summary, const ptrdiff_t c,
                    const lsq_lane_rows *rows, ptrdiff_t i, number *restrict spare)
{
    const ptrdiff_t n_inputs = IS_POLYNOMIAL ? 1 : c - 1;
    vec w = row_weight(batch, rows, i, n_inputs);
    mask used = is_positive(w);
    summary[COUNT] = n_add(summary[COUNT], n_of(only(used, v_set(1))));
    if (batch->fades) {
        const vec keep = v_load(rows->keep + i * rows->step);
        const vec share = only(m_and(used, v_lt(v_set(DBL_MIN), keep)), keep);
        summary[FADED_ROWS] = n_add(summary[FADED_ROWS], n_of(share));
        w = rows->weights ? v_mul(w, share) : share, used = is_positive(w);
    } else if (batch->weighted)
        multiply_weights(summary, w, v_zero());
    for (ptrdiff_t j = 0; j < n_inputs; j++)
        spare[j] = n_of(only(used, v_load(rows->inputs + j * LANES + i * rows->step)));
    spare[c - 1] = n_of(only(used, v_load(rows->y + i * rows->step)));
    if (IS_POLYNOMIAL) {
        summary[ANCHOR] = n_of(anchor_of(summary, n_rounded(spare[0])));
        spare[0] = n_select(used, n_sub(spare[0], summary[ANCHOR]), n_set(0));
        for (ptrdiff_t j = 1; j < c - 1; j++) spare[j] = n_fma(spare[j - 1], spare[0], n_set(0));
    }
    add_point(summary, c, batch->has_constant, spare, NULL, n_of(w), spare + c);
}

/* `x` has c numbers, and for a polynomial a summary more. */
INLINE void add_summary(const lsq_batch *batch, number *restrict summary, const ptrdiff_t c,
                        const number *other, number *x)
{
    if (IS_POLYNOMIAL) {
        number *const moved = x + c;
        for (ptrdiff_t j = 0; j < size_for(c); j++) moved[j] = other[j];
        summary[ANCHOR] = n_of(anchor_of(summary, n_rounded(other[ANCHOR])));
        move_anchor(moved, c, n_rounded(summary[ANCHOR]));
        summary[PEAK] = n_of(v_max(n_rounded(summary[PEAK]), n_rounded(moved[PEAK])));
        other = moved;
    }
    const number *const triangle = other + MEANS + 2 * c;
    summary[COUNT] = n_add(summary[COUNT], other[COUNT]);
    if (batch->fades) summary[FADED_ROWS] = n_add(summary[FADED_ROWS], other[FADED_ROWS]);
    else if (batch->weighted)
        multiply_weights(summary, n_rounded(other[MANTISSA]), n_rounded(other[EXPONENT]));
    for (ptrdiff_t j = c - 1; j >= 0; j--) {
        x[j] = n_set(1);
        for (ptrdiff_t k = j + 1; k < c; k++) x[k] = triangle[at(j, k, c)];
        rotate_in(summary + MEANS + 2 * c, c, j, x, triangle[at(j, j, c)]);
    }
    if (batch->has_constant)
        add_point(summary, c, 1, other + MEANS, other + MEANS + c, other[WEIGHT], x);
    else summary[WEIGHT] = n_add(summary[WEIGHT], other[WEIGHT]);
}

/* Multiplies the weights of all its rows. */
INLINE void fade(number *summary, const ptrdiff_t c, vec factor)
{
    number *const triangle = summary + MEANS + 2 * c;
    const number by = n_of(factor);
    summary[WEIGHT] = n_mul(summary[WEIGHT], by), summary[FADED_ROWS] = n_mul(summary[FADED_ROWS], by);
    if (IS_POLYNOMIAL) summary[PEAK] = n_mul(summary[PEAK], by);
    for (ptrdiff_t j = 0; j < c; j++) triangle[at(j, j, c)] = n_mul(triangle[at(j, j, c)], by);
}

INLINE void load_summary(number *summary, ptrdiff_t size, const double *from, ptrdiff_t ld)
{
    for (ptrdiff_t j = 0; j < PARTS * size; j++)
        ((vec *)summary)[j] = from ? v_load(from + j * ld) : v_zero();
}

INLINE void store_summary(const number *summary, ptrdiff_t size, double *to, ptrdiff_t ld)
{
    for (ptrdiff_t j = 0; j < PARTS * size; j++) v_store(to + j * ld, ((const vec *)summary)[j]);
}

/* Adds rows from the last to the first. For i < kept, out[i] gets the summary at row starts[i],
 * or without `starts` at row i. */
INLINE void scan_back_for(const lsq_batch *shared_batch, const ptrdiff_t c,
                          const lsq_lane_rows *shared_rows, number *restrict summary,
                          number *restrict out, ptrdiff_t kept, const ptrdiff_t *starts)
{
    const lsq_batch batch = *shared_batch;
    const lsq_lane_rows rows = *shared_rows;
    const ptrdiff_t size = size_for(c);
    ptrdiff_t row = rows.count, i = kept - 1;
    do {
        for (const ptrdiff_t start = i < 0 ? 0 : starts ? starts[i] : i; row > start;)
            add_row(&batch, summary, c, &rows, --row, summary + size);
        for (ptrdiff_t j = 0; i >= 0 && j < size; j++) out[i * size + j] = summary[j];
    } while (--i >= 0);
}

/* Adds rows from the first to the last, and merges into out[i] the summary of those before
 * stops[i], or without `stops` of those up to i. */
INLINE void scan_forward_for(const lsq_batch *shared_batch, const ptrdiff_t c,
                             const lsq_lane_rows *shared_rows, number *restrict summary,
                             number *restrict out, ptrdiff_t kept, const ptrdiff_t *stops)
{
    const lsq_batch batch = *shared_batch;
    const lsq_lane_rows rows = *shared_rows;
    const ptrdiff_t size = size_for(c);
    for (ptrdiff_t i = 0, row = 0; i < kept; i++) {
        for (const ptrdiff_t stop = stops ? stops[i] : i + 1; row < stop; row++)
            add_row(&batch, summary, c, &rows, row, summary + size);
        add_summary(&batch, out + i * size, c, summary, summary + size);
    }
}

/* beta, then the constant of the unshifted terms, each rounded only at the end. */
INLINE void substitute(const number *summary, const ptrdiff_t c, int has_constant, number *slopes,
                       vec *out)
{
    const number *const means = summary + MEANS, *const triangle = means + 2 * c;
    number level = n_add(means[c - 1], means[2 * c - 1]), constant;
    for (ptrdiff_t j = c - 2; j >= 0; j--) {
        slopes[j] = triangle[at(j, c - 1, c)];
        for (ptrdiff_t k = j + 1; k < c - 1; k++)
            slopes[j] = n_fnma(triangle[at(j, k, c)], slopes[k], slopes[j]);
        out[has_constant + j] = n_rounded(slopes[j]);
    }
    constant = level;
    for (ptrdiff_t j = 0; j < c - 1; j++) {
        const number centre = n_of(n_rounded(means[j]));
        level = n_fnma(n_add(n_sub(means[j], centre), means[c + j]), slopes[j], level);
        constant = n_fnma(n_add(means[j], means[c + j]), slopes[j], constant);
    }
    if (has_constant) out[0] = n_rounded(level);
    out[c - 1 + has_constant] = has_constant ? n_rounded(constant) : out[0];
    if (IS_POLYNOMIAL) slopes[-1] = constant, out[0] = out[c];
}

/* The coefficients of the powers of x, from those of the powers of x - anchor. */
INLINE void leave_anchor(number *beta, const ptrdiff_t p, number anchor, vec *out)
{
    for (ptrdiff_t i = 0; i < p; i++) {
        for (ptrdiff_t k = p - 2; k >= i; k--) beta[k] = n_fnma(anchor, beta[k + 1], beta[k]);
        out[i] = n_rounded(beta[i]);
    }
}

/* Returns the lanes that are left to the precise kernels. */
INLINE unsigned finish_window(const lsq_batch *batch, const ptrdiff_t c, const int has_constant,
                              const number *restrict summary, ptrdiff_t first, ptrdiff_t spacing,
                              unsigned wanted, vec *restrict scratch)
{
    const ptrdiff_t n = c + has_constant;
    const number *const triangle = summary + MEANS + 2 * c;
    vec *const centres = scratch, *const factor = centres + n;
    vec *const beta = factor + n * (n + 1) / 2;
    vec *const in_powers = beta + n, *const rest = in_powers + (IS_POLYNOMIAL ? n : 0);
    vec size = v_zero();
    Doubts doubts;
    Facts facts;
    centres[0] = v_zero(), factor[0] = facts.weight = n_rounded(summary[WEIGHT]);
    for (ptrdiff_t j = 0; j < c; j++) {
        centres[has_constant + j] = n_rounded(summary[MEANS + j]);
        if (has_constant) factor[1 + j] = n_rounded(summary[MEANS + c + j]);
        if (IS_POLYNOMIAL && j < c - 1)
            factor[1 + j] = v_add(factor[1 + j], centres[1 + j]), centres[1 + j] = v_zero();
        size = v_add(size, v_abs(n_rounded(triangle[at(j, c - 1, c)])));
    }
    for (ptrdiff_t j = 0; j < c * (c + 1) / 2; j++)
        factor[has_constant * n + j] = n_rounded(triangle[j]);
    facts.count = n_rounded(summary[COUNT]), facts.centres = centres;
    facts.product.mantissa = n_rounded(summary[MANTISSA]);
    facts.product.exponent = n_rounded(summary[EXPONENT]);
    facts.flat = m_bits(v_eq(size, v_zero())), facts.refined = 0, facts.is_from_gram = 0;
    facts.exact_rss = IS_PRECISE ? ALL_LANES : m_bits(v_eq(facts.count, v_set((double)(n - 1))));
    facts.precise_beta = IS_PRECISE ? beta : NULL;
    facts.in_powers = IS_POLYNOMIAL ? in_powers : NULL;
    if (IS_PRECISE || IS_POLYNOMIAL) substitute(summary, c, has_constant, (number *)rest + 1, beta);
    if (IS_POLYNOMIAL) {
        leave_anchor((number *)rest, c, summary[ANCHOR], in_powers);
        facts.anchor = n_rounded(summary[ANCHOR]);
        facts.blur = v_div(n_rounded(summary[PEAK]), squares_of_highest_power(summary, c));
        facts.blur = v_select(v_lt(v_set(1), facts.blur), facts.blur, v_set(1));
    }
    doubts = finish(batch, n - 1, factor, &facts, first, spacing, wanted, rest);
    /* A polynomial's windows are too often noisy to be fitted alone. */
    if (IS_POLYNOMIAL) doubts.rough |= doubts.noisy & doubts.left;
    for (int l = 0; doubts.rough && !IS_PRECISE && l < LANES; l++)
        if (doubts.rough >> l & 1) batch->routes[member_in(batch, first, spacing, l)] = LSQ_ROUGH;
    return IS_PRECISE ? 0 : doubts.rough;
}

/* A copy of the plain code for each small number of columns, whose loops the compiler unrolls. */
#define FOR_COLUMNS(call)                                                                          \
    switch (IS_PRECISE ? 0 : columns_of(batch)) {                                                  \
    case 2 + 3 * IS_POLYNOMIAL: call(2 + 3 * IS_POLYNOMIAL); break;                                \
    case 3: call(3); break;                                                                        \
    case 4: call(4); break;                                                                        \
    default: call(columns_of(batch));                                                              \
    }

static void scan_back(const lsq_batch *batch, const lsq_lane_rows *rows, number *summary,
                      number *out, ptrdiff_t kept, const ptrdiff_t *starts)
{
#define SCAN(c) scan_back_for(batch, c, rows, summary, out, kept, starts)
    FOR_COLUMNS(SCAN)
#undef SCAN
}

static void scan_forward(const lsq_batch *batch, const lsq_lane_rows *rows, number *summary,
                         number *out, ptrdiff_t kept, const ptrdiff_t *stops)
{
#define SCAN(c) scan_forward_for(batch, c, rows, summary, out, kept, stops)
    FOR_COLUMNS(SCAN)
#undef SCAN
}

static void summarise(const lsq_batch *batch, const lsq_lane_rows *rows, double *out, ptrdiff_t ld,
                      double *scratch)
{
    const ptrdiff_t size = size_for(columns_of(batch));
    number *const summary = (number *)scratch;
    load_summary(summary, size, NULL, 0);
    scan_back(batch, rows, summary, NULL, 0, NULL);
    store_summary(summary, size, out, ld);
}

/* Of x. Powers about it are the best conditioned. */
INLINE vec joint_mean(const number *a, const number *b)
{
    const vec of_a = v_add(n_rounded(a[ANCHOR]), n_rounded(a[MEANS]));
    const vec of_b = v_add(n_rounded(b[ANCHOR]), n_rounded(b[MEANS]));
    const vec w_a = n_rounded(a[WEIGHT]), w_b = n_rounded(b[WEIGHT]);
    const mask first = v_lt(w_b, w_a);
    const vec heavy = v_select(first, of_a, of_b), light = v_select(first, of_b, of_a);
    const vec least = v_min(w_a, w_b), share = v_div(least, v_add(w_a, w_b));
    return v_select(is_positive(least), v_fma(share, v_sub(light, heavy), heavy), heavy);
}

static void merge(const lsq_batch *batch, double *total, const double *other, const double *fading,
                  ptrdiff_t count, ptrdiff_t ld, double *scratch)
{
    const ptrdiff_t size = size_for(columns_of(batch));
    number *const a = (number *)scratch, *const b = a + size;
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        load_summary(a, size, total + i, ld), load_summary(b, size, other + i, ld);
        if (fading) fade(b, columns_of(batch), v_load(fading + i));
        if (IS_POLYNOMIAL) move_anchor(a, columns_of(batch), joint_mean(a, b));
        add_summary(batch, a, columns_of(batch), b, b + size);
        store_summary(a, size, total + i, ld);
    }
}

/* The lanes whose members are to be fitted. The precise kernels take over the rough ones. */
INLINE unsigned claim(const lsq_batch *batch, ptrdiff_t first, ptrdiff_t spacing, ptrdiff_t stop)
{
    unsigned wanted = 0;
    for (int l = 0; l < LANES; l++) {
        const ptrdiff_t member = member_in(batch, first, spacing, l);
        if (member < 0 || member >= stop) continue;
        if (IS_PRECISE && batch->routes[member] != LSQ_ROUGH) continue;
        if (IS_PRECISE) batch->routes[member] = LSQ_PENDING;
        wanted |= 1u << l;
    }
    return wanted;
}

/* Fits the windows of a schedule, or without one those that `roll` describes. */
static int fit_windows(const lsq_batch *shared_batch, const lsq_lane_rows *old, const double *middle,
                       ptrdiff_t ld, const lsq_lane_rows *new_, const lsq_schedule *schedule,
                       ptrdiff_t first, ptrdiff_t spacing, ptrdiff_t n_members, double *scratch)
{
    lsq_batch copied = *shared_batch, *const batch = &copied;
    const ptrdiff_t size = size_for(columns_of(batch));
    const ptrdiff_t count = schedule ? schedule->count : new_->count;
    number *const windows = (number *)scratch, *const spare = windows + count * size;
    unsigned rough = 0;
    load_summary(spare, size, middle, ld);
    scan_back(shared_batch, old, spare, windows, count, schedule ? schedule->starts : NULL);
    load_summary(spare, size, NULL, 0);
    scan_forward(shared_batch, new_, spare, windows, count, schedule ? schedule->stops : NULL);
    for (ptrdiff_t i = 0; i < count; i++) {
        number *const window = windows + i * size;
        unsigned wanted;
        if (schedule)
            batch->members = schedule->members + i * LANES, batch->unfilled = schedule->unfilled[i];
        if (!(wanted = claim(batch, first + i, spacing, n_members))) continue;
        if (batch->fades) {
            fade(window, columns_of(batch), v_load(schedule->fading + i * LANES));
            for (int l = 0; l < LANES; l++)
                if (wanted >> l & 1)
                    write_lane((vec *)(window + FADED_ROWS), 1, l,
                               schedule->faded_rows + batch->members[l]);
        }
#define FINISH(c, constant)                                                                        \
    rough |= finish_window(batch, c, constant, window, first + i, spacing, wanted, (vec *)spare)
#define WITH_CONSTANT(c) FINISH(c, 1)
        if (IS_POLYNOMIAL || batch->has_constant) FOR_COLUMNS(WITH_CONSTANT)
        else FINISH(columns_of(batch), 0);
#undef WITH_CONSTANT
#undef FINISH
    }
    return rough != 0;
}

static void roll(const lsq_batch *batch, const lsq_lane_rows *old, const double *middle,
                 ptrdiff_t ld, const lsq_lane_rows *new_, ptrdiff_t first, ptrdiff_t spacing,
                 ptrdiff_t n_members, double *scratch)
{
    fit_windows(batch, old, middle, ld, new_, NULL, first, spacing, n_members, scratch);
}

static int follow(const lsq_batch *batch, const lsq_lane_rows *old, const double *middle,
                  const lsq_lane_rows *new_, const lsq_schedule *schedule, double *scratch)
{
    return fit_windows(batch, old, middle, LANES, new_, schedule, 0, 0, PTRDIFF_MAX, scratch);
}

#define WINDOW_KERNELS {summary_size, summarise, merge, roll, follow}
