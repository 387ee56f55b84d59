#include "simd.h"

#include "rotations.h"

/* Givens' rotations in Gentleman's form. The new row is eliminated unscaled, so no square root
 * lies between one pivot and the next: row -= multiplier * r[i]. Then r[i] becomes
 * cosine * r[i] + gain * row, with the row as it was before that step. */
typedef struct {
    double *multipliers, *cosines, *gains;
} rotations;

/* Read from 8 - i on, it is 1 in the lanes from i. */
static const double STEP[16] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};

INLINE void load_rows(const double *corner, ptrdiff_t ld, ptrdiff_t width, vec *rows)
{
    UNROLL for (int j = 0; j < LANES; j++) rows[j] = j < width ? v_load(corner + j * ld) : v_zero();
    v_transpose(rows);
}

INLINE void store_rows(vec *rows, ptrdiff_t ld, ptrdiff_t width, double *corner)
{
    v_transpose(rows);
    UNROLL for (int j = 0; j < LANES; j++)
        if (j < width) v_store(corner + j * ld, rows[j]);
}

INLINE vec turn(const rotations *by, ptrdiff_t top, vec *rows, vec row, const int is_diagonal)
{
    UNROLL for (int i = 0; i < LANES; i++) {
        const vec before = rows[i];
        const vec part = is_diagonal ? v_mul(row, v_load(STEP + 8 - i)) : row;
        rows[i] = v_fma(v_set(by->gains[top + i]), part, v_mul(v_set(by->cosines[top + i]), before));
        row = v_fnma(v_set(by->multipliers[top + i]), before, row);
    }
    return row;
}

/* The rotations of a diagonal block with `count` pivots. The row has grown by the root of `growth`.
 * Here and below, a diagonal block is one chain of steps, which is shortest in scalar registers. */
INLINE double find_rotations(const rotations *by, ptrdiff_t top, const double *corner, ptrdiff_t ld,
                             ptrdiff_t count, vec row, double root, double growth)
{
    double values[LANES], inverse = 1 / root, shrink = 1 / sqrt(growth);
    v_store(values, row);
    UNROLL for (int i = 0; i < LANES; i++) {
        double multiplier = 0, cosine = 1, gain = 0;
        if (i < count) {
            multiplier = values[i] * (1 / corner[i * ld + i]);
            UNROLL for (int j = i + 1; j < LANES; j++)
                if (j < count) values[j] -= multiplier * corner[j * ld + i];
            const double ratio = multiplier * inverse, earlier = shrink;
            growth += ratio * ratio;
            shrink = 1 / sqrt(growth);
            cosine = root * (shrink / earlier), gain = ratio * earlier * shrink;
        }
        by->multipliers[top + i] = multiplier, by->cosines[top + i] = cosine;
        by->gains[top + i] = gain;
    }
    return growth;
}

static double rotate_in(double *r, ptrdiff_t p, ptrdiff_t ld, double root, const double *given,
                        double *spare)
{
    const rotations by = {spare, spare + ld, spare + 2 * ld};
    double growth = 1, values[LANES];
    for (ptrdiff_t left = 0; left <= p; left += LANES) {
        const ptrdiff_t width = p + 1 - left < LANES ? p + 1 - left : LANES;
        double *corner = r + left * ld;
        vec rows[LANES], row = width < LANES ? v_load_n(given + left, width) : v_load(given + left);
        for (ptrdiff_t top = 0; top < left; top += LANES, corner += LANES) {
            load_rows(corner, ld, width, rows);
            row = turn(&by, top, rows, row, 0);
            store_rows(rows, ld, width, corner);
        }
        if (left < p) {
            growth = find_rotations(&by, left, corner, ld, p - left, row, root, growth);
            load_rows(corner, ld, width, rows);
            row = turn(&by, left, rows, row, 1);
            store_rows(rows, ld, width, corner);
        }
        v_store(values, row);
    }
    return growth < 1e200 ? values[p % LANES] * values[p % LANES] / growth : NAN;
}

/* The sum of each of LANES vectors, which it overwrites. */
INLINE vec sum_each(vec *parts)
{
    v_transpose(parts);
    UNROLL for (int i = 1; i < LANES; i++) parts[0] = v_add(parts[0], parts[i]);
    return parts[0];
}

static double bound_inverse(const double *r, ptrdiff_t p, ptrdiff_t ld, const double *relative,
                            double *bounds)
{
    double largest = 1, norms[LANES], sums[LANES];
    for (ptrdiff_t left = 0; left < p; left += LANES) {
        const ptrdiff_t width = p - left;
        const double *corner = r + left * ld + left;
        vec sizes[LANES], products[LANES];
        UNROLL for (int j = 0; j < LANES; j++) {
            sizes[j] = j < width ? v_abs(v_load(corner + j * ld)) : v_zero();
            products[j] = v_zero();
        }
        for (ptrdiff_t top = 0; top < left; top += LANES)
            UNROLL for (int j = 0; j < LANES; j++) {
                const vec size = j < width ? v_abs(v_load(r + (left + j) * ld + top)) : v_zero();
                sizes[j] = v_add(sizes[j], size);
                products[j] = v_fma(size, v_load(bounds + top), products[j]);
            }
        v_store(norms, sum_each(sizes)), v_store(sums, sum_each(products));
        UNROLL for (int j = 0; j < LANES; j++)
            if (j < width) {
                const double inverse = 1 / fabs(corner[j * ld + j]);
                sums[j] += bounds[left + j] + relative[left + j] * norms[j];
                UNROLL for (int i = 0; i < j; i++) sums[j] += fabs(corner[j * ld + i]) * sums[i];
                sums[j] *= inverse;
                largest = norms[j] * inverse > largest ? norms[j] * inverse : largest;
            }
        UNROLL for (int j = 0; j < LANES; j++) bounds[left + j] = sums[j];
    }
    return largest;
}

static void solve(const double *r, ptrdiff_t p, ptrdiff_t ld, double *x)
{
    double values[LANES];
    for (ptrdiff_t top = (p - 1) / LANES * LANES; top >= 0; top -= LANES) {
        const double *corner = r + top * ld + top;
        vec rest = v_load(r + p * ld + top), other = v_zero();
        ptrdiff_t last = p - 1;
        for (; last > top + LANES; last -= 2) {
            other = v_fma(v_set(x[last]), v_load(r + last * ld + top), other);
            rest = v_fnma(v_set(x[last - 1]), v_load(r + (last - 1) * ld + top), rest);
        }
        if (last == top + LANES) rest = v_fnma(v_set(x[last]), v_load(r + last * ld + top), rest);
        v_store(values, v_sub(rest, other));
        UNROLL for (int j = LANES - 1; j >= 0; j--)
            if (top + j < p) {
                x[top + j] = values[j] *= 1 / corner[j * ld + j];
                UNROLL for (int i = 0; i < j; i++) values[i] -= values[j] * corner[j * ld + i];
            }
    }
}

const lsq_rotation_kernels KERNEL_TABLE(lsq_rotations) = {rotate_in, bound_inverse, solve};
