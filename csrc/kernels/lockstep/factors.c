/* Cholesky and QR factors, and triangular and positive definite systems, one in each lane. */
#include "lanes.h"

INLINE vec sum_of_sizes(const vec *values, const int count)
{
    vec sum = v_zero();
    for (int i = 0; i < count; i++) sum = v_add(sum, v_abs(values[i]));
    return sum;
}

/* x = inv(T) @ x, where T[i][k] is t[i * down + k * across], and x[i][j] is x[i * step + j].
 * Negative steps from the last row make it a back substitution. */
INLINE void substitute(const vec *t, int down, int across, const vec *reciprocals, int direction,
                       vec *x, int step, const int n, const int width)
{
    for (int i = 0; i < n; i++) {
        int j = 0;
        for (; j + 4 <= width; j += 4) {
            vec sums[4];
            UNROLL for (int c = 0; c < 4; c++) sums[c] = x[i * step + j + c];
            for (int k = 0; k < i; k++) {
                UNROLL for (int c = 0; c < 4; c++)
                    sums[c] = v_fnma(t[i * down + k * across], x[k * step + j + c], sums[c]);
            }
            UNROLL for (int c = 0; c < 4; c++)
                x[i * step + j + c] = v_mul(sums[c], reciprocals[i * direction]);
        }
        for (; j < width; j++) {
            vec sum = x[i * step + j];
            for (int k = 0; k < i; k++) sum = v_fnma(t[i * down + k * across], x[k * step + j], sum);
            x[i * step + j] = v_mul(sum, reciprocals[i * direction]);
        }
    }
}

INLINE void solve_stored(const vec *t, int flags, const vec *reciprocals, vec *x, const int n,
                         const int width)
{
    const int down = flags & LSQ_TRANSPOSED ? 1 : n, across = flags & LSQ_TRANSPOSED ? n : 1;
    if (!(flags & LSQ_LOWER) == !(flags & LSQ_TRANSPOSED))
        substitute(t + n * n - 1, -down, -across, reciprocals + n - 1, -1, x + (n - 1) * width,
                   -width, n, width);
    else
        substitute(t, down, across, reciprocals, 1, x, width, n, width);
}

/* Overwrites `a` with its lower factor. NaN or infinity in the triangle reaches a pivot. */
INLINE mask factor_cholesky(vec *a, int flags, vec *reciprocals, const int n)
{
    mask safe = v_eq(v_zero(), v_zero());
    if (flags & LSQ_UPPER)
        for (int i = 1; i < n; i++)
            for (int j = 0; j < i; j++) a[i * n + j] = a[j * n + i];
    for (int j = 0; j < n; j++) {
        for (int i = j; i < n; i++) {
            vec sum = a[i * n + j];
            for (int k = 0; k < j; k++) sum = v_fnma(a[i * n + k], a[j * n + k], sum);
            a[i * n + j] = sum;
        }
        const vec pivot = a[j * n + j];
        safe = m_and(safe, m_and(v_lt(v_set(1 / LSQ_SAFE_MAGNITUDE), pivot), moderate(pivot)));
        a[j * n + j] = v_sqrt(pivot);
        reciprocals[j] = v_div(v_set(1), a[j * n + j]);
        for (int i = j + 1; i < n; i++) {
            a[i * n + j] = v_mul(a[i * n + j], reciprocals[j]);
            a[j * n + i] = v_zero();
        }
    }
    return safe;
}

INLINE mask cholesky_group(const Lockstep *job, ptrdiff_t first, vec *a, const int n)
{
    load_group(a, job, job->a, job->a_step, first, n * n);
    const mask safe = factor_cholesky(a, job->flags, a + n * n, n);
    store_members(job->result + first * n * n, n * n, a, n * n);
    return safe;
}

INLINE mask definite_group(const Lockstep *job, ptrdiff_t first, vec *a, const int n, const int k)
{
    vec *reciprocals = a + n * n, *probe = reciprocals + n, *x = probe + n, trace = v_zero();
    load_group(a, job, job->a, job->a_step, first, n * n);
    load_group(x, job, job->b, job->b_step, first, n * k);
    for (int i = 0; i < n; i++) trace = v_add(trace, a[i * n + i]), probe[i] = v_set(lsq_probe(i));
    const mask safe = factor_cholesky(a, job->flags, reciprocals, n);
    solve_stored(a, LSQ_LOWER, reciprocals, x, n, k);
    solve_stored(a, LSQ_LOWER, reciprocals, probe, n, 1);
    /* As in elimination, a push keeps a probe that misses the weak direction from hiding it. */
    for (int i = 0; i < n; i++)
        probe[i] = v_fma(v_select(v_lt(probe[i], v_zero()), v_set(-1), v_set(1)), reciprocals[i],
                         probe[i]);
    solve_stored(a, LSQ_LOWER | LSQ_TRANSPOSED, reciprocals, x, n, k);
    solve_stored(a, LSQ_LOWER | LSQ_TRANSPOSED, reciprocals, probe, n, 1);
    store_members(job->result + first * n * k, n * k, x, n * k);
    return m_and(safe, solution_is_safe(trace, sum_of_sizes(probe, n), sum_of_sizes(x, k)));
}

INLINE mask triangular_group(const Lockstep *job, ptrdiff_t first, vec *a, const int n, const int k)
{
    vec *reciprocals = a + n * n, *x = reciprocals + n, size = v_zero();
    load_group(a, job, job->a, job->a_step, first, n * n);
    load_group(x, job, job->b, job->b_step, first, n * k);
    for (int i = 0; i < n; i++) {
        const vec diagonal = job->flags & LSQ_UNIT ? v_set(1) : a[i * n + i];
        reciprocals[i] = v_div(v_set(1), diagonal);
        size = v_add(size, v_add(v_abs(diagonal), v_abs(reciprocals[i])));
    }
    solve_stored(a, job->flags, reciprocals, x, n, k);
    store_members(job->result + first * n * k, n * k, x, n * k);
    return moderate(v_add(size, sum_of_sizes(x, n * k)));
}

/* c = (I - tau v v') @ c for `count` columns, where v starts with a one that is not stored. */
INLINE void reflect_columns(const vec *v, int v_step, vec tau, vec *c, int c_step, int rows,
                            const int count)
{
    vec along[4];
    UNROLLED(j, 0, count, 4) along[j] = c[j];
    for (int i = 1; i < rows; i++) {
        UNROLLED(j, 0, count, 4) along[j] = v_fma(v[i * v_step], c[i * c_step + j], along[j]);
    }
    UNROLLED(j, 0, count, 4) along[j] = v_mul(along[j], tau), c[j] = v_sub(c[j], along[j]);
    for (int i = 1; i < rows; i++) {
        const vec entry = v[i * v_step];
        UNROLLED(j, 0, count, 4) c[i * c_step + j] = v_fnma(entry, along[j], c[i * c_step + j]);
    }
}

INLINE void reflect(const vec *v, int v_step, vec tau, vec *c, int c_step, int rows, int columns)
{
    int j = 0;
    for (; j + 4 <= columns; j += 4) reflect_columns(v, v_step, tau, c + j, c_step, rows, 4);
    if (columns & 2) reflect_columns(v, v_step, tau, c + j, c_step, rows, 2);
    if (columns & 1) reflect_columns(v, v_step, tau, c + columns - 1, c_step, rows, 1);
}

INLINE mask qr_group(const Lockstep *job, ptrdiff_t first, vec *a, const int m, const int n,
                     const int q_columns)
{
    const int steps = m - 1 < n ? m - 1 : n, r_rows = q_columns ? q_columns : m < n ? m : n;
    vec *taus = a + m * n, *q = taus + n;
    load_group(a, job, job->a, job->a_step, first, m * n);
    mask safe = v_lt(sum_of_sizes(a, m * n), v_set(1e140));
    for (int k = 0; k < steps; k++) {
        vec *v = a + k * n + k, squares = v_zero(), size = v_zero();
        for (int i = 1; i < m - k; i++)
            squares = v_fma(v[i * n], v[i * n], squares), size = v_max(size, v_abs(v[i * n]));
        const mask is_done = v_eq(size, v_zero());
        const mask is_negative = v_lt(v_div(v_set(1), v[0]), v_zero()); /* also for -0.0 */
        const vec norm = v_sqrt(v_fma(v[0], v[0], squares));
        const vec diagonal = v_select(is_negative, norm, v_sub(v_zero(), norm));
        const vec gap = v_sub(v[0], diagonal);
        const vec scale = v_select(is_done, v_zero(), v_div(v_set(1), gap));
        safe = m_and(safe, m_or(is_done, v_lt(v_set(1e-140), size)));
        taus[k] = v_select(is_done, v_zero(), v_div(v_abs(gap), norm));
        v[0] = v_select(is_done, v[0], diagonal);
        for (int i = 1; i < m - k; i++) v[i * n] = v_mul(v[i * n], scale);
        reflect(v, n, taus[k], v + 1, n, m - k, n - k - 1);
    }
    if (q_columns) {
        for (int i = 0; i < m; i++)
            for (int j = 0; j < q_columns; j++) q[i * q_columns + j] = v_set(i == j);
        for (int k = steps - 1; k >= 0; k--)
            reflect(a + k * n + k, n, taus[k], q + k * q_columns + k, q_columns, m - k,
                    q_columns - k);
        store_members(job->q + first * m * q_columns, m * q_columns, q, m * q_columns);
    }
    for (int i = 1; i < r_rows; i++)
        for (int j = 0; j < i && j < n; j++) a[i * n + j] = v_zero();
    store_members(job->result + first * r_rows * n, r_rows * n, a, r_rows * n);
    return safe;
}

/* Returns from the kernel, after giving `group` each LANES members in turn. */
#define RETURN_EACH(group, memory, ...)                                                            \
    do {                                                                                           \
        const Lockstep own = *job;                                                                 \
        ptrdiff_t listed = 0;                                                                      \
        for (ptrdiff_t first = 0; first < own.count; first += LANES)                               \
            listed = list_doubtful(&own, listed, first, group(&own, first, memory, __VA_ARGS__));  \
        return listed;                                                                             \
    } while (0)

/* Constant sizes let the compiler unroll the loops, and keep a local array in registers. */
#define IF_TINY(condition, group, ...)                                                             \
    if (condition) {                                                                               \
        vec local[(TINY + 1) * (2 * TINY + 2)];                                                    \
        RETURN_EACH(group, local, __VA_ARGS__);                                                    \
    }

static ptrdiff_t cholesky(const Lockstep *job)
{
    const int n = (int)job->n;
    IF_TINY(n == 2, cholesky_group, 2)
    IF_TINY(n == 3, cholesky_group, 3)
    IF_TINY(n == 4, cholesky_group, 4)
    RETURN_EACH(cholesky_group, (vec *)job->scratch, n);
}

static ptrdiff_t solve_definite(const Lockstep *job)
{
    const int n = (int)job->n, k = (int)job->n_rhs;
    IF_TINY(n == 2 && k == 1, definite_group, 2, 1)
    IF_TINY(n == 3 && k == 1, definite_group, 3, 1)
    IF_TINY(n == 4 && k == 1, definite_group, 4, 1)
    RETURN_EACH(definite_group, (vec *)job->scratch, n, k);
}

static ptrdiff_t solve_triangular(const Lockstep *job)
{
    RETURN_EACH(triangular_group, (vec *)job->scratch, (int)job->n, (int)job->n_rhs);
}

static ptrdiff_t qr(const Lockstep *job)
{
    const int m = (int)job->m, n = (int)job->n, q_columns = (int)job->n_rhs;
    IF_TINY(m == 2 && n == 2 && q_columns, qr_group, 2, 2, 2)
    IF_TINY(m == 3 && n == 3 && q_columns, qr_group, 3, 3, 3)
    IF_TINY(m == 4 && n == 4 && q_columns, qr_group, 4, 4, 4)
    RETURN_EACH(qr_group, (vec *)job->scratch, m, n, q_columns);
}

const LockstepKernels KERNEL_TABLE(lsq_lockstep_cholesky) = {LANES, cholesky};
const LockstepKernels KERNEL_TABLE(lsq_lockstep_definite) = {LANES, solve_definite};
const LockstepKernels KERNEL_TABLE(lsq_lockstep_triangular) = {LANES, solve_triangular};
const LockstepKernels KERNEL_TABLE(lsq_lockstep_qr) = {LANES, qr};
