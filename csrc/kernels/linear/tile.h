/* What the kernels of the linear pipe share.
 *
 * A tile is column-major doubles, `ld` apart. Unless a contract says otherwise, `rows` is a
 * multiple of LSQ_ROW_ALIGN, and rows past the data are zero in every column. */
#ifndef LSQ_TILE_H
#define LSQ_TILE_H

#include <stddef.h>

#include "dispatch.h"

enum { LSQ_ROW_ALIGN = 8 };

/* Memory that the next tile will be read from. Kernels fetch it while they compute. */
typedef struct {
    const char *start;
    ptrdiff_t bytes;
} lsq_span;

typedef struct {
    lsq_span *spans; /* used up as they are fetched */
    ptrdiff_t n_spans, bytes;
} lsq_ahead;

#ifdef LSQ_SIMD_H
INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* Keeps a loaded vector in a register, where the compiler would load it again for each use. */
INLINE vec v_held(vec a)
{
#if defined(__GNUC__) && defined(LSQ_AVX2)
    __asm__("" : "+x"(a));
#endif
    return a;
}

/* The bytes to fetch at each of `steps` calls of fetch_ahead. */
INLINE ptrdiff_t share_ahead(const lsq_ahead *ahead, ptrdiff_t steps)
{
    return ahead && ahead->n_spans ? ahead->bytes / steps + 64 : 0;
}

INLINE void fetch_ahead(lsq_ahead *ahead, ptrdiff_t bytes)
{
    while (bytes > 0 && ahead->n_spans) {
        lsq_span *span = ahead->spans;
        const char *start = span->start;
        const ptrdiff_t wanted = smaller(bytes, span->bytes);
        ptrdiff_t done = 0;
        for (; done < wanted; done += 64) prefetch(start + done);
        bytes -= done;
        if (done < span->bytes) span->start += done, span->bytes -= done;
        else ahead->spans++, ahead->n_spans--;
    }
}
#endif

#endif
