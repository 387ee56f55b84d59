/* Moving members into lanes and out, and judging their results. */
#include "lockstep.h"

#include "simd.h"

#define TINY 4 /* up to here a matrix stays in registers */

/* to[i] = value i of each of LANES members, for i below count. */
INLINE void load_block(vec *to, const double *from, ptrdiff_t step, const int count)
{
    vec block[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++)
        block[lane] = count == LANES ? v_load(from + lane * step)
                                     : v_load_n(from + lane * step, count);
    v_transpose(block);
    UNROLL for (int i = 0; i < LANES; i++)
        if (i < count) to[i] = block[i];
}

INLINE void store_block(double *to, ptrdiff_t step, const vec *from, const int count)
{
    vec block[LANES];
    UNROLL for (int i = 0; i < LANES; i++) block[i] = i < count ? from[i] : v_zero();
    v_transpose(block);
    if (count == LANES) {
        UNROLL for (int lane = 0; lane < LANES; lane++) v_store(to + lane * step, block[lane]);
    } else { /* masked stores are slow on some CPUs */
        double values[LANES][LANES];
        UNROLL for (int i = 0; i < LANES; i++)
            if (i < count) v_store(values[i], from[i]);
        UNROLL for (int lane = 0; lane < LANES; lane++)
            UNROLL for (int i = 0; i < LANES; i++)
                if (i < count) to[lane * step + i] = values[i][lane];
    }
}

/* The last block overlaps the one before it, which is cheaper than a partial one. */
INLINE void load_members(vec *to, const double *from, ptrdiff_t step, const int count)
{
    if (count < LANES) {
        load_block(to, from, step, count);
        return;
    }
    for (int i = 0; i + LANES < count; i += LANES) load_block(to + i, from + i, step, LANES);
    load_block(to + count - LANES, from + count - LANES, step, LANES);
}

INLINE void store_members(double *to, ptrdiff_t step, const vec *from, const int count)
{
    if (count < LANES) {
        store_block(to, step, from, count);
        return;
    }
    for (int i = 0; i + LANES < count; i += LANES) store_block(to + i, step, from + i, LANES);
    store_block(to + count - LANES, step, from + count - LANES, LANES);
}

/* The same for the group from member `first`, while the next group is fetched. */
INLINE void load_group(vec *to, const Lockstep *job, const double *from, ptrdiff_t step,
                       ptrdiff_t first, const int count)
{
    if (count > TINY * TINY && first + LANES < job->count)
        for (int lane = 0; lane < LANES; lane++)
            for (int i = 0; i < count; i += 8) prefetch(from + (first + LANES + lane) * step + i);
    load_members(to, from + first * step, step, count);
}

INLINE mask moderate(vec size) { return v_lt(size, v_set(LSQ_SAFE_MAGNITUDE)); }

/* Sizes are sums of magnitudes, so that NaN and infinity fail every test. */
INLINE mask solution_is_safe(vec a_size, vec probe_size, vec x_size)
{
    const mask conditioned = v_lt(v_mul(a_size, probe_size), v_set(LSQ_SAFE_CONDITION));
    return m_and(conditioned, moderate(v_add(v_add(a_size, probe_size), x_size)));
}

INLINE ptrdiff_t list_doubtful(const Lockstep *job, ptrdiff_t listed, ptrdiff_t first, mask safe)
{
    const unsigned bits = m_bits(safe);
    if (bits != ALL_LANES)
        for (int lane = 0; lane < LANES; lane++)
            if (!(bits >> lane & 1)) job->doubtful[listed++] = (int32_t)(first + lane);
    return listed;
}
