/* The numbers of windows.h, in double-double. */
#include "finish.h"

#include "../linear/pairs.h"

typedef pair number;
enum { IS_PRECISE = 1 };

INLINE pair reduced(pair a)
{
    const vec sum = v_add(a.high, a.low);
    return make(sum, v_sub(a.low, v_sub(sum, a.high)));
}

INLINE number n_of(vec a) { return make(a, v_zero()); }
INLINE vec n_rounded(number a) { return a.high; }
INLINE number n_add(number a, number b) { return reduced(plus(a, b)); }
INLINE number n_sub(number a, number b) { return n_add(a, negated(b)); }
INLINE number n_mul(number a, number b) { return times(a, b); }
INLINE number n_fma(number a, number b, number c) { return n_add(times(a, b), c); }
INLINE number n_fnma(number a, number b, number c) { return n_sub(c, times(a, b)); }

INLINE number n_select(mask m, number a, number b)
{
    return make(v_select(m, a.high, b.high), v_select(m, a.low, b.low));
}

INLINE number n_inverse(number a, double least)
{
    const vec rough = v_div(v_set(1), v_max(a.high, v_set(least)));
    const pair one = times(a, n_of(rough));
    const vec error = v_sub(v_sub(v_set(1), one.high), one.low);
    return make(rough, only(v_lt(v_set(least), a.high), v_mul(rough, error)));
}
