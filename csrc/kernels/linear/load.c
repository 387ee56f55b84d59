#include "simd.h"

#include "load.h"

INLINE double from_half(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                        : exponent == 0 ? fraction * 0x1p-24
                                        : (1024 + fraction) * 0x1p-25 * (double)(1u << exponent);
    return bits >> 15 ? -size : size;
}

INLINE double from_ticks(int64_t ticks, int64_t origin, double seconds, double per)
{
    /* In halves, because the difference of two far dates overflows. */
    const double high = (double)((ticks >> 32) - (origin >> 32));
    const double low = (double)((ticks & 0xffffffff) - (origin & 0xffffffff));
    return ticks == INT64_MIN ? NAN : (high * 0x1p32 + low) * seconds / per;
}

#define CONVERT_FROM(Type, address, value)                                                         \
    for (ptrdiff_t i = 0; i < count; i++) {                                                        \
        Type item;                                                                                 \
        memcpy(&item, source + (address), sizeof item);                                            \
        out[i] = (double)(value);                                                                  \
    }
/* Three loops, so that the compiler can vectorise the contiguous one. */
#define CONVERT(Type, value)                                                                       \
    if (offsets) CONVERT_FROM(Type, offsets[i], value)                                             \
    else if (stride == (ptrdiff_t)sizeof(Type)) CONVERT_FROM(Type, i * sizeof(Type), value)        \
    else CONVERT_FROM(Type, i * stride, value)                                                     \
    break

static void convert_native(const lsq_format *format, const char *source, ptrdiff_t stride,
                           const ptrdiff_t *offsets, ptrdiff_t count, double *restrict out)
{
    switch (format->type) {
    case LSQ_F64: CONVERT(double, item);
    case LSQ_F32: CONVERT(float, item);
    case LSQ_F16: CONVERT(uint16_t, from_half(item));
    case LSQ_LONG_DOUBLE: CONVERT(long double, item);
    case LSQ_BOOL: CONVERT(uint8_t, item != 0);
    case LSQ_I8: CONVERT(int8_t, item);
    case LSQ_I16: CONVERT(int16_t, item);
    case LSQ_I32: CONVERT(int32_t, item);
    case LSQ_I64: CONVERT(int64_t, item);
    case LSQ_U8: CONVERT(uint8_t, item);
    case LSQ_U16: CONVERT(uint16_t, item);
    case LSQ_U32: CONVERT(uint32_t, item);
    case LSQ_U64: CONVERT(uint64_t, item);
    case LSQ_TICKS:
        CONVERT(int64_t, from_ticks(item, format->origin, format->seconds, format->ticks));
    }
}

INLINE void reverse_bytes(const char *source, ptrdiff_t stride, const ptrdiff_t *offsets,
                          ptrdiff_t count, const int size, char *restrict out)
{
    for (ptrdiff_t i = 0; i < count; i++) {
        const char *item = source + (offsets ? offsets[i] : i * stride);
        for (int b = 0; b < size; b++) out[i * size + b] = item[size - 1 - b];
    }
}

static void convert(const lsq_format *format, const char *source, ptrdiff_t stride,
                    const ptrdiff_t *offsets, ptrdiff_t count, double *out)
{
    enum { BATCH = 64 };
    char native[BATCH * sizeof(long double)];
    if (!format->swapped) {
        convert_native(format, source, stride, offsets, count, out);
        return;
    }
    for (ptrdiff_t i = 0; i < count; i += BATCH) {
        const ptrdiff_t n = smaller(BATCH, count - i), *at = offsets ? offsets + i : NULL;
        const char *start = offsets ? source : source + i * stride;
        if (format->size == 8) reverse_bytes(start, stride, at, n, 8, native);
        else if (format->size == 4) reverse_bytes(start, stride, at, n, 4, native);
        else reverse_bytes(start, stride, at, n, format->size, native);
        convert_native(format, native, format->size, NULL, n, out + i);
    }
}

static void pack_column(const double *source, ptrdiff_t count, double scale, double offset,
                        double *out)
{
    const vec a = v_set(scale), b = v_set(offset);
    ptrdiff_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        UNROLL for (int d = 0; d < 4 * LANES; d += LANES)
            v_store(out + i + d, v_fms(v_load(source + i + d), a, b));
    for (; i + LANES <= count; i += LANES) v_store(out + i, v_fms(v_load(source + i), a, b));
    for (; i < count; i++) out[i] = source[i] * scale - offset;
}

static void fill(double value, ptrdiff_t count, double *out)
{
    for (ptrdiff_t i = 0; i < count; i++) out[i] = value;
}

/* Fetches the vector of rows that lies `ahead` rows on, which may be past the end. */
INLINE void fetch_rows(const double *first, ptrdiff_t stride, ptrdiff_t ahead)
{
    for (ptrdiff_t j = 0; ahead && j < LANES * stride; j += 8)
        prefetch((const void *)((uintptr_t)first + 8 * (ahead * stride + j)));
}

/* Whole vectors of rows that hold `columns` values and nothing between. */
INLINE void pack_records(const double *source, ptrdiff_t count, const int columns,
                         const double *scales, const double *offsets, double *restrict out,
                         ptrdiff_t ld, ptrdiff_t ahead)
{
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        vec v[4];
        fetch_rows(source + i * columns, columns, ahead);
        UNROLL for (int j = 0; j < 4; j++)
            if (j < columns) v[j] = v_load(source + i * columns + j * LANES);
        v_deinterleave(v, columns);
        UNROLL for (int j = 0; j < 4; j++)
            if (j < columns)
                v_store(out + j * ld + i, v_fms(v[j], v_set(scales[j]), v_set(offsets[j])));
    }
}

/* LANES rows of up to LANES columns. */
INLINE void pack_square(const double *source, ptrdiff_t stride, ptrdiff_t columns, const int whole,
                        const double *scales, const double *offsets, double *restrict out,
                        ptrdiff_t ld, ptrdiff_t ahead)
{
    const vec a = whole ? v_load(scales) : v_load_n(scales, columns);
    const vec b = whole ? v_load(offsets) : v_load_n(offsets, columns);
    vec v[LANES];
    fetch_rows(source, stride, ahead);
    UNROLL for (int i = 0; i < LANES; i++)
        v[i] = v_fms(whole ? v_load(source + i * stride) : v_load_n(source + i * stride, columns),
                     a, b);
    v_transpose(v);
    UNROLL for (int j = 0; j < LANES; j++)
        if (whole || j < columns) v_store(out + j * ld, v[j]);
}

static void pack_rows(const double *source, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t columns,
                      const double *scales, const double *offsets, double *out, ptrdiff_t ld,
                      ptrdiff_t ahead)
{
    const ptrdiff_t whole = count - count % LANES;
    if (columns == 1 && stride == 1) pack_records(source, whole, 1, scales, offsets, out, ld, ahead);
    else if (columns == 2 && stride == 2)
        pack_records(source, whole, 2, scales, offsets, out, ld, ahead);
    else if (LANES > 4 && columns == 4 && stride == 4)
        pack_records(source, whole, 4, scales, offsets, out, ld, ahead);
    else if (columns < LANES)
        for (ptrdiff_t i = 0; i < whole; i += LANES)
            pack_square(source + i * stride, stride, columns, 0, scales, offsets, out + i, ld, ahead);
    else
        /* A cache line of each column at a time. The last square overlaps the one before. */
        for (ptrdiff_t top = 0; top < whole; top += LSQ_ROW_ALIGN)
            for (ptrdiff_t next = 0; next < columns; next += LANES) {
                const ptrdiff_t j = smaller(next, columns - LANES);
                UNROLL for (int i = 0; i < LSQ_ROW_ALIGN; i += LANES)
                    if (top + i < whole)
                        pack_square(source + (top + i) * stride + j, stride, LANES, 1, scales + j,
                                    offsets + j, out + j * ld + top + i, ld, j ? 0 : ahead);
            }
    for (ptrdiff_t i = whole; i < count; i++)
        for (ptrdiff_t j = 0; j < columns; j++)
            out[j * ld + i] = source[i * stride + j] * scales[j] - offsets[j];
}

/* Four rows, a vector of columns at a time. */
INLINE void add_four_rows(const double *source, ptrdiff_t step, ptrdiff_t columns,
                          const double *scales, const double *offsets, const double *coef,
                          double *out)
{
    vec sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    const ptrdiff_t rest = columns % LANES;
    ptrdiff_t j = 0;
    for (; j < columns - rest; j += LANES)
        UNROLL for (int i = 0; i < 4; i++) {
            const vec x = v_fms(v_load(source + i * step + j), v_load(scales + j), v_load(offsets + j));
            sums[i] = v_fma(x, v_load(coef + j), sums[i]);
        }
    if (rest) {
        const vec a = v_load_n(scales + j, rest), b = v_load_n(offsets + j, rest);
        const vec c = v_load_n(coef + j, rest);
        UNROLL for (int i = 0; i < 4; i++)
            sums[i] = v_fma(v_fms(v_load_n(source + i * step + j, rest), a, b), c, sums[i]);
    }
    v_add_sums4(out, sums[0], sums[1], sums[2], sums[3]);
}

INLINE void add_columns(const double *source, ptrdiff_t step, ptrdiff_t count, const int columns,
                        const double *scales, const double *offsets, const double *coef,
                        double *restrict out)
{
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const ptrdiff_t n = smaller(LANES, count - i);
        vec sum = n == LANES ? v_load(out + i) : v_load_n(out + i, n);
        UNROLL for (int j = 0; j < 4; j++)
            if (j < columns) {
                const double *at = source + j * step + i;
                const vec x = n == LANES ? v_load(at) : v_load_n(at, n);
                sum = v_fma(v_fms(x, v_set(scales[j]), v_set(offsets[j])), v_set(coef[j]), sum);
            }
        if (n == LANES) v_store(out + i, sum);
        else v_store_n(out + i, sum, n);
    }
}

static void add_product(const double *source, ptrdiff_t row_step, ptrdiff_t column_step,
                        ptrdiff_t count, ptrdiff_t columns, const double *scales,
                        const double *offsets, const double *coef, double *out)
{
    ptrdiff_t i = 0, j = 0;
    if (row_step == 1) {
        for (; j + 4 <= columns; j += 4)
            add_columns(source + j * column_step, column_step, count, 4, scales + j, offsets + j,
                        coef + j, out);
        for (; j < columns; j++)
            add_columns(source + j * column_step, 0, count, 1, scales + j, offsets + j, coef + j, out);
        return;
    }
    for (; i + 4 <= count; i += 4)
        add_four_rows(source + i * row_step, row_step, columns, scales, offsets, coef, out + i);
    for (; i < count; i++) { /* the same row four times, so that it rounds as any other */
        double four[4] = {out[i], 0, 0, 0};
        add_four_rows(source + i * row_step, 0, columns, scales, offsets, coef, four);
        out[i] = four[0];
    }
}

static void leave_out_masked(const char *mask_bytes, ptrdiff_t stride, const ptrdiff_t *offsets,
                             ptrdiff_t count, double *restrict keep)
{
    if (offsets)
        for (ptrdiff_t i = 0; i < count; i++) keep[i] *= !mask_bytes[offsets[i]];
    else if (stride == 1)
        for (ptrdiff_t i = 0; i < count; i++) keep[i] *= !mask_bytes[i];
    else
        for (ptrdiff_t i = 0; i < count; i++) keep[i] *= !mask_bytes[i * stride];
}

static void leave_out_nan(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                          double *keep)
{
    for (ptrdiff_t j = 0; j < columns; j++)
        for (ptrdiff_t i = 0; i < rows; i += LANES) {
            const vec x = v_load(tile + j * ld + i);
            v_store(keep + i, v_select(v_eq(x, x), v_load(keep + i), v_zero()));
        }
}

/* The mantissas cannot overflow, because tiles have under 1024 rows. */
INLINE double log_of_product(vec mantissas, vec exponents)
{
    return log(v_product(mantissas)) + v_sum(exponents) * 0.6931471805599453;
}

INLINE void widen_range(lsq_tally *tally, vec lowest, vec highest)
{
    if (v_smallest(lowest) < tally->lowest) tally->lowest = v_smallest(lowest);
    if (v_largest(highest) > tally->highest) tally->highest = v_largest(highest);
}

INLINE void make_weights_of(double *weights, double *keep, ptrdiff_t rows, const int are_sigmas,
                            double scale, lsq_tally *tally)
{
    const vec one = v_set(1), zero = v_zero();
    vec count = zero, sum = zero, exponents = zero, mantissas = one;
    vec lowest = v_set(INFINITY), highest = zero;
    for (ptrdiff_t i = 0; i < rows; i += LANES) {
        const vec given = v_load(weights + i);
        vec kept = v_load(keep + i), w;
        mask usable;
        if (are_sigmas) w = v_div(v_set(scale), given), w = v_mul(w, w);
        else w = v_mul(given, v_set(scale)), kept = v_select(v_eq(given, zero), zero, kept);
        usable = v_lt(zero, kept);
        /* A weight too small to matter still counts as a row. */
        w = v_select(usable, v_select(v_lt(w, v_set(0x1p-1000)), v_set(0x1p-1000), w), zero);
        v_store(keep + i, kept), v_store(weights + i, w);
        count = v_add(count, kept), sum = v_add(sum, w);
        lowest = v_min(lowest, v_select(usable, given, v_set(INFINITY)));
        highest = v_max(highest, v_select(usable, given, zero));
        w = v_select(usable, w, one);
        exponents = v_add(exponents, v_exponent(w)), mantissas = v_mul(mantissas, v_mantissa(w));
    }
    tally->count += v_sum(count), tally->sum += v_sum(sum);
    tally->log_sum += log_of_product(mantissas, exponents);
    widen_range(tally, lowest, highest);
}

/* The same for the usual tile, whose values are all usable and so moderate that four of them
 * multiply without overflow. Otherwise changes nothing, and returns 0. */
static int make_ordinary_weights(double *weights, ptrdiff_t rows, int are_sigmas, lsq_tally *tally)
{
    vec sum = v_zero(), exponents = v_zero(), mantissas = v_set(1);
    vec lowest = v_set(INFINITY), highest = v_zero();
    for (ptrdiff_t i = 0; i < rows; i += 4 * LANES) {
        const vec a = v_load(weights + i), b = v_load(weights + i + LANES);
        const vec c = v_load(weights + i + 2 * LANES), d = v_load(weights + i + 3 * LANES);
        const vec product = v_mul(v_mul(a, b), v_mul(c, d));
        sum = v_add(sum, v_add(v_add(a, b), v_add(c, d)));
        lowest = v_min(lowest, v_min(v_min(a, b), v_min(c, d)));
        highest = v_max(highest, v_max(v_max(a, b), v_max(c, d)));
        exponents = v_add(exponents, v_exponent(product));
        mantissas = v_mul(mantissas, v_mantissa(product));
    }
    if (!(v_smallest(lowest) > 1e-70 && v_sum(sum) < 1e70)) return 0;
    if (are_sigmas) sum = v_zero();
    for (ptrdiff_t i = 0; are_sigmas && i < rows; i += LANES) {
        const vec root = v_div(v_set(1), v_load(weights + i)), w = v_mul(root, root);
        v_store(weights + i, w);
        sum = v_add(sum, w);
    }
    tally->count += (double)rows, tally->sum += v_sum(sum);
    tally->log_sum += (are_sigmas ? -2 : 1) * log_of_product(mantissas, exponents);
    widen_range(tally, lowest, highest);
    return 1;
}

static void make_weights(double *weights, double *keep, ptrdiff_t rows, int all_kept, int are_sigmas,
                         double scale, lsq_tally *tally)
{
    if (all_kept && scale == 1 && rows % (4 * LANES) == 0 &&
        make_ordinary_weights(weights, rows, are_sigmas, tally))
        return;
    if (are_sigmas) make_weights_of(weights, keep, rows, 1, scale, tally);
    else make_weights_of(weights, keep, rows, 0, scale, tally);
}

static void scale_rows(double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                       const double *factors)
{
    for (ptrdiff_t i = 0; i < rows; i += LANES) {
        const vec factor = v_load(factors + i);
        const mask cleared = v_eq(factor, v_zero());
        for (ptrdiff_t j = 0; j < columns; j++) {
            double *x = tile + j * ld + i;
            v_store(x, v_select(cleared, v_zero(), v_mul(v_load(x), factor)));
        }
    }
}

static void roots(const double *values, ptrdiff_t rows, double *out)
{
    for (ptrdiff_t i = 0; i < rows; i += LANES) v_store(out + i, v_sqrt(v_load(values + i)));
}

static double sum(const double *values, ptrdiff_t rows)
{
    vec total = v_zero();
    for (ptrdiff_t i = 0; i < rows; i += LANES) total = v_add(total, v_load(values + i));
    return v_sum(total);
}

static void survey(const double *column, const double *weights, double scale, ptrdiff_t rows,
                   double *out)
{
    vec least = v_set(INFINITY), greatest = v_set(-INFINITY), total = v_zero();
    for (ptrdiff_t i = 0; i < rows; i += LANES) {
        const vec x = v_load(column + i), w = v_load(weights + i);
        const mask usable = v_lt(v_zero(), w);
        least = v_min(least, v_select(usable, x, v_set(INFINITY)));
        greatest = v_max(greatest, v_select(usable, x, v_set(-INFINITY)));
        total = v_add(total, v_select(usable, v_mul(x, v_mul(w, v_set(scale))), v_zero()));
    }
    out[0] = v_smallest(least), out[1] = v_largest(greatest), out[2] = v_sum(total);
}

const lsq_load_kernels KERNEL_TABLE(lsq_load) = {
    convert, pack_column, fill, pack_rows, add_product, leave_out_masked, leave_out_nan,
    make_weights, scale_rows, roots, sum, survey,
};
