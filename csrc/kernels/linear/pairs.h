/* Double-double arithmetic on vectors. Include simd.h first. */
#ifndef LSQ_PAIRS_H
#define LSQ_PAIRS_H

typedef struct {
    vec high, low;
} pair;

INLINE pair make(vec high, vec low)
{
    pair a;
    a.high = high, a.low = low;
    return a;
}

INLINE pair negated(pair a) { return make(v_sub(v_zero(), a.high), v_sub(v_zero(), a.low)); }

/* a + b, exactly (Knuth). */
INLINE pair exact_sum(vec a, vec b)
{
    const vec sum = v_add(a, b), part = v_sub(sum, a);
    return make(sum, v_add(v_sub(a, v_sub(sum, part)), v_sub(b, part)));
}

#if !HAS_FMA
/* Two halves of 26 bits, whose products are exact (Dekker). */
INLINE pair halves(vec a)
{
    const vec spread = v_mul(a, v_set(0x1p27 + 1)), high = v_sub(spread, v_sub(spread, a));
    return make(high, v_sub(a, high));
}
#endif

INLINE pair exact_product(vec a, vec b)
{
    const vec product = v_mul(a, b);
#if HAS_FMA
    return make(product, v_fms(a, b, product));
#else
    const pair x = halves(a), y = halves(b);
    const vec error = v_fma(x.low, y.high, v_fma(x.high, y.low, v_fms(x.high, y.high, product)));
    return make(product, v_fma(x.low, y.low, error));
#endif
}

/* times and plus leave the low part unreduced. */
INLINE pair times(pair a, pair b)
{
    const pair product = exact_product(a.high, b.high);
    return make(product.high, v_fma(a.low, b.high, v_fma(a.high, b.low, product.low)));
}

INLINE pair plus(pair a, pair b)
{
    const pair sum = exact_sum(a.high, b.high);
    return make(sum.high, v_add(a.low, v_add(sum.low, b.low)));
}

#endif
