/* The only use of OpenMP. Without it, everything runs on the calling thread. */
#ifndef LSQ_THREADS_H
#define LSQ_THREADS_H

#include <stddef.h>

typedef void (*lsq_task)(void *job, ptrdiff_t index, int thread);

/* Call once, before any other function here. */
void lsq_threads_init(void);
int lsq_has_openmp(void);
int lsq_max_threads(void);

/* Run task(job, i, thread) for every i below n_tasks, in any order. The caller is thread 0. */
void lsq_run_tasks(lsq_task task, void *job, ptrdiff_t n_tasks, int n_threads);

/* Wall-clock seconds from an arbitrary start. */
double lsq_seconds(void);

#endif
