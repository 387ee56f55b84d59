#include "dispatch.h"

#if defined(_M_X64) && !defined(__GNUC__)
#include <intrin.h>

static int has_all(unsigned long long bits, unsigned long long wanted)
{
    return (bits & wanted) == wanted;
}

int lsq_isa_supported(int isa)
{
    int basic[4], extended[4];
    if (isa == LSQ_ISA_BASELINE) return 1;
    __cpuid(basic, 0);
    if (basic[0] < 7) return 0;
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    /* FMA, OSXSAVE and AVX; XCR0 then says which registers the system saves. */
    if (!has_all((unsigned)basic[2], 1u << 12 | 1u << 27 | 1u << 28)) return 0;
    if (!has_all(_xgetbv(0), 0x06) || !has_all((unsigned)extended[1], 1u << 5)) return 0;
    if (isa == LSQ_ISA_AVX2) return 1;
    /* AVX-512 F, DQ, BW and VL. */
    return isa == LSQ_ISA_AVX512 && has_all(_xgetbv(0), 0xe6) &&
           has_all((unsigned)extended[1], 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31);
}

#else

int lsq_isa_supported(int isa)
{
#if defined(__x86_64__)
    /* These builtins also check that the system saves the wide registers. */
    const int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == LSQ_ISA_AVX2) return avx2;
    if (isa == LSQ_ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (isa == LSQ_ISA_NEON) return 1;
#endif
    return isa == LSQ_ISA_BASELINE;
}

#endif
