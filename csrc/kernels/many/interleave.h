/* From the members' own rows to vectors that have one member in each lane. */
#ifndef LSQ_INTERLEAVE_H
#define LSQ_INTERLEAVE_H

#include "finish.h"

/* Where the next value goes. */
typedef struct {
    vec *row;
    ptrdiff_t j;
} Place;

INLINE void put(Place *to, vec value, const ptrdiff_t pitch, const ptrdiff_t *places,
                ptrdiff_t step)
{
    if (pitch == 1) *to->row = value;
    else if (places[to->j] >= 0) to->row[places[to->j]] = value;
    if (pitch == 1 || ++to->j == pitch) to->j = 0, to->row += step;
}

INLINE void interleave_for(const double *const *lanes, ptrdiff_t count, const ptrdiff_t pitch,
                           const ptrdiff_t *places, vec *out, ptrdiff_t step)
{
    const double *from[LANES];
    Place to = {out, 0};
    ptrdiff_t i = 0;
    vec v[LANES];
    UNROLL for (int l = 0; l < LANES; l++) from[l] = lanes[l];
    for (; i + LANES <= count; i += LANES) {
        UNROLL for (int l = 0; l < LANES; l++) v[l] = v_load(from[l] + i);
        v_transpose(v);
        UNROLL for (int l = 0; l < LANES; l++) put(&to, v[l], pitch, places, step);
    }
    if (i == count) return;
    UNROLL for (int l = 0; l < LANES; l++) v[l] = v_load_n(from[l] + i, count - i);
    v_transpose(v);
    UNROLL for (int l = 0; l < LANES; l++) if (l < count - i) put(&to, v[l], pitch, places, step);
}

static void interleave(const double *const *lanes, ptrdiff_t count, ptrdiff_t pitch,
                       const ptrdiff_t *places, double *out, ptrdiff_t step)
{
    if (pitch == 1) interleave_for(lanes, count, 1, NULL, (vec *)out, step / LANES);
    else interleave_for(lanes, count, pitch, places, (vec *)out, step / LANES);
}

#endif
