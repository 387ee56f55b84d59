/* exp of arguments that are never positive, which needs no test for overflow. */
#ifndef LSQ_DECAY_H
#define LSQ_DECAY_H

#include "kernels/curves/elementary.h"

/* exp(a) for a <= 0. It levels off near 1e-130, so that its products are not subnormal. */
INLINE vec v_decay(vec a)
{
    a = v_max(a, v_set(-300));
    const vec k = doublings(a);
    return v_mul(exp_mantissa(a, v_zero(), k), v_power_of_two(k));
}

/* 1 / (1 + exp(-a)), given decay = exp(-|a|). */
INLINE vec v_logistic(vec a, vec decay)
{
    return v_div(v_select(v_lt(a, v_zero()), decay, v_set(1)), v_add(v_set(1), decay));
}

INLINE vec v_minus_abs(vec a) { return v_sub(v_zero(), v_abs(a)); }

#endif
