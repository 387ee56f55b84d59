/* The one definition of each loss. A cost is twice the loss, as a squared residual is. */
#ifndef LSQ_LOSSES_H
#define LSQ_LOSSES_H

#include "kernels/curves/elementary.h"

#include "robust.h"

/* At a standardised residual u: the cost, psi(u), psi(u) / u and psi'(u). */
typedef struct {
    vec cost, score, weight, curvature;
} Robust;

/* NaN, which marks an unusable row, gets no weight and no curvature. */
INLINE Robust robust_at(const int loss, vec u)
{
    const double k = loss == LSQ_HUBER ? LSQ_HUBER_CUTOFF : LSQ_TUKEY_CUTOFF;
    const vec one = v_set(1), clipped = v_max(v_min(u, v_set(k)), v_set(-k));
    const mask inside = v_le(v_abs(u), v_set(k));
    if (loss == LSQ_HUBER) {
        const vec weight = v_div(v_set(k), v_max(v_abs(u), v_set(k)));
        return (Robust){v_mul(clipped, v_sub(v_add(u, u), clipped)), clipped,
                        v_select(v_eq(u, u), weight, v_zero()), v_select(inside, one, v_zero())};
    }
    const vec t = v_mul(clipped, v_set(1 / k));
    const vec taper = v_select(inside, v_fnma(t, t, one), v_zero()), weight = v_mul(taper, taper);
    return (Robust){v_mul(v_fnma(weight, taper, one), v_set(k * k / 3)), v_mul(clipped, weight),
                    weight, v_mul(taper, v_fms(v_set(5), taper, v_set(4)))};
}

/* At a linear predictor eta: the deviance less what only y decides, the derivative of the
 * log-likelihood, its expected curvature, which is the working weight, and y less the mean. */
typedef struct {
    vec cost, score, weight, residual;
} Likelihood;

/* Levels off near 1e-130 and 1e130, so that products stay normal. */
INLINE vec bounded_exp(vec a)
{
    a = v_max(v_min(a, v_set(300)), v_set(-300));
    const vec k = doublings(a);
    return v_mul(exp_mantissa(a, v_zero(), k), v_power_of_two(k));
}

INLINE vec twice(vec a) { return v_add(a, a); }

INLINE Likelihood likelihood_at(const int family, vec eta, vec y)
{
    const vec one = v_set(1), zero = v_zero();
    if (family == LSQ_POISSON) {
        const vec mean = bounded_exp(eta);
        return (Likelihood){twice(v_fnma(y, eta, mean)), v_sub(y, mean), mean, v_sub(y, mean)};
    }
    if (family == LSQ_GAMMA) {
        const vec mean = v_exp(eta), ratio = v_div(y, mean);
        return (Likelihood){twice(v_add(ratio, eta)), v_sub(ratio, one), one, v_sub(y, mean)};
    }
    /* Binomial, in terms of the less likely outcome, whose probability keeps its digits. */
    const mask positive = v_lt(zero, eta);
    const vec decay = bounded_exp(v_sub(zero, v_abs(eta))), sum = v_add(one, decay);
    const vec likely = v_div(one, sum), unlikely = v_mul(decay, likely);
    const vec share = v_select(positive, v_sub(one, y), y), excess = v_sub(share, unlikely);
    vec tail; /* log(1 + decay), with what rounding the sum lost put back */
    const vec lost = v_sub(decay, v_sub(sum, one));
    const vec logarithm = v_fma(lost, likely, log_with_tail(sum, &tail));
    const vec score = v_select(positive, v_sub(zero, excess), excess);
    return (Likelihood){twice(v_fma(share, v_abs(eta), logarithm)), score, v_mul(likely, unlikely),
                        score};
}

/* log(a), or 0 at 0, where it is always multiplied by 0. */
INLINE vec safe_log(vec a) { return v_log(v_select(v_eq(a, v_zero()), v_set(1), a)); }

/* A row's deviance, without the cancellation of a difference of costs. */
INLINE vec deviance_at(const int family, Likelihood at, vec eta, vec y)
{
    const vec rest = v_sub(v_set(1), y);
    if (family == LSQ_POISSON) return twice(v_fms(y, safe_log(v_div(y, at.weight)), at.score));
    if (family == LSQ_GAMMA) return twice(v_sub(at.score, v_sub(safe_log(y), eta)));
    if (m_all(v_eq(v_mul(y, rest), v_zero()))) return at.cost;
    return v_add(at.cost, twice(v_fma(y, safe_log(y), v_mul(rest, safe_log(rest)))));
}

#endif
