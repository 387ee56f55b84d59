#include "simd.h"

#include "factor.h"

/* Sums live in a block of PANEL x WIDTH registers. */
enum { PANEL = 4, WIDTH = REGISTERS == 32 ? 6 : HAS_FMA ? 3 : 2 };

/* c[0..3, j] += a[i]' b[:, j] for j < width. */
INLINE void add_dots(const double *const *a, const double *b, const int width, ptrdiff_t rows,
                     ptrdiff_t ld, double *c, ptrdiff_t ldc)
{
    /* One column alone gives too few independent sums to keep the FMA units busy. */
    const int depth = width == 1 && LANES < LSQ_ROW_ALIGN ? 2 : 1;
    const double *const a0 = a[0], *const a1 = a[1], *const a2 = a[2], *const a3 = a[3];
    vec sums[WIDTH][PANEL];
    UNROLL for (int j = 0; j < WIDTH; j++)
        UNROLL for (int i = 0; i < PANEL; i++) sums[j][i] = v_zero();
    for (ptrdiff_t row = 0; row < rows; row += depth * LANES)
        UNROLL for (int d = 0; d < 2; d++) {
            const ptrdiff_t at = row + d * LANES;
            vec right[WIDTH];
            if (d >= depth) continue;
            UNROLL for (int j = 0; j < WIDTH; j++)
                if (j < width) right[j] = v_load(b + j * ld + at);
            UNROLL for (int i = 0; i < PANEL; i++) {
                const vec left = v_held(v_load((i == 0 ? a0 : i == 1 ? a1 : i == 2 ? a2 : a3) + at));
                UNROLL for (int j = 0; j < WIDTH; j++)
                    if (j < width) sums[j + d][i] = v_fma(left, right[j], sums[j + d][i]);
            }
        }
    if (depth == 2) UNROLL for (int i = 0; i < PANEL; i++) sums[0][i] = v_add(sums[0][i], sums[1][i]);
    UNROLL for (int j = 0; j < WIDTH; j++)
        if (j < width) v_add_sums4(c + j * ldc, sums[j][0], sums[j][1], sums[j][2], sums[j][3]);
}

static void add_block(const double *const *a, const double *b, ptrdiff_t width, ptrdiff_t rows,
                      ptrdiff_t ld, double *c, ptrdiff_t ldc)
{
    if (width >= WIDTH) add_dots(a, b, WIDTH, rows, ld, c, ldc);
    else if (width == 1) add_dots(a, b, 1, rows, ld, c, ldc);
    else if (WIDTH > 2 && width == 2) add_dots(a, b, 2, rows, ld, c, ldc);
    else if (WIDTH > 3 && width == 3) add_dots(a, b, 3, rows, ld, c, ldc);
    else if (WIDTH > 4 && width == 4) add_dots(a, b, 4, rows, ld, c, ldc);
    else if (WIDTH > 5) add_dots(a, b, 5, rows, ld, c, ldc);
}

/* PANEL columns from `first`. The last one repeats where they run out. */
INLINE void point_at_panel(const double **panel, const double *tile, ptrdiff_t first,
                           ptrdiff_t columns, ptrdiff_t ld)
{
    UNROLL for (int i = 0; i < PANEL; i++) panel[i] = tile + smaller(first + i, columns - 1) * ld;
}

static void cross(const double *a, ptrdiff_t na, const double *b, ptrdiff_t nb, ptrdiff_t rows,
                  ptrdiff_t ld, double *c, ptrdiff_t ldc, int upper, lsq_ahead *ahead)
{
    /* A group of a's columns stays in the first cache while b's stream past. */
    const ptrdiff_t group = na > 64 ? 3 * PANEL : PANEL;
    const ptrdiff_t blocks = (na + PANEL - 1) / PANEL * (nb + WIDTH) / (upper ? 2 * WIDTH : WIDTH);
    const ptrdiff_t share = share_ahead(ahead, blocks + 1);
    for (ptrdiff_t first = 0; first < na; first += group)
        for (ptrdiff_t j = upper ? first : 0; j < nb; j += WIDTH)
            for (ptrdiff_t i = first; i < smaller(first + group, na); i += PANEL) {
                const ptrdiff_t from = upper && i > j ? i : j, to = smaller(j + WIDTH, nb);
                const double *panel[PANEL];
                if (from >= to) break;
                point_at_panel(panel, a, i, na, ld);
                fetch_ahead(ahead, share);
                add_block(panel, b + from * ld, to - from, rows, ld, c + from * ldc + i, ldc);
            }
}

static double dot(const double *a, const double *b, ptrdiff_t rows)
{
    vec sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    ptrdiff_t i = 0;
    for (; i + 4 * LANES <= rows; i += 4 * LANES)
        UNROLL for (int d = 0; d < 4; d++)
            sums[d] = v_fma(v_load(a + i + d * LANES), v_load(b + i + d * LANES), sums[d]);
    for (; i < rows; i += LANES) sums[0] = v_fma(v_load(a + i), v_load(b + i), sums[0]);
    return v_sum(v_add(v_add(sums[0], sums[1]), v_add(sums[2], sums[3])));
}

INLINE void combine_vectors(const double *tile, ptrdiff_t columns, const int count, ptrdiff_t ld,
                            const double *coef, double *out)
{
    vec sums[8];
    UNROLL for (int d = 0; d < 8; d++)
        if (d < count) sums[d] = v_load(out + d * LANES);
    for (ptrdiff_t j = 0; j < columns; j++)
        UNROLL for (int d = 0; d < 8; d++)
            if (d < count) sums[d] = v_fma(v_load(tile + j * ld + d * LANES), v_set(coef[j]), sums[d]);
    UNROLL for (int d = 0; d < 8; d++)
        if (d < count) v_store(out + d * LANES, sums[d]);
}

static void combine(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                    const double *coef, double *out)
{
    ptrdiff_t i = 0;
    for (; i + 8 * LANES <= rows; i += 8 * LANES)
        combine_vectors(tile + i, columns, 8, ld, coef, out + i);
    for (; i < rows; i += LANES) combine_vectors(tile + i, columns, 1, ld, coef, out + i);
}

INLINE void add_squares(const double *tile, ptrdiff_t columns, const int depth, ptrdiff_t ld,
                        const double *const *vectors, ptrdiff_t count, double *out)
{
    vec sums[PANEL][WIDTH];
    UNROLL for (int v = 0; v < PANEL; v++)
        UNROLL for (int d = 0; d < WIDTH; d++) sums[v][d] = v_zero();
    for (ptrdiff_t j = 0; j < columns; j++)
        UNROLL for (int v = 0; v < PANEL; v++)
            UNROLL for (int d = 0; d < WIDTH; d++)
                if (d < depth)
                    sums[v][d] =
                        v_fma(v_load(tile + j * ld + d * LANES), v_set(vectors[v][j]), sums[v][d]);
    UNROLL for (int v = 0; v < PANEL; v++)
        UNROLL for (int d = 0; d < WIDTH; d++)
            if (v < count && d < depth)
                v_store(out + d * LANES, v_fma(sums[v][d], sums[v][d], v_load(out + d * LANES)));
}

static void squared_norms(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                          const double *vectors, ptrdiff_t count, double *out)
{
    enum { DEPTH = WIDTH > 4 ? 4 : 2 };
    memset(out, 0, rows * sizeof *out);
    for (ptrdiff_t first = 0; first < count; first += PANEL) {
        const double *v[PANEL];
        ptrdiff_t i = 0, used = columns;
        point_at_panel(v, vectors, first, count, columns);
        /* They are mostly a triangle's columns. The last use every term, so that NaN spreads. */
        while (first + PANEL < count && used &&
               !(v[0][used - 1] || v[1][used - 1] || v[2][used - 1] || v[3][used - 1]))
            used--;
        for (; i + DEPTH * LANES <= rows; i += DEPTH * LANES)
            add_squares(tile + i, used, DEPTH, ld, v, count - first, out + i);
        for (; i < rows; i += LANES) add_squares(tile + i, used, 1, ld, v, count - first, out + i);
    }
}

static void substitute(const double *corner, ptrdiff_t height, const double *known, double *b,
                       ptrdiff_t nb, ptrdiff_t ld)
{
    /* One column of b in each lane. The last one repeats where they run out. */
    for (ptrdiff_t first = 0; first < nb; first += LANES) {
        vec x[LSQ_CORNER];
        for (ptrdiff_t top = 0; top < height; top += LANES) {
            UNROLL for (int lane = 0; lane < LANES; lane++) {
                const ptrdiff_t j = smaller(first + lane, nb - 1);
                x[top + lane] = v_load(b + j * ld + top);
                if (known) x[top + lane] = v_sub(x[top + lane], v_load(known + j * LSQ_CORNER + top));
            }
            v_transpose(x + top);
        }
        for (ptrdiff_t i = 0; i < height; i++) {
            const double *column = corner + i * ld;
            vec value = x[i];
            for (ptrdiff_t row = 0; row < i; row++) value = v_fnma(v_set(column[row]), x[row], value);
            x[i] = v_div(value, v_set(column[i]));
        }
        for (ptrdiff_t top = 0; top < height; top += LANES) {
            v_transpose(x + top);
            UNROLL for (int lane = 0; lane < LANES; lane++)
                v_store(b + smaller(first + lane, nb - 1) * ld + top, x[top + lane]);
        }
    }
}

/* Reflector i of a panel is I - tau[i] v v', where v is 1 in the factor's row i and
 * scale[i] times column i in the tile. */
typedef struct {
    const double *columns[PANEL];
    double tau[PANEL], scale[PANEL];
    double dots[PANEL][PANEL]; /* [i][l] = column i . column l */
} Panel;

/* Reflects one entry of the factor, and returns the multiple of the reflector's tile column
 * that the entry's tile column loses. The sign flip keeps the diagonal positive. */
INLINE double reflect(const Panel *panel, int i, double dot_with_column, double *entry)
{
    const double w = panel->tau[i] * (*entry + panel->scale[i] * dot_with_column);
    if (panel->tau[i] != 0) *entry = w - *entry;
    return w * panel->scale[i];
}

static void factor_panel(Panel *panel, double *tile, int count, ptrdiff_t rows, ptrdiff_t ld,
                         double *r, ptrdiff_t ldr)
{
    memset(panel, 0, sizeof *panel);
    point_at_panel(panel->columns, tile, 0, count, ld);
    for (int i = 0; i < count; i++) {
        const double *column = tile + i * ld, diagonal = r[i * ldr + i];
        double norm;
        add_block(panel->columns, column, 1, rows, ld, panel->dots[i], 0);
        /* Near underflow the square is too inexact to give an orthogonal reflector. */
        if (panel->dots[i][i] < 1e-290) continue;
        r[i * ldr + i] = norm = sqrt(diagonal * diagonal + panel->dots[i][i]);
        panel->scale[i] = 1 / (diagonal + norm), panel->tau[i] = (diagonal + norm) / norm;
        for (int l = i + 1; l < count; l++) {
            const vec loss = v_set(reflect(panel, i, panel->dots[i][l], r + l * ldr + i));
            double *other = tile + l * ld;
            for (ptrdiff_t top = 0; top < rows; top += LSQ_ROW_ALIGN)
                UNROLL for (int d = 0; d < LSQ_ROW_ALIGN; d += LANES)
                    v_store(other + top + d,
                            v_fnma(v_load(column + top + d), loss, v_load(other + top + d)));
        }
    }
}

/* b[:, j] -= panel @ losses[j] for j < width. */
INLINE void subtract_panel(const Panel *panel, double (*losses)[PANEL], double *b, const int width,
                           ptrdiff_t rows, ptrdiff_t ld)
{
    const double *const a0 = panel->columns[0], *const a1 = panel->columns[1];
    const double *const a2 = panel->columns[2], *const a3 = panel->columns[3];
    vec loss[WIDTH][PANEL];
    UNROLL for (int j = 0; j < WIDTH; j++)
        UNROLL for (int i = 0; i < PANEL; i++)
            if (j < width) loss[j][i] = v_set(losses[j][i]);
    for (ptrdiff_t row = 0; row < rows; row += LANES) {
        vec x[WIDTH];
        UNROLL for (int j = 0; j < WIDTH; j++)
            if (j < width) x[j] = v_load(b + j * ld + row);
        UNROLL for (int i = 0; i < PANEL; i++) {
            const vec a = v_held(v_load((i == 0 ? a0 : i == 1 ? a1 : i == 2 ? a2 : a3) + row));
            UNROLL for (int j = 0; j < WIDTH; j++)
                if (j < width) x[j] = v_fnma(a, loss[j][i], x[j]);
        }
        UNROLL for (int j = 0; j < WIDTH; j++)
            if (j < width) v_store(b + j * ld + row, x[j]);
    }
}

static void apply_panel(const Panel *panel, int count, double *b, ptrdiff_t width, ptrdiff_t rows,
                        ptrdiff_t ld, double *r, ptrdiff_t ldr)
{
    double losses[WIDTH][PANEL] = {{0}};
    add_block(panel->columns, b, width, rows, ld, losses[0], PANEL);
    for (ptrdiff_t j = 0; j < width; j++)
        UNROLL for (int i = 0; i < PANEL; i++) {
            /* The dot was taken before the panel's earlier reflectors acted. */
            double now = losses[j][i];
            UNROLL for (int l = 0; l < PANEL; l++)
                if (l < i) now -= losses[j][l] * panel->dots[i][l];
            losses[j][i] = i < count ? reflect(panel, i, now, r + j * ldr + i) : 0;
        }
    if (width == WIDTH) subtract_panel(panel, losses, b, WIDTH, rows, ld);
    else
        for (ptrdiff_t j = 0; j < width; j++)
            subtract_panel(panel, losses + j, b + j * ld, 1, rows, ld);
}

static void householder(double *tile, ptrdiff_t rows, ptrdiff_t ld, lsq_triangle *factor,
                        lsq_ahead *ahead)
{
    /* Each trailing block meets a group of panels while it is in the first cache. */
    enum { GROUP = 3 };
    const ptrdiff_t p = factor->p, columns = p + factor->k, ldr = factor->ld;
    const ptrdiff_t share = share_ahead(ahead, (p / PANEL + 1) * (columns / (2 * WIDTH) + 1));
    for (ptrdiff_t first = 0; first < p; first += GROUP * PANEL) {
        const ptrdiff_t last = smaller(first + GROUP * PANEL, p);
        const ptrdiff_t near = columns - last < 2 * WIDTH ? columns : last;
        Panel panels[GROUP];
        for (ptrdiff_t i = first; i < last; i += PANEL) {
            const int count = (int)smaller(PANEL, p - i);
            Panel *panel = panels + (i - first) / PANEL;
            factor_panel(panel, tile + i * ld, count, rows, ld, factor->r + i * ldr + i, ldr);
            for (ptrdiff_t j = i + count; j < near; j += WIDTH) {
                fetch_ahead(ahead, share);
                apply_panel(panel, count, tile + j * ld, smaller(WIDTH, near - j), rows, ld,
                            factor->r + j * ldr + i, ldr);
            }
        }
        for (ptrdiff_t j = near; j < columns; j += WIDTH)
            for (ptrdiff_t i = first; i < last; i += PANEL) {
                fetch_ahead(ahead, share);
                apply_panel(panels + (i - first) / PANEL, (int)smaller(PANEL, p - i), tile + j * ld,
                            smaller(WIDTH, columns - j), rows, ld, factor->r + j * ldr + i, ldr);
            }
    }
    for (ptrdiff_t j = p; j < columns; j++)
        factor->squares[j - p] += dot(tile + j * ld, tile + j * ld, rows);
}

const lsq_factor_kernels KERNEL_TABLE(lsq_factor) = {
    cross, dot, combine, squared_norms, substitute, householder,
};
