#include "feet.h"

#include "simd.h"

enum { LAST_ROUND = 80 };

/* A row's stage is 0 while it searches. It settles at a smooth minimum, or sticks at a kink. */
#define SETTLED 1.0
#define STUCK 2.0

/* Newton's step, whose curvature comes from the change in the slopes over the last one. A trial
 * that raises the cost is taken back, and shortened. */
INLINE int advance_as(const lsq_feet *p, const ptrdiff_t k, const int is_first,
                      const double *values, int round)
{
    const ptrdiff_t ld = p->ld;
    double *const places = p->state, *const steps = places + k * ld, *const slopes = steps + k * ld;
    double *const costs = slopes + k * ld, *const stages = costs + ld;
    const vec zero = v_zero(), one = v_set(1), tiny = v_set(1e-290), infinity = v_set(INFINITY);
    const vec least_bend = v_set(0.2), blur = v_set(8 * p->precision);
    unsigned moved = 0;
    for (ptrdiff_t i = 0; i < p->rows; i += LANES) {
        const vec stage = is_first ? zero : v_load(stages + i);
        if (!is_first && !m_bits(v_eq(stage, zero))) continue;
        const vec y = v_load(p->y + i), precision = v_load(p->precisions + i);
        const vec r = v_mul(v_sub(y, v_load(values + i)), precision);
        vec aa = zero, at = zero, tt = zero, ss = zero, bent = zero, reach = zero, grain = zero;
        for (ptrdiff_t at_j = i; at_j < k * ld; at_j += ld) {
            const vec a = v_load(p->slopes + at_j), sigma = v_load(p->sigma_x + at_j);
            aa = v_fma(a, a, aa), reach = v_add(reach, sigma);
            if (is_first) continue;
            const vec s = v_load(steps + at_j), t = v_add(v_load(places + at_j), s);
            at = v_fma(a, t, at), tt = v_fma(t, t, tt), ss = v_fma(s, s, ss);
            bent = v_fma(v_sub(a, v_load(slopes + at_j)), s, bent);
            grain = v_add(grain, v_div(v_abs(v_mul(a, v_load(p->x + at_j))), v_add(sigma, tiny)));
        }
        /* The rounding error of r, from that of y and of the foot. */
        const vec noise = v_mul(blur, v_fma(v_abs(y), precision, grain));
        const vec cost = v_fma(r, r, tt), best = is_first ? infinity : v_load(costs + i);
        const vec slack = v_fma(noise, v_fma(v_abs(r), v_set(2), noise), v_mul(blur, cost));
        const mask is_better = m_and(v_lt(v_add(cost, aa), infinity), v_le(cost, v_add(best, slack)));
        const vec width = v_add(one, aa), inverse = v_div(one, width), gap = v_add(r, at);

        /* The step is along * a - back * t. */
        vec along = v_mul(gap, inverse), back = one;
        if (!is_first) {
            const vec change = v_div(v_mul(along, bent), v_add(ss, tiny));
            const vec bend = v_select(v_lt(best, infinity), v_sub(one, change), one);
            const vec across = v_max(bend, least_bend);
            const vec ahead = v_max(v_add(bend, aa), v_mul(least_bend, width));
            const vec shadow = v_div(at, v_add(aa, tiny)), both = v_div(one, v_mul(across, ahead));
            along = v_mul(v_fma(v_sub(r, shadow), across, v_mul(shadow, ahead)), both);
            back = v_mul(ahead, both);
        }
        /* Where the model has no slope at x itself, it may have one just to either side. */
        const mask is_lost = v_eq(v_select(is_better, zero, best), infinity);
        const vec shrink = v_select(is_lost, v_set(-0.3), v_set(0.3));
        vec length = zero;
        for (ptrdiff_t at_j = i; at_j < k * ld; at_j += ld) {
            const vec a = v_load(p->slopes + at_j), t = is_first ? zero : v_load(places + at_j);
            const vec s = is_first ? v_set(1e-4) : v_load(steps + at_j);
            const vec trial = is_first ? zero : v_add(t, s);
            const vec step = v_select(is_better, v_fnma(back, trial, v_mul(along, a)), v_mul(shrink, s));
            v_store(places + at_j, v_select(is_better, trial, t));
            v_store(slopes + at_j, is_first ? a : v_select(is_better, a, v_load(slopes + at_j)));
            v_store(steps + at_j, step);
            length = v_fma(step, step, length);
        }
        const vec enough = v_fma(v_set(1e-14), tt, v_set(1e-18));
        const vec rounding = v_select(is_better, v_mul(v_mul(noise, noise), inverse), zero);
        mask is_over = m_or(v_le(length, v_add(enough, rounding)), v_eq(v_mul(reach, precision), zero));
        is_over = m_or(is_over, v_lt(zero, v_add(stage, v_set(round >= LAST_ROUND))));
        /* A row that ends on a failed trial goes back, and waits a round for the model there. */
        const mask has_returned = m_and(v_eq(stage, zero), v_eq(is_first ? zero : ss, zero));
        const mask goes_back = m_and(is_over, v_lt(zero, v_select(is_better, zero, ss)));
        const mask is_stuck = is_first ? v_lt(one, zero) : m_or(has_returned, v_eq(stage, v_set(STUCK)));
        const vec ending = v_select(is_stuck, v_set(STUCK), v_set(SETTLED));
        const vec next = v_select(goes_back, zero, v_select(m_or(is_over, is_stuck), ending, zero));
        const mask goes_on = m_and(v_eq(next, zero), v_eq(v_select(goes_back, one, zero), zero));
        v_store(stages + i, next);
        v_store(costs + i, v_select(is_better, cost, best));
        moved |= m_bits(v_eq(next, zero));
        for (ptrdiff_t at_j = i; at_j < k * ld; at_j += ld) {
            const vec step = v_select(goes_on, v_load(steps + at_j), zero);
            v_store(steps + at_j, step);
            v_store(p->feet + at_j, v_fma(v_add(v_load(places + at_j), step),
                                          v_load(p->sigma_x + at_j), v_load(p->x + at_j)));
        }
        if (m_bits(v_eq(next, zero))) continue;
        /* The distance to the tangent, which the last error in the foot hardly changes. */
        vec share = v_sqrt(inverse), distance = v_mul(gap, share);
        if (m_bits(is_stuck)) {
            const vec size = v_sqrt(cost);
            share = v_select(is_stuck, v_div(v_add(v_abs(r), tiny), v_add(size, tiny)), share);
            distance = v_select(is_stuck, v_select(v_lt(r, zero), v_sub(zero, size), size), distance);
        }
        v_store(p->distances + i, distance), v_store(p->shares + i, share);
    }
    return moved != 0;
}

static int advance(const lsq_feet *p, const double *values, int round)
{
    if (p->k == 1) return round ? advance_as(p, 1, 0, values, round) : advance_as(p, 1, 1, values, 0);
    return round ? advance_as(p, p->k, 0, values, round) : advance_as(p, p->k, 1, values, 0);
}

const lsq_feet_kernels KERNEL_TABLE(lsq_feet_kernels_for) = {advance};
