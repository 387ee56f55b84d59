/* Threads, locks, atomic counters and clocks, under one set of names for POSIX and Windows. */
#ifndef LSQ_SYSTEM_H
#define LSQ_SYSTEM_H

#if defined(__linux__) && !defined(_GNU_SOURCE)
#define _GNU_SOURCE
#endif
#include <stdint.h>

typedef volatile int64_t Counter;
enum { STACK_BYTES = 4 << 20 };

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <windows.h>

#ifdef _MSC_VER
#define THREAD_LOCAL __declspec(thread)
#else
#define THREAD_LOCAL _Thread_local
#endif
#define EXPORTED __declspec(dllexport)

typedef SRWLOCK Lock;
typedef CONDITION_VARIABLE Condition;

static inline void reset_lock(Lock *it) { InitializeSRWLock(it); }
static inline int try_lock(Lock *it) { return TryAcquireSRWLockExclusive(it); }
static inline void lock(Lock *it) { AcquireSRWLockExclusive(it); }
static inline void unlock(Lock *it) { ReleaseSRWLockExclusive(it); }
static inline void reset_condition(Condition *it) { InitializeConditionVariable(it); }
static inline void wake_one(Condition *it) { WakeConditionVariable(it); }
static inline void wake_all(Condition *it) { WakeAllConditionVariable(it); }
static inline void wait_for(Condition *it, Lock *held)
{
    SleepConditionVariableSRW(it, held, INFINITE, 0);
}

static inline int64_t add(Counter *it, int64_t n) { return InterlockedExchangeAdd64(it, n) + n; }
static inline int64_t peek(Counter *it) { return *it; }
static inline void relax(void) { YieldProcessor(); }

#define THREAD_MAIN(name) static unsigned __stdcall name(void *unused)
static inline int start_thread(unsigned(__stdcall *body)(void *))
{
    const uintptr_t thread =
        _beginthreadex(NULL, STACK_BYTES, body, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread) CloseHandle((HANDLE)thread);
    return thread != 0;
}
static inline void after_each_fork(void (*in_child)(void)) { (void)in_child; }

static inline double wall_seconds(void)
{
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (double)ticks.QuadPart / (double)per_second.QuadPart;
}

/* Windows counts a thread's own time in steps of 16 ms, too coarse to use. */
static inline double thread_seconds(void) { return wall_seconds(); }

#else
#include <pthread.h>
#include <time.h>

#define THREAD_LOCAL _Thread_local
#define EXPORTED __attribute__((visibility("default")))

typedef pthread_mutex_t Lock;
typedef pthread_cond_t Condition;

static inline void reset_lock(Lock *it) { pthread_mutex_init(it, NULL); }
static inline int try_lock(Lock *it) { return pthread_mutex_trylock(it) == 0; }
static inline void lock(Lock *it) { pthread_mutex_lock(it); }
static inline void unlock(Lock *it) { pthread_mutex_unlock(it); }
static inline void reset_condition(Condition *it) { pthread_cond_init(it, NULL); }
static inline void wake_one(Condition *it) { pthread_cond_signal(it); }
static inline void wake_all(Condition *it) { pthread_cond_broadcast(it); }
static inline void wait_for(Condition *it, Lock *held) { pthread_cond_wait(it, held); }

static inline int64_t add(Counter *it, int64_t n)
{
    return __atomic_add_fetch(it, n, __ATOMIC_SEQ_CST);
}
static inline int64_t peek(Counter *it) { return __atomic_load_n(it, __ATOMIC_RELAXED); }
static inline void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#define THREAD_MAIN(name) static void *name(void *unused)
static inline int start_thread(void *(*body)(void *))
{
    pthread_attr_t settings;
    pthread_t thread;
    if (pthread_attr_init(&settings)) return 0;
    pthread_attr_setstacksize(&settings, STACK_BYTES);
    pthread_attr_setdetachstate(&settings, PTHREAD_CREATE_DETACHED);
    const int started = pthread_create(&thread, &settings, body, NULL) == 0;
    pthread_attr_destroy(&settings);
    return started;
}
static inline void after_each_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }

static inline double read_clock(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
static inline double wall_seconds(void) { return read_clock(CLOCK_MONOTONIC); }
static inline double thread_seconds(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

#endif

#ifdef __linux__
#include <sched.h>

static inline int current_cpu(void) { return sched_getcpu(); }

/* Move to another of the CPUs that this thread may use, if it is on that one. */
static inline void leave_cpu(int cpu)
{
    cpu_set_t allowed, others;
    if (cpu < 0 || cpu != current_cpu() || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
static inline int current_cpu(void) { return -1; }
static inline void leave_cpu(int cpu) { (void)cpu; }
#endif

#endif
