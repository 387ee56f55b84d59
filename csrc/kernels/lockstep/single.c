/* The contract of lockstep.h for one small matrix, which would leave all lanes but one idle.
 * Its time is one chain of dependent steps, so these keep that chain short and free of branches. */
#include "lockstep.h"

#include "simd.h"

enum { MOST = LSQ_SINGLE_SIZE, VECTORS = MOST / LANES };

/* Of [a | b | probe]. One right-hand side is `side`, and more are `sides`. */
typedef struct {
    union { vec vectors[VECTORS]; double values[MOST]; } a, sides;
    double side, probe;
} Row;

INLINE double fnma(double a, double b, double c) { return HAS_FMA ? fma(-a, b, c) : c - a * b; }

INLINE void load_padded(vec *to, const double *from, ptrdiff_t count)
{
    UNROLL for (int v = 0; v < VECTORS; v++) {
        const ptrdiff_t left = count - v * LANES;
        to[v] = left >= LANES ? v_load(from + v * LANES)
                : left > 0    ? v_load_n(from + v * LANES, left)
                              : v_zero();
    }
}

/* Magnitudes order as their bits do. The last three bits make way for the row, so that a maximum
 * finds it; that can only swap pivots within eight roundings of each other. */
INLINE int choose_pivot(const Row *rows, const int k, const int n)
{
    uint64_t keys[MOST] = {0};
    UNROLLED(i, k, n, MOST) {
        memcpy(&keys[i - k], &rows[i].a.values[k], sizeof(double));
        keys[i - k] = (keys[i - k] << 1 & ~(uint64_t)7) | (uint64_t)(7 - i);
    }
    UNROLL for (int half = 4; half; half /= 2)
        UNROLLED(i, 0, half, 4)
            if (i + half < n - k) keys[i] = keys[i] > keys[i + half] ? keys[i] : keys[i + half];
    return 7 - (int)(keys[0] & 7);
}

INLINE ptrdiff_t solve(const Lockstep *job, const int n, const int has_many)
{
    static const double ONE_HOT[2 * MOST] = {[MOST] = 1};
    const ptrdiff_t n_rhs = job->n_rhs;
    const int used = (n + LANES - 1) / LANES;
    Row rows[MOST], upper[MOST];
    double reciprocals[MOST], largest_pivot = 0, size = 0, probe_size = 0;
    vec a_size = v_zero();
    UNROLLED(i, 0, n, MOST) {
        load_padded(rows[i].a.vectors, job->a + i * n, n);
        UNROLLED(v, 0, used, VECTORS) a_size = v_add(a_size, v_abs(rows[i].a.vectors[v]));
        if (has_many && job->b) load_padded(rows[i].sides.vectors, job->b + i * n_rhs, n_rhs);
        if (has_many && !job->b) load_padded(rows[i].sides.vectors, ONE_HOT + MOST - i, MOST);
        if (!has_many) rows[i].side = job->b[i];
        rows[i].probe = lsq_probe(i);
    }
    UNROLLED(k, 0, n, MOST) {
        const int chosen = choose_pivot(rows, k, n);
        const double pivot = rows[chosen].a.values[k];
        const vec reciprocal = v_set(reciprocals[k] = 1 / pivot);
        Row *top = &upper[k];
        UNROLLED(v, k / LANES, used, VECTORS) top->a.vectors[v] = rows[chosen].a.vectors[v];
        if (has_many) top->sides = rows[chosen].sides;
        else top->side = rows[chosen].side;
        top->probe = rows[chosen].probe;
        largest_pivot = fabs(pivot) > largest_pivot ? fabs(pivot) : largest_pivot;
        UNROLLED(i, k + 1, n, MOST) {
            const Row *from = &rows[i - ((i - k) & -(i == chosen))];
            const vec multiplier = v_mul(v_set(from->a.values[k]), reciprocal);
            UNROLLED(v, (k + 1) / LANES, used, VECTORS)
                rows[i].a.vectors[v] = v_fnma(multiplier, top->a.vectors[v], from->a.vectors[v]);
            UNROLLED(v, 0, has_many ? VECTORS : 0, VECTORS)
                rows[i].sides.vectors[v] =
                    v_fnma(multiplier, top->sides.vectors[v], from->sides.vectors[v]);
            if (!has_many) rows[i].side = fnma(v_first(multiplier), top->side, from->side);
            rows[i].probe = fnma(v_first(multiplier), top->probe, from->probe);
        }
    }
    UNROLLED(up, 1, n + 1, MOST + 1) {
        const int i = n - up;
        Row *x = &upper[i];
        x->probe = (x->probe + copysign(1, x->probe)) * reciprocals[i];
        probe_size += fabs(x->probe);
        if (!has_many) job->result[i] = x->side *= reciprocals[i];
        UNROLLED(v, 0, has_many ? VECTORS : 0, VECTORS)
            x->sides.vectors[v] = v_mul(x->sides.vectors[v], v_set(reciprocals[i]));
        UNROLLED(above, 0, i, MOST) {
            Row *row = &upper[above];
            const double entry = row->a.values[i];
            row->probe = fnma(entry, x->probe, row->probe);
            if (!has_many) row->side = fnma(entry, x->side, row->side);
            UNROLLED(v, 0, has_many ? VECTORS : 0, VECTORS)
                row->sides.vectors[v] =
                    v_fnma(v_set(entry), x->sides.vectors[v], row->sides.vectors[v]);
        }
    }
    UNROLLED(i, 0, has_many ? n : 0, MOST)
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const ptrdiff_t left = n_rhs - v * LANES;
            double *to = job->result + i * n_rhs + v * LANES;
            /* A whole vector may run on into the next rows, which are written later. */
            if (left > 0 && left + (n - 1 - i) * n_rhs >= LANES) v_store(to, upper[i].sides.vectors[v]);
            else if (left > 0) v_store_n(to, upper[i].sides.vectors[v], left);
            if (i == 0) size += v_sum(v_abs(upper[0].sides.vectors[v]));
        }
    const double total = v_sum(a_size);
    size += total + probe_size + (has_many ? 0 : fabs(upper[0].side));
    job->doubtful[0] = 0;
    return !(total * probe_size < LSQ_SAFE_CONDITION && size < LSQ_SAFE_MAGNITUDE &&
             largest_pivot <= 2 * total);
}

/* As L D L', which keeps the square roots out of the chain. The result is the Cholesky factor, or
 * the solution for one right-hand side. */
INLINE ptrdiff_t factor(const Lockstep *job, const int n, const int has_side)
{
    const ptrdiff_t down = job->flags & LSQ_LOWER ? n : 1, across = job->flags & LSQ_LOWER ? 1 : n;
    double a[MOST][MOST], l[MOST][MOST], x[MOST], probe[MOST], *result = job->result;
    double trace = 0, size = 0, probe_size = 0;
    int safe = 1;
    UNROLLED(i, 0, n, MOST) {
        UNROLLED(j, 0, i + 1, MOST) a[i][j] = job->a[i * down + j * across];
        x[i] = has_side ? job->b[i] : 0, probe[i] = lsq_probe(i), trace += a[i][i];
    }
    if (!has_side) memset(result, 0, (size_t)(n * n) * sizeof(double));
    UNROLLED(k, 0, n, MOST) {
        const double pivot = a[k][k], root = has_side ? 0 : sqrt(pivot), reciprocal = 1 / pivot;
        safe &= (pivot > 1e-140) & (pivot < 1e140);
        if (!has_side) result[k * n + k] = root;
        UNROLLED(i, k + 1, n, MOST) {
            /* True quotients make equal rows cancel exactly, where that is cheap. */
            l[i][k] = i == k + 1 ? a[i][k] / pivot : a[i][k] * reciprocal;
            if (!has_side) result[i * n + k] = l[i][k] * root;
            UNROLLED(j, k + 1, i + 1, MOST) a[i][j] = fnma(l[i][k], a[j][k], a[i][j]);
            x[i] = fnma(l[i][k], x[k], x[i]), probe[i] = fnma(l[i][k], probe[k], probe[i]);
        }
        x[k] *= reciprocal, probe[k] = (probe[k] + copysign(1, probe[k])) * reciprocal;
    }
    job->doubtful[0] = 0;
    if (!has_side) return !safe;
    UNROLLED(up, 1, n + 1, MOST + 1) {
        const int i = n - up;
        result[i] = x[i], size += fabs(x[i]), probe_size += fabs(probe[i]);
        UNROLLED(above, 0, i, MOST) {
            x[above] = fnma(l[i][above], x[i], x[above]);
            probe[above] = fnma(l[i][above], probe[i], probe[above]);
        }
    }
    return !(safe && trace * probe_size < LSQ_SAFE_CONDITION && size < LSQ_SAFE_MAGNITUDE);
}

#define FOR_EACH_SIZE(step) step(2) step(3) step(4) step(5) step(6) step(7) step(8)

static ptrdiff_t solve_one(const Lockstep *job)
{
#define SOLVE(size) case size: return job->n_rhs == 1 ? solve(job, size, 0) : solve(job, size, 1);
    switch (job->n) { FOR_EACH_SIZE(SOLVE) }
    return 0;
}

static ptrdiff_t factor_one(const Lockstep *job)
{
#define FACTOR(size) \
    case size: return job->n_rhs == 1 ? factor(job, size, 1) : factor(job, size, 0);
    switch (job->n) { FOR_EACH_SIZE(FACTOR) }
    return 0;
}

const LockstepKernels KERNEL_TABLE(lsq_single) = {1, solve_one};
const LockstepKernels KERNEL_TABLE(lsq_single_cholesky) = {1, factor_one};
