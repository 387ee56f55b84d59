/* A pool of worker threads. It is not OpenMP's, whose runtimes hang in a forked child, and take
 * every other package that shares them along. */
#ifndef LSQ_THREADS_H
#define LSQ_THREADS_H

#include <stddef.h>

typedef void (*lsq_task)(void *job, ptrdiff_t index, int thread);

/* Call once, before any other function here. */
void lsq_threads_init(void);

/* Run task(job, i, thread) for every i below n_tasks, in any order, on at most n_threads.
 * The caller is thread 0, and no thread's number reaches n_tasks. Any thread may call this. Threads
 * beyond one for each task are divided among the tasks, for the jobs that those start. */
void lsq_run_tasks(lsq_task task, void *job, ptrdiff_t n_tasks, int n_threads);

/* The most threads for a job that the caller starts inside a shared task, or 0 outside one. */
int lsq_allowance(void);

/* Seconds from an arbitrary start. */
double lsq_seconds(void);

#endif
