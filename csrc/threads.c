#include "threads.h"

#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#ifndef _WIN32
#include <pthread.h>
#endif

/* A forked child inherits the pool's bookkeeping but not its threads, and would wait for them
 * for ever. Staying on one thread is the cure that works with both GCC's and LLVM's runtime. */
static int forked;

#ifdef _WIN32
void lsq_threads_init(void) {}
#else
static void note_fork(void) { forked = 1; }
void lsq_threads_init(void) { pthread_atfork(NULL, NULL, note_fork); }
#endif

int lsq_has_openmp(void) { return 1; }
int lsq_max_threads(void) { return forked || omp_in_parallel() ? 1 : omp_get_max_threads(); }

#else

void lsq_threads_init(void) {}
int lsq_has_openmp(void) { return 0; }
int lsq_max_threads(void) { return 1; }

#endif

void lsq_run_tasks(lsq_task task, void *job, ptrdiff_t n_tasks, int n_threads)
{
    ptrdiff_t i;
#ifdef _OPENMP
    if (n_threads > 1 && n_tasks > 1) {
#pragma omp parallel for schedule(dynamic) num_threads(n_threads)
        for (i = 0; i < n_tasks; i++) task(job, i, omp_get_thread_num());
        return;
    }
#endif
    (void)n_threads;
    for (i = 0; i < n_tasks; i++) task(job, i, 0);
}

double lsq_seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
