/* setup.py includes this first in every file, for the rules that no one flag states everywhere. */

/* A thread may have as little as 128 KB of stack, as on musl. */
#if defined(__clang__)
#pragma clang diagnostic error "-Wframe-larger-than="
#elif defined(__GNUC__) && !defined(__SANITIZE_ADDRESS__)
#pragma GCC diagnostic error "-Wframe-larger-than=49152"
#endif

/* Before Visual Studio 2022, /fp:precise still fuses products into sums. */
#if defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)
#endif
