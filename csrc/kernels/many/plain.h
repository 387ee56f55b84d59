/* The numbers of windows.h, in plain doubles. */
#include "finish.h"

typedef vec number;
enum { IS_PRECISE = 0 };

INLINE number n_of(vec a) { return a; }
INLINE vec n_rounded(number a) { return a; }
INLINE number n_select(mask m, number a, number b) { return v_select(m, a, b); }
INLINE number n_add(number a, number b) { return v_add(a, b); }
INLINE number n_sub(number a, number b) { return v_sub(a, b); }
INLINE number n_mul(number a, number b) { return v_mul(a, b); }
INLINE number n_fma(number a, number b, number c) { return v_fma(a, b, c); }
INLINE number n_fnma(number a, number b, number c) { return v_fnma(a, b, c); }
INLINE number n_inverse(number a, double least) { return v_div(v_set(1), v_max(a, v_set(least))); }
