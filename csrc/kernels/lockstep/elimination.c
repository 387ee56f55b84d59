/* Both routes eliminate on the rows of [a | b | probe], which need no multipliers kept. */
#include "lanes.h"

INLINE vec v_negate_if(mask m, vec a) { return v_select(m, v_sub(v_zero(), a), a); }
INLINE vec pushed(vec a) { return v_add(a, v_select(v_lt(a, v_zero()), v_set(-1), v_set(1))); }

typedef struct {
    vec product, least_product, least_pivot, largest_pivot;
} Pivots;

INLINE Pivots no_pivots(void) { return (Pivots){v_set(1), v_set(1), v_set(INFINITY), v_zero()}; }

INLINE void record_pivot(Pivots *pivots, vec pivot)
{
    pivots->product = v_mul(pivots->product, pivot);
    pivots->least_product = v_min(pivots->least_product, v_abs(pivots->product));
    pivots->least_pivot = v_min(pivots->least_pivot, v_abs(pivot));
    pivots->largest_pivot = v_max(pivots->largest_pivot, v_abs(pivot));
}

INLINE mask unless_grown(mask safe, vec a_size, Pivots pivots)
{
    return m_and(safe, v_le(pivots.largest_pivot, v_add(a_size, a_size)));
}

INLINE mask determinant_is_safe(vec a_size, Pivots pivots)
{
    const mask conditioned = v_lt(a_size, v_mul(pivots.least_pivot, v_set(LSQ_SAFE_CONDITION)));
    const mask normal = v_lt(v_set(1 / LSQ_SAFE_MAGNITUDE), pivots.least_product);
    return m_and(m_and(conditioned, normal), moderate(v_add(a_size, v_abs(pivots.product))));
}

/* ------------------------------------------------------------ in registers */

INLINE ptrdiff_t eliminate_tiny(const Lockstep *shared, const int n, const int n_rhs)
{
    const Lockstep job = *shared;
    const int width = n + n_rhs;
    ptrdiff_t listed = 0;
    for (ptrdiff_t first = 0; first < job.count; first += LANES) {
        vec flat[TINY * TINY], rows[TINY][2 * TINY], reciprocals[TINY], probe[TINY];
        vec a_size = v_zero(), probe_size = v_zero(), x_size = v_zero();
        Pivots pivots = no_pivots();

        load_members(flat, job.a + first * job.a_step, job.a_step, n * n);
        UNROLLED(i, 0, n, TINY) {
            vec size = v_abs(rows[i][0] = flat[i * n]);
            UNROLLED(j, 1, n, TINY)
                size = v_add(size, v_abs(rows[i][j] = flat[i * n + j]));
            a_size = v_add(a_size, size);
        }
        if (n_rhs && job.b) load_members(flat, job.b + first * job.b_step, job.b_step, n * n_rhs);
        UNROLLED(i, 0, n, TINY)
            UNROLLED(j, 0, n_rhs, TINY)
                rows[i][n + j] = job.b ? flat[i * n_rhs + j] : v_set(i == j);

        UNROLLED(k, 0, n, TINY) {
            UNROLLED(i, k + 1, n, TINY) {
                const mask larger = v_lt(v_abs(rows[k][k]), v_abs(rows[i][k]));
                UNROLLED(j, k, width, 2 * TINY) {
                    const vec upper = rows[k][j];
                    rows[k][j] = v_select(larger, rows[i][j], upper);
                    rows[i][j] = v_select(larger, upper, rows[i][j]);
                }
                pivots.product = v_negate_if(larger, pivots.product);
            }
            record_pivot(&pivots, rows[k][k]);
            reciprocals[k] = v_div(v_set(1), rows[k][k]);
            UNROLLED(i, k + 1, n, TINY) {
                const vec multiplier = v_mul(rows[i][k], reciprocals[k]);
                UNROLLED(j, k + 1, width, 2 * TINY)
                    rows[i][j] = v_fnma(multiplier, rows[k][j], rows[i][j]);
            }
        }
        if (!n_rhs) {
            v_store(job.result + first, pivots.product);
            listed = list_doubtful(&job, listed, first, determinant_is_safe(a_size, pivots));
            continue;
        }

        /* At this size inv(L) is small, so probing U is enough. */
        UNROLLED(up, 1, n + 1, TINY + 1) {
            const int i = n - up;
            vec bound = v_set(1);
            UNROLLED(k, i + 1, n, TINY)
                bound = v_fma(v_abs(rows[i][k]), probe[k], bound);
            probe[i] = v_mul(bound, v_abs(reciprocals[i]));
            probe_size = v_add(probe_size, probe[i]);
            UNROLLED(j, 0, n_rhs, TINY) {
                vec x = rows[i][n + j];
                UNROLLED(k, i + 1, n, TINY)
                    x = v_fnma(rows[i][k], flat[k * n_rhs + j], x);
                x = n_rhs == 1 ? v_div(x, rows[i][i]) : v_mul(x, reciprocals[i]);
                flat[i * n_rhs + j] = x;
                /* NaN or infinity anywhere in a column reaches its top row. */
                if (i == 0) x_size = v_add(x_size, v_abs(x));
            }
        }
        store_members(job.result + first * n * n_rhs, n * n_rhs, flat, n * n_rhs);
        listed = list_doubtful(&job, listed, first, solution_is_safe(a_size, probe_size, x_size));
    }
    return listed;
}

/* --------------------------------------------------------------- in memory */

/* rows[i][j] -= rows[i][k] * source[j], for `count` rows and the `columns` columns from `left`. */
INLINE void subtract_columns(vec *rows, int width, int count, int k, const vec *source, int left,
                             const int columns)
{
    vec held[4];
    UNROLLED(j, 0, columns, 4) held[j] = source[left + j];
    for (int i = 0; i < count; i++, rows += width) {
        const vec multiplier = rows[k];
        UNROLLED(j, 0, columns, 4)
            rows[left + j] = v_fnma(multiplier, held[j], rows[left + j]);
    }
}

INLINE void subtract_rows(vec *rows, int width, int count, int k, const vec *source, int left)
{
    for (; left + 4 <= width; left += 4) subtract_columns(rows, width, count, k, source, left, 4);
    switch (width - left) {
    case 3: subtract_columns(rows, width, count, k, source, left, 3); break;
    case 2: subtract_columns(rows, width, count, k, source, left, 2); break;
    case 1: subtract_columns(rows, width, count, k, source, left, 1); break;
    }
}

/* Brings each lane's pivot into row k, and returns the lanes in which it was elsewhere. */
INLINE mask raise_pivots(vec *rows, int width, int n, int k)
{
    vec *top = rows + k * width, *others[LANES];
    vec largest = v_abs(top[k]), row = v_set(k), chosen = row;
    mask movers[LANES];
    double numbers[LANES];
    for (int i = k + 1; i < n; i++) {
        const vec size = v_abs(rows[i * width + k]);
        row = v_add(row, v_set(1));
        chosen = v_select(v_lt(largest, size), row, chosen);
        largest = v_max(largest, size);
    }
    const mask moved = v_lt(v_set(k), chosen);
    if (!m_bits(moved)) return moved;

    /* Lanes that chose the same row write the same values to it. */
    v_store(numbers, chosen);
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        others[lane] = rows + (int)numbers[lane] * width;
        movers[lane] = v_eq(chosen, v_set(numbers[lane]));
    }
    for (int j = k; j < width; j++) {
        vec lower[LANES], raised = top[j];
        const vec upper = raised;
        UNROLL for (int lane = 0; lane < LANES; lane++) lower[lane] = others[lane][j];
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            others[lane][j] = v_select(movers[lane], upper, lower[lane]);
            raised = v_select(movers[lane], lower[lane], raised);
        }
        top[j] = raised;
    }
    return moved;
}

INLINE ptrdiff_t eliminate_any(const Lockstep *shared, const int n, const int n_rhs)
{
    const Lockstep job = *shared;
    const int width = n_rhs ? n + n_rhs + 1 : n;
    vec *const rows = (vec *)job.scratch;
    ptrdiff_t listed = 0;
    for (ptrdiff_t first = 0; first < job.count; first += LANES) {
        vec a_size = v_zero(), probe_size = v_zero(), x_size = v_zero();
        Pivots pivots = no_pivots();

        for (int i = 0; i < n; i++) {
            vec *row = rows + i * width, size = v_zero();
            UNROLL for (int lane = 0; lane < LANES; lane++) /* the next group */
                if (first + LANES < job.count)
                    prefetch(job.a + (first + LANES + lane) * job.a_step + i * n);
            load_members(row, job.a + first * job.a_step + i * n, job.a_step, n);
            for (int j = 0; j < n; j++) size = v_add(size, v_abs(row[j]));
            a_size = v_add(a_size, size);
            if (!n_rhs) continue;
            if (job.b) {
                load_members(row + n, job.b + first * job.b_step + i * n_rhs, job.b_step, n_rhs);
            } else {
                for (int j = 0; j < n; j++) row[n + j] = v_zero();
                row[n + i] = v_set(1);
            }
            row[width - 1] = v_set(lsq_probe(i));
        }

        for (int k = 0; k < n; k++) {
            vec *top = rows + k * width;
            pivots.product = v_negate_if(raise_pivots(rows, width, n, k), pivots.product);
            record_pivot(&pivots, top[k]);
            const vec reciprocal = top[k] = v_div(v_set(1), top[k]);
            for (int i = 1; i < n - k; i++)
                top[i * width + k] = v_mul(top[i * width + k], reciprocal);
            subtract_rows(top + width, width, n - k - 1, k, top, k + 1);
        }
        if (!n_rhs) {
            v_store(job.result + first, pivots.product);
            const mask safe = determinant_is_safe(a_size, pivots);
            listed = list_doubtful(&job, listed, first, unless_grown(safe, a_size, pivots));
            continue;
        }

        for (int i = n - 1; i >= 0; i--) {
            vec *row = rows + i * width;
            row[width - 1] = pushed(row[width - 1]);
            for (int j = n; j < width; j++) row[j] = v_mul(row[j], row[i]);
            probe_size = v_add(probe_size, v_abs(row[width - 1]));
            subtract_rows(rows, width, i, i, row, n);
            store_members(job.result + (first * n + i) * n_rhs, n * n_rhs, row + n, n_rhs);
        }
        for (int j = 0; j < n_rhs; j++) x_size = v_add(x_size, v_abs(rows[n + j]));
        const mask safe = solution_is_safe(a_size, probe_size, x_size);
        listed = list_doubtful(&job, listed, first, unless_grown(safe, a_size, pivots));
    }
    return listed;
}

static ptrdiff_t eliminate(const Lockstep *job)
{
#define TRY(route, size, sides)                                                                    \
    if (job->n == size && job->n_rhs == sides) return eliminate_##route(job, size, sides)
    TRY(tiny, 1, 0); TRY(tiny, 1, 1);
    TRY(tiny, 2, 0); TRY(tiny, 2, 1); TRY(tiny, 2, 2);
    TRY(tiny, 3, 0); TRY(tiny, 3, 1); TRY(tiny, 3, 2); TRY(tiny, 3, 3);
    TRY(tiny, 4, 0); TRY(tiny, 4, 1); TRY(tiny, 4, 2); TRY(tiny, 4, 3); TRY(tiny, 4, 4);
    /* Constant sizes let the compiler unroll the short loops. */
    TRY(any, 8, 1); TRY(any, 8, 8);
    return eliminate_any(job, (int)job->n, (int)job->n_rhs);
}

const LockstepKernels KERNEL_TABLE(lsq_lockstep) = {LANES, eliminate};
