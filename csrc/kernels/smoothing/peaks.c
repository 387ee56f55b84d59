#include "peaks.h"

#include "kernels/flexible/decay.h"

static void far_side(const double *residuals, ptrdiff_t n, double sign, double *sums)
{
    vec count = v_zero(), total = v_zero(), squares = v_zero();
    double found[4] = {0};
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec given = n - i < LANES ? v_load_n(residuals + i, n - i) : v_load(residuals + i);
        const vec size = v_max(v_mul(given, v_set(-sign)), v_zero());
        count = v_add(count, v_select(v_lt(v_zero(), size), v_set(1), v_zero()));
        total = v_add(total, size);
        squares = v_fma(size, size, squares);
    }
    v_add_sums4(found, count, total, squares, v_zero());
    for (int k = 0; k < 3; k++) sums[k] = found[k];
}

static void logistic(const double *residuals, ptrdiff_t n, double slope, double shift, double least,
                     double *weights)
{
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec given = n - i < LANES ? v_load_n(residuals + i, n - i) : v_load(residuals + i);
        const vec odds = v_fnma(given, v_set(slope), v_set(shift));
        const vec weight = v_max(v_logistic(odds, v_decay(v_minus_abs(odds))), v_set(least));
        if (n - i < LANES) v_store_n(weights + i, weight, n - i);
        else v_store(weights + i, weight);
    }
}

const lsq_peaks_kernels KERNEL_TABLE(lsq_peaks) = {far_side, logistic};
