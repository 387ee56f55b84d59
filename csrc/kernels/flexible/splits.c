#include "splits.h"

#include "simd.h"

enum { ROWS_AHEAD = 16 };

INLINE void accumulate_rows(const lsq_binned_rows *data, const uint32_t *rows, ptrdiff_t n_rows,
                            const int *features, int n_features, double *histograms,
                            double *totals, const int consecutive)
{
    const lsq_binned_rows d = *data;
    const int first = features[0], last = features[n_features - 1];
    const ptrdiff_t whole = n_features / 4 * 4;
    double sums[2] = {0, 0}, magnitude = 0;
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        const ptrdiff_t row = rows[i], ahead = rows[i + ROWS_AHEAD < n_rows ? i + ROWS_AHEAD : i];
        const uint8_t *bins = d.bins + row * d.stride + (consecutive ? first : 0);
        const double weight = d.weight ? d.weight[row] : 1;
        const double sum = weight * (d.target[row] - d.centre);
        double *histogram = histograms;
        const duo pair = duo_of(sum, weight);
        ptrdiff_t f = 0;
        prefetch(d.bins + ahead * d.stride + first);
        prefetch(d.bins + ahead * d.stride + last);
        prefetch(d.target + ahead);
        if (d.weight) prefetch(d.weight + ahead);
        duo_add_to(sums, pair);
        magnitude += fabs(sum);
        for (; f < whole; f += 4, histogram += 4 * LSQ_HISTOGRAM) {
            size_t bin[4];
            UNROLL for (int k = 0; k < 4; k++) bin[k] = bins[consecutive ? f + k : features[f + k]];
            UNROLL for (int k = 0; k < 4; k++)
                duo_add_to(histogram + k * LSQ_HISTOGRAM + 2 * bin[k], pair);
        }
        for (; f < n_features; f++, histogram += LSQ_HISTOGRAM)
            duo_add_to(histogram + 2 * (size_t)bins[consecutive ? f : features[f]], pair);
    }
    totals[0] = sums[0], totals[1] = sums[1], totals[2] = magnitude;
}

static void accumulate(const lsq_binned_rows *data, const uint32_t *rows, ptrdiff_t n_rows,
                       const int *features, int n_features, double *histograms, double *totals)
{
    int consecutive = 1;
    for (int f = 1; f < n_features; f++) consecutive &= features[f] == features[0] + f;
    if (consecutive)
        accumulate_rows(data, rows, n_rows, features, n_features, histograms, totals, 1);
    else
        accumulate_rows(data, rows, n_rows, features, n_features, histograms, totals, 0);
}

/* What lies left of a cut, and the best cut so far, in each lane. */
typedef struct { vec sum, weight, count; } Side;
typedef struct { vec bar, position; } Leader;

/* Added to the position of a cut that sends missing values left. */
enum { MISSING_LEFT = 1024 };

INLINE vec shrunk_square(vec sum, double l1)
{
    const vec shrunk = v_max(v_sub(v_abs(sum), v_set(l1)), v_zero());
    return v_mul(shrunk, shrunk);
}

/* `plain` promises that there are no penalties and no min_count. */
INLINE void consider(Leader *leader, const lsq_criterion *c, Side left, vec position,
                     const int plain)
{
    const vec right_weight = v_sub(v_set(c->weight), left.weight);
    const vec excess = v_fnma(v_set(c->mean), left.weight, left.sum);
    mask better = v_le(v_set(c->min_weight), v_min(left.weight, right_weight));
    vec score;
    if (plain) {
        score = v_div(v_mul(v_mul(excess, excess), v_set(c->weight * LSQ_TIE)),
                      v_mul(left.weight, right_weight));
    } else {
        const vec a = v_add(left.weight, v_set(c->l2)), b = v_add(right_weight, v_set(c->l2));
        const vec right_excess = v_sub(v_set(c->sum - c->mean * c->weight), excess);
        const vec fewer = v_min(left.count, v_sub(v_set(c->count), left.count));
        score = v_mul(shrunk_square(right_excess, c->l1), a);
        score = v_fma(shrunk_square(excess, c->l1), b, score);
        score = v_div(v_mul(score, v_set(LSQ_TIE)), v_mul(a, b));
        better = m_and(better, v_le(v_set(c->min_count), fewer));
    }
    better = m_and(better, v_lt(leader->bar, v_mul(score, v_set(1 / LSQ_TIE))));
    leader->bar = v_select(better, score, leader->bar);
    leader->position = v_select(better, position, leader->position);
}

INLINE int is_plain(const lsq_criterion *c)
{
    return c->l1 == 0 && c->l2 == 0 && c->min_count <= 1;
}

INLINE void report(Leader leader, vec occupied, int n_features, lsq_cut *cuts)
{
    double scores[LANES], positions[LANES], counts[LANES];
    v_store(scores, v_mul(leader.bar, v_set(1 / LSQ_TIE)));
    v_store(positions, leader.position);
    v_store(counts, occupied);
    for (int k = 0; k < LANES && k < n_features; k++) {
        const unsigned position = (unsigned)(int)positions[k];
        cuts[k].score = scores[k];
        cuts[k].position = (int)(position % MISSING_LEFT);
        cuts[k].missing_left = position >= MISSING_LEFT;
        cuts[k].occupied = (int)counts[k];
    }
}

/* Bins are read STEP at a time, which fills whole vectors. */
enum { STEP = (LANES + 1) / 2 };

/* pairs[2 * i] and pairs[2 * i + 1] become bin + i of the LANES histograms. */
INLINE void load_bins(const double *const *histograms, int bin, vec *pairs)
{
    UNROLL for (int k = 0; k < LANES; k++) pairs[k] = v_load(histograms[k] + 2 * bin);
    v_transpose(pairs);
    if (LANES == 1) pairs[1] = v_load(histograms[0] + 2 * bin + 1);
}

/* Moves the bins of values to the left one by one, and returns how many hold rows. The last step
 * may take in the missing bin too, which leaves no weight on the right and so is never chosen. */
INLINE vec sweep(Leader *leader, const double *const *histograms, const double *const *counts,
                 int n_bins, const lsq_criterion *c, Side left, int first_position, const int plain)
{
    vec occupied = v_zero(), position = v_set(first_position);
    for (int bin = 0; bin < n_bins; bin += STEP) {
        vec pairs[2 * STEP], tallies[2 * STEP];
        load_bins(histograms, bin, pairs);
        if (!plain) load_bins(counts, bin, tallies);
        UNROLL for (int i = 0; i < STEP; i++) {
            left.sum = v_add(left.sum, pairs[2 * i]);
            left.weight = v_add(left.weight, pairs[2 * i + 1]);
            if (!plain) left.count = v_add(left.count, tallies[2 * i + 1]);
            occupied = v_add(occupied, v_min(pairs[2 * i + 1], v_set(0x1p-100)));
            consider(leader, c, left, position, plain);
            position = v_add(position, v_set(1));
        }
    }
    return v_mul(occupied, v_set(0x1p100));
}

static void scan(const double *const *histograms, const double *const *counts, int n_features,
                 int n_bins, const lsq_criterion *criterion, lsq_cut *cuts)
{
    lsq_criterion c = *criterion;
    if (!counts) counts = histograms, c.min_count = -INFINITY;
    for (int f = 0; f < n_features; f += LANES) {
        const double *lanes[LANES], *count_lanes[LANES];
        const Side nothing = {v_zero(), v_zero(), v_zero()};
        Leader leader = {v_set(-1), v_zero()};
        vec occupied, last[2 * STEP], last_counts[2 * STEP];
        for (int k = 0; k < LANES; k++) {
            const int feature = f + k < n_features ? f + k : f;
            lanes[k] = histograms[feature], count_lanes[k] = counts[feature];
        }
        if (is_plain(&c))
            occupied = sweep(&leader, lanes, count_lanes, n_bins, &c, nothing, 0, 1);
        else
            occupied = sweep(&leader, lanes, count_lanes, n_bins, &c, nothing, 0, 0);
        load_bins(lanes, LSQ_BINS - STEP, last);
        if (m_bits(v_lt(v_zero(), last[2 * STEP - 1]))) {
            load_bins(count_lanes, LSQ_BINS - STEP, last_counts);
            const int end = 2 * STEP - 1;
            const Side missing = {last[end - 1], last[end], last_counts[end]};
            sweep(&leader, lanes, count_lanes, n_bins, &c, missing, MISSING_LEFT, 0);
        }
        report(leader, occupied, n_features - f, cuts + f);
    }
}

/* Tries each row's value as the threshold, CANDIDATES at a time. Summing one side afresh for
 * each is quadratic, but has no branch and beats sorting for a few dozen rows. */
enum { CANDIDATES = 4 };

INLINE void try_rows(Leader *leader, const double *x, ptrdiff_t stride, const double *pairs,
                     int n_rows, const lsq_criterion *c, const int missing_left, const int plain)
{
    const vec one = v_set(1), zero = v_zero();
    for (int i = 0; i < n_rows; i += CANDIDATES) {
        vec thresholds[CANDIDATES];
        Side left[CANDIDATES];
        UNROLL for (int k = 0; k < CANDIDATES; k++) {
            thresholds[k] = v_load(x + (i + k < n_rows ? i + k : i) * stride);
            left[k].sum = left[k].weight = left[k].count = zero;
        }
        for (int j = 0; j < n_rows; j++) {
            const vec value = v_load(x + j * stride);
            const vec sum = v_set(pairs[2 * j]), weight = v_set(pairs[2 * j + 1]);
            UNROLL for (int k = 0; k < CANDIDATES; k++) {
                const vec is_left = missing_left ? v_select(v_lt(thresholds[k], value), zero, one)
                                                 : v_select(v_le(value, thresholds[k]), one, zero);
                left[k].sum = v_fma(is_left, sum, left[k].sum);
                left[k].weight = v_fma(is_left, weight, left[k].weight);
                if (!plain) left[k].count = v_add(left[k].count, is_left);
            }
        }
        UNROLL for (int k = 0; k < CANDIDATES; k++)
            if (i + k < n_rows)
                consider(leader, c, left[k], v_set(i + k + missing_left * MISSING_LEFT), plain);
    }
}

static void compare(const double *x, ptrdiff_t stride, const double *pairs, int n_rows,
                    int n_features, int has_missing, const lsq_criterion *criterion, lsq_cut *cuts)
{
    const lsq_criterion c = *criterion;
    for (int f = 0; f < n_features; f += LANES) {
        Leader leader = {v_set(-1), v_zero()};
        if (is_plain(&c))
            try_rows(&leader, x + f, stride, pairs, n_rows, &c, 0, 1);
        else
            try_rows(&leader, x + f, stride, pairs, n_rows, &c, 0, 0);
        if (has_missing) try_rows(&leader, x + f, stride, pairs, n_rows, &c, 1, 0);
        report(leader, v_zero(), n_features - f, cuts + f);
    }
}

const lsq_split_kernels KERNEL_TABLE(lsq_splits) = {accumulate, scan, compare};
