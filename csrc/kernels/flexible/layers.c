#include "layers.h"

#include "decay.h"

/* The register block: rows by vectors. */
enum { HEIGHT = 6, WIDTH = REGISTERS / 8 };

INLINE vec v_tanh(vec a)
{
    const vec decay = v_decay(v_add(v_minus_abs(a), v_minus_abs(a))), square = v_mul(a, a);
    const vec size = v_div(v_sub(v_set(1), decay), v_add(v_set(1), decay));
    /* 1 - decay cancels near zero, where the series is exact. */
    const vec series = v_fma(v_mul(a, square), v_fma(square, v_set(2. / 15), v_set(-1. / 3)), a);
    const vec value = v_select(v_lt(a, v_zero()), v_sub(v_zero(), size), size);
    return v_select(v_lt(square, v_set(2e-5)), series, value);
}

static void activate(lsq_activation activation, double *values, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec a = v_load(values + i);
        if (activation == LSQ_LOGISTIC) v_store(values + i, v_logistic(a, v_decay(v_minus_abs(a))));
        if (activation == LSQ_TANH) v_store(values + i, v_tanh(a));
        if (activation == LSQ_DECAY) v_store(values + i, v_decay(a));
    }
}

#define EACH_SUM UNROLLED(r, 0, height, HEIGHT) UNROLLED(w, 0, width, WIDTH)

INLINE void multiply_block(const lsq_product *p, ptrdiff_t i, ptrdiff_t j, const int height,
                           const int width)
{
    const ptrdiff_t a_row = p->a_row, a_column = p->a_column, b_row = p->b_row, c_row = p->c_row;
    const double *a = p->a + i * a_row, *b = p->b + j;
    double *c = p->c + i * c_row + j;
    vec sums[HEIGHT][WIDTH];
    if (p->start) {
        EACH_SUM sums[r][w] = v_load(p->start + (i + r) * p->start_row + j + w * LANES);
    } else {
        EACH_SUM sums[r][w] = v_zero();
    }
    for (ptrdiff_t k = p->k; k > 0; k--, a += a_column, b += b_row) {
        EACH_SUM sums[r][w] = v_fma(v_set(a[r * a_row]), v_load(b + w * LANES), sums[r][w]);
    }
    if (p->after) {
        const double *after = p->after + i * c_row + j;
#define AFTER v_load(after + r * c_row + w * LANES)
        if (p->activation == LSQ_RELU) {
            EACH_SUM sums[r][w] = v_select(v_lt(v_zero(), AFTER), sums[r][w], v_zero());
        } else if (p->activation == LSQ_LOGISTIC) {
            EACH_SUM sums[r][w] = v_mul(sums[r][w], v_fnma(AFTER, AFTER, AFTER));
        } else if (p->activation == LSQ_TANH) {
            EACH_SUM sums[r][w] = v_mul(sums[r][w], v_fnma(AFTER, AFTER, v_set(1)));
        }
    } else if (p->activation == LSQ_RELU) {
        EACH_SUM sums[r][w] = v_max(v_zero(), sums[r][w]);
    }
    EACH_SUM v_store(c + r * c_row + w * LANES, sums[r][w]);
}

INLINE void multiply_columns(const lsq_product *p, ptrdiff_t j, const int width)
{
    ptrdiff_t i = 0;
    for (; i + HEIGHT <= p->m && p->m - i != 8; i += HEIGHT) multiply_block(p, i, j, HEIGHT, width);
    for (; i + 4 <= p->m; i += 4) multiply_block(p, i, j, 4, width);
    for (; i < p->m; i++) multiply_block(p, i, j, 1, width);
}

static void multiply(const lsq_product *product)
{
    const lsq_product p = *product;
    ptrdiff_t j = 0;
    for (; j + (WIDTH - 1) * LANES < p.n; j += WIDTH * LANES) multiply_columns(&p, j, WIDTH);
    for (; j < p.n; j += LANES) multiply_columns(&p, j, 1);
    if (!p.after && p.activation >= LSQ_LOGISTIC)
        for (ptrdiff_t i = 0; i < p.m; i++) activate(p.activation, p.c + i * p.c_row, p.n);
}

static void transpose(const double *from, ptrdiff_t from_row, ptrdiff_t n, double *to,
                      ptrdiff_t to_row)
{
    for (ptrdiff_t j = 0; j < n; j += LANES)
        for (int i = 0; i < LSQ_LAYER_PADDING; i += LANES) {
            vec square[LANES];
            UNROLL for (int k = 0; k < LANES; k++)
                square[k] = v_load(from + (i + k) * from_row + j);
            v_transpose(square);
            UNROLL for (int k = 0; k < LANES; k++) v_store(to + (j + k) * to_row + i, square[k]);
        }
}

const lsq_layer_kernels KERNEL_TABLE(lsq_layers) = {multiply, activate, transpose};
