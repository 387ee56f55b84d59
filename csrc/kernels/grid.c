#include "simd.h"

#include "grid.h"

#define EACH(k) UNROLLED(k, 0, columns, LSQ_MOST_ON_GRID)

INLINE void add_points(const double *terms, const int columns, ptrdiff_t ld, vec r, const vec *coef,
                       vec *sums, vec *squares)
{
    vec t[LSQ_MOST_ON_GRID];
    EACH(k) if (k) r = v_fma(t[k] = v_held(v_load(terms + k * ld)), coef[k], r);
    EACH(k) sums[k] = k ? v_fma(t[k], r, sums[k]) : v_add(r, sums[k]);
    *squares = v_fma(r, r, *squares);
}

INLINE double project_for(const double *terms, const int columns, ptrdiff_t count, ptrdiff_t ld,
                          const double *y, double scale, double offset, const double *given,
                          double *out, const char *next)
{
    const vec factor = v_set(scale), shift = v_set(offset);
    vec coef[LSQ_MOST_ON_GRID], sums[LSQ_MOST_ON_GRID], squares = v_zero();
    ptrdiff_t i = 0;
    EACH(k) coef[k] = v_set(given[k]), sums[k] = v_zero();
    for (; i + LANES <= count; i += LANES) {
        const vec r = v_add(v_fms(v_load(y + i), factor, shift), coef[0]);
        prefetch(next + i * sizeof *y);
        add_points(terms + i, columns, ld, r, coef, sums, &squares);
    }
    if (i < count) {
        const vec r = v_add(v_fms(v_load_n(y + i, count - i), factor, shift), coef[0]);
        add_points(terms + i, columns, ld, v_mul(r, v_load(terms + i)), coef, sums, &squares);
    }
    EACH(k) out[k] += v_sum(sums[k]);
    return v_sum(squares);
}

static double project(const double *terms, int columns, ptrdiff_t count, ptrdiff_t ld,
                      const double *y, double scale, double offset, const double *coef,
                      double *sums, const char *next)
{
#define CASE(n) case n: return project_for(terms, n, count, ld, y, scale, offset, coef, sums, next)
    switch (columns) {
        CASE(1); CASE(2); CASE(3); CASE(4); CASE(5); CASE(6); CASE(7);
    default: CASE(LSQ_MOST_ON_GRID);
    }
}

const lsq_grid_kernels KERNEL_TABLE(lsq_grid) = {project};
