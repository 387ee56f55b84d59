/* The Faddeeva function w(z) = exp(-z^2) erfc(-iz) to about 1e-14 of its modulus, and its slopes.
 * Near the origin it is Weideman's rational series (SIAM J. Numer. Anal. 31, 1994), with
 * 40 terms. Further out it is the asymptotic series, whose derivative does not cancel. */
#ifndef LSQ_FADDEEVA_H
#define LSQ_FADDEEVA_H

#include "elementary.h"

#define INVERSE_ROOT_PI 0.5641895835477563

typedef struct {
    vec re, im;
} cvec;

/* w, w' and (zw)' */
typedef struct {
    cvec w, slope, stretch;
} faddeeva;

INLINE cvec c_mul(cvec a, cvec b)
{
    return (cvec){v_fms(a.re, b.re, v_mul(a.im, b.im)), v_fma(a.re, b.im, v_mul(a.im, b.re))};
}

INLINE cvec c_add(cvec a, cvec b) { return (cvec){v_add(a.re, b.re), v_add(a.im, b.im)}; }
INLINE cvec c_scale(cvec a, vec b) { return (cvec){v_mul(a.re, b), v_mul(a.im, b)}; }
INLINE vec c_norm(cvec a) { return v_fma(a.re, a.re, v_mul(a.im, a.im)); }
INLINE cvec c_turn(cvec a) { return (cvec){v_sub(v_zero(), a.im), a.re}; } /* times i */

INLINE cvec c_select(mask m, cvec a, cvec b)
{
    return (cvec){v_select(m, a.re, b.re), v_select(m, a.im, b.im)};
}

INLINE faddeeva f_select(mask m, faddeeva a, faddeeva b)
{
    return (faddeeva){c_select(m, a.w, b.w), c_select(m, a.slope, b.slope),
                      c_select(m, a.stretch, b.stretch)};
}

/* c[0] + c[1] z + ..., by division by the real quadratic that has the root z. */
INLINE cvec c_polynomial(cvec z, const double *c, const int count)
{
    const vec twice = v_add(z.re, z.re), norm = c_norm(z);
    vec last = v_set(c[count - 1]), before = v_zero();
    UNROLL for (int i = count - 2; i >= 0; i--) {
        const vec next = v_fma(twice, last, v_fnma(norm, before, v_set(c[i])));
        before = last, last = next;
    }
    return (cvec){v_fnma(z.re, before, last), v_mul(z.im, before)};
}

INLINE faddeeva faddeeva_near(cvec z)
{
    static const double c[] = {
        2.85990672909694, 2.573457672478439, 2.1560489498920354, 1.6789676334905872,
        1.2121771621268824, 0.8084788326252634, 0.4956546519068288, 0.2773731562042197,
        0.1402747672735649, 0.06315414557020949, 0.0247026431761063, 0.008024306536575637,
        0.0019458680390158118, 0.00022106145436890116, -7.530715770848638e-05,
        -5.064271089191569e-05, -1.1927525659376595e-05, 8.490863600615002e-07,
        1.52968706799112e-06, 3.840530636133097e-07, -6.037362775925728e-08,
        -6.094145692070631e-08, -8.063831563244145e-09, 5.6469467404948225e-09,
        2.2322996683742404e-09, -2.9681961186648795e-10, -3.514589441751138e-10,
        -1.6679263675652193e-11, 4.673864474171419e-11, 8.525517190743392e-12,
        -5.835860271952225e-12, -1.8625934299121915e-12, 7.241730986627648e-13,
        3.411853927155721e-13, -9.373696361085147e-14, -5.90041943920336e-14,
        1.3299733091059948e-14, 1.0040790099855603e-14, -2.1506771104440764e-15,
        -1.704946517862048e-15,
    };
    const vec pole = v_set(5.25);
    cvec q = {v_add(pole, z.im), z.re}; /* becomes 1 / (pole - iz) */
    q = c_scale(q, v_div(v_set(1), c_norm(q)));
    cvec w = c_mul(c_polynomial(c_mul((cvec){v_sub(pole, z.im), z.re}, q), c, 40), q);
    w = c_mul((cvec){v_fma(w.re, v_set(2), v_set(INVERSE_ROOT_PI)), v_add(w.im, w.im)}, q);
    q = c_mul(z, w);
    q = c_scale((cvec){q.re, v_sub(q.im, v_set(INVERSE_ROOT_PI))}, v_set(-2));
    return (faddeeva){w, q, c_add(w, c_mul(z, q))};
}

INLINE faddeeva faddeeva_far(cvec z)
{
    static const double odd_factorials[] = {
        1, 3, 15, 105, 945, 10395, 135135, 2027025, 34459425, 654729075, 13749310575,
        316234143225, 7905853580625, 213458046676875, 6190283353629375, 191898783962510625.0,
    };
    static const double weighted[] = {
        1, 6, 45, 420, 4725, 62370, 945945, 16216200, 310134825, 6547290750, 151242416325,
        3794809718700, 102776096548125, 2988412653476250, 92854250304440625.0, 3.07038054340017e18,
    };
    const cvec inverse = c_scale((cvec){z.re, v_sub(v_zero(), z.im)}, v_div(v_set(1), c_norm(z)));
    const cvec u = c_scale(c_mul(inverse, inverse), v_set(0.5));
    const cvec turned = c_scale(c_turn(u), v_set(INVERSE_ROOT_PI));
    const cvec rest = c_mul(turned, c_polynomial(u, odd_factorials, 16));
    /* (zw)' has the terms of w', each times its place over z. */
    const cvec stretch = c_mul(c_mul(turned, c_polynomial(u, weighted, 16)), inverse);
    return (faddeeva){c_mul((cvec){rest.re, v_add(rest.im, v_set(INVERSE_ROOT_PI))}, inverse),
                      c_scale(rest, v_set(-2)), c_scale(stretch, v_set(-2))};
}

INLINE faddeeva v_faddeeva(vec x, vec y)
{
    const vec minus = v_set(-1);
    const mask below = v_lt(y, v_zero());
    const cvec z = {x, y}, upper = c_select(below, c_scale(z, minus), z);
    const mask far = v_lt(v_set(64), c_norm(z));
    faddeeva found = {z, z, z};
    if (!m_all(far)) found = faddeeva_near(upper);
    if (m_bits(far)) found = f_select(far, faddeeva_far(upper), found);
    if (!m_bits(below)) return found;
    /* w(z) = 2 exp(-z^2) - w(-z) */
    const vec angle = v_mul(v_mul(x, y), v_set(-2));
    const vec size = v_mul(v_exp(v_mul(v_sub(y, x), v_add(y, x))), v_set(2));
    const cvec bell = c_scale((cvec){v_cos(angle), v_sin(angle)}, size);
    const cvec slope = c_mul(bell, c_scale(z, v_set(-2)));
    const faddeeva mirrored = {
        c_add(bell, c_scale(found.w, minus)),
        c_add(slope, found.slope),
        c_add(c_add(bell, c_mul(z, slope)), c_scale(found.stretch, minus)),
    };
    return f_select(below, mirrored, found);
}

#endif
