/* Choosing among the copies of a kernel table, one for each instruction set. */
#ifndef LSQ_DISPATCH_H
#define LSQ_DISPATCH_H

/* In rising order of preference. */
enum { LSQ_ISA_BASELINE, LSQ_ISA_AVX2, LSQ_ISA_AVX512, LSQ_ISA_NEON, LSQ_ISA_COUNT };

/* Whether this build has the kernels, and this CPU and system can run them. */
int lsq_isa_supported(int isa);

/* LSQ_FAMILY(Table, name) declares the tables, and `const Table *name(int isa)` to pick one. */
#if defined(__x86_64__) || defined(_M_X64)
#define LSQ_FAMILY(Table, name)                                                                    \
    extern const Table name##_baseline, name##_avx2, name##_avx512;                                \
    static inline const Table *name(int isa)                                                       \
    {                                                                                              \
        if (isa == LSQ_ISA_AVX512) return &name##_avx512;                                          \
        return isa == LSQ_ISA_AVX2 ? &name##_avx2 : &name##_baseline;                              \
    }
#elif defined(__aarch64__)
#define LSQ_FAMILY(Table, name)                                                                    \
    extern const Table name##_baseline, name##_neon;                                               \
    static inline const Table *name(int isa)                                                       \
    {                                                                                              \
        return isa == LSQ_ISA_NEON ? &name##_neon : &name##_baseline;                              \
    }
#else
#define LSQ_FAMILY(Table, name)                                                                    \
    extern const Table name##_baseline;                                                            \
    static inline const Table *name(int isa) { return (void)isa, &name##_baseline; }
#endif

#endif
