#include "likelihood.h"

#include "decay.h"

enum { ROWS = LSQ_LIKELIHOOD_ROWS };

INLINE vec load_up_to(const double *p, ptrdiff_t n)
{
    return n >= LANES ? v_load(p) : v_load_n(p, n);
}

static void find_log_odds(const lsq_log_odds *model, const double *x, int n_rows, double *odds)
{
    const ptrdiff_t p = model->n_features;
    for (int i = 0; i < ROWS; i++) odds[i] = model->coef[0];
    for (int i = 0; i < n_rows; i += 4) {
        const double *rows[4];
        vec sums[4];
        UNROLL for (int k = 0; k < 4; k++)
            rows[k] = x + (i + k < n_rows ? i + k : i) * p, sums[k] = v_zero();
        for (ptrdiff_t j = 0; j < p; j += LANES) {
            const vec centre = load_up_to(model->centre + j, p - j);
            const vec coef = load_up_to(model->coef + 1 + j, p - j);
            UNROLL for (int k = 0; k < 4; k++)
                sums[k] = v_fma(v_sub(load_up_to(rows[k] + j, p - j), centre), coef, sums[k]);
        }
        v_add_sums4(odds + i, sums[0], sums[1], sums[2], sums[3]);
    }
}

static void add_rows(const lsq_log_odds *model, const double *x, const double *factors, int n_rows,
                     double *sums)
{
    const ptrdiff_t p = model->n_features;
    double slopes[ROWS] = {0};
    memcpy(slopes, factors, (size_t)n_rows * sizeof(double));
    for (ptrdiff_t j = 0; j < p; j += LANES) {
        const vec centre = load_up_to(model->centre + j, p - j);
        vec parts[4] = {load_up_to(sums + j, p - j), v_zero(), v_zero(), v_zero()};
        for (int i = 0; i < n_rows; i += 4)
            UNROLL for (int k = 0; k < 4; k++) {
                const vec row = load_up_to(x + (i + k < n_rows ? i + k : i) * p + j, p - j);
                parts[k] = v_fma(v_sub(row, centre), v_set(slopes[i + k]), parts[k]);
            }
        const vec total = v_add(v_add(parts[0], parts[1]), v_add(parts[2], parts[3]));
        if (p - j >= LANES)
            v_store(sums + j, total);
        else
            v_store_n(sums + j, total, p - j);
    }
}

static void probabilities(const double *odds, ptrdiff_t n, double *pairs)
{
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec a = load_up_to(odds + i, n - i), decay = v_exp(v_minus_abs(a));
        double first[LANES], second[LANES];
        v_store(first, v_logistic(v_sub(v_zero(), a), decay));
        v_store(second, v_logistic(a, decay));
        for (int k = 0; k < LANES && i + k < n; k++)
            pairs[2 * (i + k)] = first[k], pairs[2 * (i + k) + 1] = second[k];
    }
}

const lsq_likelihood_kernels KERNEL_TABLE(lsq_likelihood) = {
    add_rows, find_log_odds, probabilities,
};
