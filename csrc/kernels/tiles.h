/* The products and substitutions of elimination.h, for entries of PARTS doubles.
 *
 * A strip keeps a complex row beside i times that row. Read as reals, a complex factor then holds
 * the multiples of both, so the product is the real one of twice the depth. */
#include "panel.h"

/* A tile of TILE_ROWS x STRIP sums stays in registers. */
#define TILE_ROWS 6
#define VECTORS (REGISTERS / 8)
#define STRIP (VECTORS * LANES)
#define NARROW (LANES < PARTS ? PARTS : LANES) /* the narrowest strip */

typedef vec StripRow[VECTORS];

/* The first `width` values at p, as `vectors` vectors. Only the last of them may be partial. */
INLINE void load_row(vec *row, const double *p, ptrdiff_t width, const int vectors)
{
    UNROLLED(v, 0, vectors, VECTORS)
        row[v] = v < vectors - 1 || width == vectors * LANES
                     ? v_load(p + v * LANES)
                     : v_load_n(p + v * LANES, width - v * LANES);
}

INLINE void store_row(double *p, const vec *row, ptrdiff_t width, const int vectors)
{
    UNROLLED(v, 0, vectors, VECTORS) {
        if (v < vectors - 1 || width == vectors * LANES) v_store(p + v * LANES, row[v]);
        else v_store_n(p + v * LANES, row[v], width - v * LANES);
    }
}

/* Vector v of i times the row. */
INLINE vec times_i(const vec *row, const int v)
{
    const vec minus = v_sub(v_zero(), row[LANES == 1 ? v | 1 : v]);
#if LANES == 1
    return v % 2 ? row[v & ~1] : minus;
#elif LANES == 2
    return v_evens(v_odds(minus, minus), row[v]);
#else
    return even_lanes(odd_lanes(minus, minus), row[v]);
#endif
}

INLINE void keep_row(StripRow *strip, const vec *row, const int vectors)
{
    UNROLLED(v, 0, vectors, VECTORS) {
        strip[0][v] = row[v];
        if (PARTS == 2) strip[PARTS - 1][v] = times_i(row, v);
    }
}

/* to += factor * the row that is kept in `strip` */
INLINE void add_multiple(vec *to, const double *factor, StripRow *strip, const int vectors)
{
    UNROLL for (int p = 0; p < PARTS; p++)
        UNROLLED(v, 0, vectors, VECTORS) to[v] = v_fma(v_set(factor[p]), strip[p][v], to[v]);
}

/* b = (b - known) * reciprocal, which is also kept in `strip`. A NULL reciprocal is one. */
INLINE void solve_row(double *b, const vec *known, const double *reciprocal, StripRow *strip,
                      ptrdiff_t width, const int vectors)
{
    StripRow rest, row;
    load_row(rest, b, width, vectors);
    UNROLLED(v, 0, vectors, VECTORS) rest[v] = v_sub(rest[v], known[v]);
    UNROLLED(v, 0, vectors, VECTORS) {
        row[v] = reciprocal ? v_mul(rest[v], v_set(reciprocal[0])) : rest[v];
        if (PARTS == 2 && reciprocal)
            row[v] = v_fma(times_i(rest, v), v_set(reciprocal[PARTS - 1]), row[v]);
    }
    store_row(b, row, width, vectors);
    keep_row(strip, row, vectors);
}

INLINE void find_reciprocals(double *reciprocals, const double *lu, ptrdiff_t ld, ptrdiff_t n,
                             int flags)
{
    for (ptrdiff_t i = 0; i < n; i++, lu += ld + PARTS) {
        const double real = flags & LSQ_UNIT ? 1 : lu[0];
        if (PARTS == 1) reciprocals[i] = 1 / real;
        else invert(reciprocals + 2 * i, real, flags & LSQ_UNIT ? 0 : lu[1]);
    }
}

/* tile = a @ strip. Summing apart from the target rounds less than subtracting term by term. */
INLINE void multiply_tile(StripRow *tile, const double *a, ptrdiff_t lda, StripRow *strip,
                          ptrdiff_t depth, const int rows, const int vectors)
{
    UNROLLED(r, 0, rows, TILE_ROWS)
        UNROLLED(v, 0, vectors, VECTORS) tile[r][v] = v_zero();
    for (ptrdiff_t k = 0; k < PARTS * depth; k++) {
        UNROLLED(r, 0, rows, TILE_ROWS) {
            const vec factor = v_set(a[r * lda + k]);
            UNROLLED(v, 0, vectors, VECTORS)
                tile[r][v] = v_fma(factor, strip[k][v], tile[r][v]);
        }
    }
}

/* Runs `step` with a constant `rows`, the height of a tile, while advancing `done` up to n. */
#define FOR_EACH_TILE(n, step)                                                                     \
    do {                                                                                           \
        ptrdiff_t done = 0;                                                                        \
        for (; n - done >= TILE_ROWS && n - done != 8; done += TILE_ROWS) {                        \
            const int rows = TILE_ROWS;                                                            \
            step;                                                                                  \
        }                                                                                          \
        for (; n - done >= 4; done += 4) {                                                         \
            const int rows = 4;                                                                    \
            step;                                                                                  \
        }                                                                                          \
        for (; done < n; done++) {                                                                 \
            const int rows = 1;                                                                    \
            step;                                                                                  \
        }                                                                                          \
    } while (0)

/* Runs `step` with a constant `vectors` on the `columns` columns from `left`, across `width`. */
#define FOR_EACH_STRIP(width, step)                                                                \
    do {                                                                                           \
        ptrdiff_t left = 0;                                                                        \
        for (; width - left > STRIP - LANES; left += STRIP) {                                      \
            const ptrdiff_t columns = smaller(width - left, STRIP);                                \
            const int vectors = VECTORS;                                                           \
            step;                                                                                  \
        }                                                                                          \
        for (; left < width; left += NARROW) {                                                     \
            const ptrdiff_t columns = smaller(width - left, NARROW);                               \
            const int vectors = NARROW / LANES;                                                    \
            step;                                                                                  \
        }                                                                                          \
    } while (0)

INLINE void subtract_tile(double *c, ptrdiff_t ldc, const double *a, ptrdiff_t lda, StripRow *strip,
                          ptrdiff_t width, ptrdiff_t depth, const int rows, const int vectors)
{
    StripRow tile[TILE_ROWS], row;
    if (PARTS * depth >= 32) {
        UNROLLED(r, 0, rows, TILE_ROWS)
            UNROLL for (int j = 0; j < STRIP; j += PANEL)
                if (j < vectors * LANES) prefetch(c + r * ldc + width - 1 - j);
    }
    multiply_tile(tile, a, lda, strip, depth, rows, vectors);
    UNROLLED(r, 0, rows, TILE_ROWS) {
        load_row(row, c + r * ldc, width, vectors);
        UNROLLED(v, 0, vectors, VECTORS) row[v] = v_sub(row[v], tile[r][v]);
        store_row(c + r * ldc, row, width, vectors);
    }
}

static void subtract_product(double *c, ptrdiff_t ldc, const double *a, ptrdiff_t lda,
                             const double *b, ptrdiff_t ldb, ptrdiff_t height, ptrdiff_t width,
                             ptrdiff_t depth)
{
    StripRow strip[LSQ_DEPTH];
    FOR_EACH_STRIP(width, {
        for (ptrdiff_t k = 0; k < depth; k++) {
            StripRow row;
            load_row(row, b + k * ldb + left, columns, vectors);
            keep_row(strip + PARTS * k, row, vectors);
        }
        FOR_EACH_TILE(height, subtract_tile(c + done * ldc + left, ldc, a + done * lda, lda, strip,
                                            columns, depth, rows, vectors));
    });
}

/* Solves the rows from `top`, given those above them in `strip`. No reciprocals means ones. */
INLINE void solve_lower_tile(const double *lu, ptrdiff_t ld, ptrdiff_t top,
                             const double *reciprocals, double *b, ptrdiff_t ldb, StripRow *strip,
                             ptrdiff_t width, const int rows, const int vectors)
{
    StripRow tile[TILE_ROWS];
    lu += top * ld, b += top * ldb;
    multiply_tile(tile, lu, ld, strip, top, rows, vectors);
    lu += PARTS * top, strip += PARTS * top;
    UNROLLED(r, 0, rows, TILE_ROWS) {
        solve_row(b + r * ldb, tile[r], reciprocals ? reciprocals + PARTS * (top + r) : NULL,
                  strip + PARTS * r, width, vectors);
        UNROLLED(below, r + 1, rows, TILE_ROWS)
            add_multiple(tile[below], lu + below * ld + PARTS * r, strip + PARTS * r, vectors);
    }
}

static void solve_lower(const double *lu, ptrdiff_t ld, ptrdiff_t n, double *b, ptrdiff_t ldb,
                        ptrdiff_t width, int flags)
{
    StripRow strip[LSQ_DEPTH];
    double reciprocals[LSQ_DEPTH];
    if (flags & LSQ_UNIT) {
        FOR_EACH_STRIP(width, {
            const ptrdiff_t zeros = flags & LSQ_STAIRS ? left / PARTS : 0;
            const ptrdiff_t height = n - zeros;
            FOR_EACH_TILE(height, solve_lower_tile(lu + zeros * (ld + PARTS), ld, done, NULL,
                                                   b + zeros * ldb + left, ldb, strip, columns,
                                                   rows, vectors));
        });
        return;
    }
    find_reciprocals(reciprocals, lu, ld, n, flags);
    FOR_EACH_STRIP(width, {
        FOR_EACH_TILE(n, solve_lower_tile(lu, ld, done, reciprocals, b + left, ldb, strip, columns,
                                          rows, vectors));
    });
}

/* Solves the rows from `top`, given the `solved` rows below them in `strip`. */
INLINE void solve_upper_tile(const double *lu, ptrdiff_t ld, ptrdiff_t top, ptrdiff_t solved,
                             const double *reciprocals, double *b, ptrdiff_t ldb, StripRow *strip,
                             ptrdiff_t width, const int rows, const int vectors)
{
    StripRow tile[TILE_ROWS];
    lu += top * (ld + PARTS), b += top * ldb, strip += PARTS * top;
    multiply_tile(tile, lu + PARTS * rows, ld, strip + PARTS * rows, solved, rows, vectors);
    UNROLLED(up, 1, rows + 1, TILE_ROWS + 1) {
        const int r = rows - up;
        solve_row(b + r * ldb, tile[r], reciprocals + PARTS * (top + r), strip + PARTS * r, width,
                  vectors);
        UNROLLED(above, 0, r, TILE_ROWS)
            add_multiple(tile[above], lu + above * ld + PARTS * r, strip + PARTS * r, vectors);
    }
}

static void solve_upper(const double *lu, ptrdiff_t ld, ptrdiff_t n, double *b, ptrdiff_t ldb,
                        ptrdiff_t width, int flags)
{
    StripRow strip[LSQ_DEPTH];
    double reciprocals[LSQ_DEPTH];
    find_reciprocals(reciprocals, lu, ld, n, flags);
    FOR_EACH_STRIP(width, {
        FOR_EACH_TILE(n, solve_upper_tile(lu, ld, n - done - rows, done, reciprocals, b + left, ldb,
                                          strip, columns, rows, vectors));
    });
}
