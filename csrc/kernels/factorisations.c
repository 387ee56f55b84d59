#include "factorisations.h"

#include "simd.h"

enum { PANEL = LSQ_PANEL, VECTORS = PANEL / LANES };

INLINE void transpose_block(const double *from, ptrdiff_t from_ld, double *to, ptrdiff_t to_ld,
                            ptrdiff_t rows, ptrdiff_t columns, const double *scales)
{
    vec block[LANES];
    UNROLL for (int r = 0; r < LANES; r++) {
        block[r] = r >= rows          ? v_zero()
                   : columns >= LANES ? v_load(from + r * from_ld)
                                      : v_load_n(from + r * from_ld, columns);
        if (scales && r < rows) block[r] = v_mul(block[r], v_set(scales[r]));
    }
    v_transpose(block);
    UNROLL for (int c = 0; c < LANES; c++) {
        if (c < columns && rows >= LANES) v_store(to + c * to_ld, block[c]);
        else if (c < columns) v_store_n(to + c * to_ld, block[c], rows);
    }
}

static void transpose(const double *from, ptrdiff_t from_ld, double *to, ptrdiff_t to_ld,
                      ptrdiff_t rows, ptrdiff_t columns, const double *scales)
{
    enum { BAND = 32 };
    for (ptrdiff_t top = 0; top < rows; top += BAND)
        for (ptrdiff_t j = 0; j < columns; j += LANES)
            for (ptrdiff_t i = top; i < rows && i < top + BAND; i += LANES) {
                const double *source = from + i * from_ld + j, *by = scales ? scales + i : NULL;
                double *target = to + j * to_ld + i;
                if (i + LANES <= rows && j + LANES <= columns)
                    transpose_block(source, from_ld, target, to_ld, LANES, LANES, by);
                else
                    transpose_block(source, from_ld, target, to_ld, rows - i, columns - j, by);
            }
}

INLINE int factor_rows(double *a, ptrdiff_t ld, ptrdiff_t n, double *reciprocals)
{
    double multipliers[PANEL][PANEL];
    vec rows[PANEL][VECTORS];
    UNROLL for (int i = 0; i < PANEL; i++)
        UNROLL for (int v = 0; v < VECTORS; v++)
            rows[i][v] = i < n ? v_load(a + i * ld + v * LANES) : v_zero();
    UNROLL for (int k = 0; k < PANEL; k++) {
        if (k >= n) break;
        double *row = a + k * ld;
        UNROLL for (int v = 0; v < VECTORS; v++) v_store(row + v * LANES, rows[k][v]);
        if (!(row[k] > 0 && row[k] < INFINITY)) return 0;
        UNROLLED(i, k + 1, PANEL, PANEL) {
            /* True quotients make equal rows cancel exactly. */
            const vec multiplier = v_set(multipliers[i][k] = row[i] / row[k]);
            UNROLLED(v, i / LANES, VECTORS, VECTORS)
                rows[i][v] = v_fnma(multiplier, rows[k][v], rows[i][v]);
        }
        reciprocals[k] = 1 / row[k];
        UNROLLED(j, 0, k, PANEL) row[j] = multipliers[k][j];
    }
    return 1;
}

static int factor_symmetric(double *a, ptrdiff_t ld, ptrdiff_t n, double *reciprocals)
{
    if (n == PANEL) return factor_rows(a, ld, PANEL, reciprocals);
    double padded[PANEL][PANEL] = {{0}};
    for (ptrdiff_t i = 0; i < n; i++)
        UNROLLED(j, 0, n, PANEL) padded[i][j] = a[i * ld + j];
    if (!factor_rows(*padded, PANEL, n, reciprocals)) return 0;
    for (ptrdiff_t i = 0; i < n; i++)
        UNROLLED(j, 0, n, PANEL) a[i * ld + j] = padded[i][j];
    return 1;
}

INLINE double sum_squares(const double *x, ptrdiff_t length)
{
    vec sums[VECTORS] = {0};
    for (ptrdiff_t i = 0; i < length; i += PANEL) {
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const vec value = v_load(x + i + v * LANES);
            sums[v] = v_fma(value, value, sums[v]);
        }
    }
    UNROLL for (int v = 1; v < VECTORS; v++) sums[0] = v_add(sums[0], sums[v]);
    return v_sum(sums[0]);
}

/* Brings the largest of x and *head near 1, by the power of two in *exponent. 0 if x is zero. */
static int normalise(double *x, ptrdiff_t length, double *head, int *exponent)
{
    double largest = 0;
    for (ptrdiff_t i = 0; i < length; i++) largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    if (largest == 0) return 0;
    frexp(fmax(largest, fabs(*head)), exponent);
    for (ptrdiff_t i = 0; i < length; i++) x[i] = ldexp(x[i], -*exponent);
    *head = ldexp(*head, -*exponent);
    return 1;
}

/* Finishes the vector x, whose entry k will be one, and reflects the rows after it. */
INLINE void reflect_later(double *x, ptrdiff_t ld, ptrdiff_t length, double scale, double tau,
                          const int k)
{
    vec sums[PANEL];
    UNROLL for (int j = 0; j < PANEL; j++) sums[j] = v_zero();
    for (ptrdiff_t i = 0; i < length; i += LANES) {
        const vec v = v_mul(v_load(x + i), v_set(scale));
        v_store(x + i, v);
        UNROLLED(j, 1, PANEL - k, PANEL) sums[j] = v_fma(v, v_load(x + j * ld + i), sums[j]);
    }
    double heads[PANEL];
    UNROLLED(j, 1, PANEL - k, PANEL) {
        const double along = tau * (v_sum(sums[j]) + x[j * ld + k]);
        heads[j] = x[j * ld + k] - along;
        sums[j] = v_set(along);
    }
    for (ptrdiff_t i = 0; i < length; i += LANES) {
        const vec v = v_load(x + i);
        UNROLLED(j, 1, PANEL - k, PANEL)
            v_store(x + j * ld + i, v_fnma(sums[j], v, v_load(x + j * ld + i)));
    }
    UNROLLED(j, 1, PANEL - k, PANEL) x[j * ld + k] = heads[j];
}

static void reflect_panel(double *v, ptrdiff_t ld, ptrdiff_t length, ptrdiff_t n, double *r,
                          ptrdiff_t ldr, double *taus)
{
    UNROLL for (int k = 0; k < PANEL; k++) {
        if (k >= n) break;
        /* The entries of R leave the column. Zeros take their place, so no masks. */
        double *x = v + k * ld, head = x[k];
        int exponent = 0;
        UNROLLED(i, 0, k + 1, PANEL) r[i * ldr + k] = x[i], x[i] = 0;
        double squares = sum_squares(x, length);
        taus[k] = 0;
        const int in_range = squares > 1e-280 && head * head + squares < 1e280;
        if (in_range || normalise(x, length, &head, &exponent)) {
            if (!in_range) squares = sum_squares(x, length);
            const double diagonal = -copysign(sqrt(head * head + squares), head);
            r[k * ldr + k] = in_range ? diagonal : ldexp(diagonal, exponent);
            taus[k] = (diagonal - head) / diagonal;
            reflect_later(x, ld, length, 1 / (head - diagonal), taus[k], k);
        }
        x[k] = 1;
    }
}

const FactorisationKernels KERNEL_TABLE(lsq_factorisations) = {
    transpose, factor_symmetric, reflect_panel,
};
