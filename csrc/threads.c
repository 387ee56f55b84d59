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
void lsq_threads_init(void)
{
    omp_get_max_threads(); /* LLVM's runtime reads its settings on first use */
    pthread_atfork(NULL, NULL, note_fork);
}
#endif

int lsq_has_openmp(void) { return 1; }
int lsq_max_threads(void) { return forked || omp_in_parallel() ? 1 : omp_get_max_threads(); }

#else

void lsq_threads_init(void) {}
int lsq_has_openmp(void) { return 0; }
int lsq_max_threads(void) { return 1; }

#endif

double lsq_seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#ifdef _OPENMP

/* When other work holds the cores, waiting for a worker costs more than the worker saves.
 * So parallel runs keep an account of the time they gain, and an overdraft buys a spell on one
 * thread. Races on these two numbers can only misjudge a spell, and never change a result. */
static const double MOST_CREDIT = 2e-3, SPELL_PER_LOSS = 50, LONGEST_SPELL = 0.1;
/* A job that lasts this long can afford to find out whether the cores are free again. */
static const double LONG_JOB = 0.02;
static volatile double credit = 2e-3, alone_until;

static double thread_seconds(void)
{
#ifdef CLOCK_THREAD_CPUTIME_ID
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
#else
    return omp_get_wtime();
#endif
}

static void settle_account(double worked, double waited)
{
    /* Threads work a little slower than one alone would, so their time is discounted. */
    const double balance = credit + 0.8 * worked - waited, spell = -SPELL_PER_LOSS * balance;
    credit = balance < 0 ? 0 : balance < MOST_CREDIT ? balance : MOST_CREDIT;
    if (balance < 0) alone_until = omp_get_wtime() + (spell < LONGEST_SPELL ? spell : LONGEST_SPELL);
}

static void share_tasks(lsq_task task, void *job, ptrdiff_t n_tasks, int n_threads)
{
    double start = omp_get_wtime(), worked = 0;
    const double give_up = start + LONG_JOB;
    ptrdiff_t first = 0;
    for (; first < n_tasks && start < alone_until && start < give_up; start = omp_get_wtime())
        task(job, first++, 0);
    if (first == n_tasks) return;
#pragma omp parallel num_threads(n_threads) reduction(+ : worked)
    {
        const double before = thread_seconds();
        ptrdiff_t i;
#pragma omp for schedule(dynamic) nowait
        for (i = first; i < n_tasks; i++) task(job, i, omp_get_thread_num());
        worked += thread_seconds() - before;
    }
    if (n_tasks - first > 1) settle_account(worked, omp_get_wtime() - start);
}

#endif

void lsq_run_tasks(lsq_task task, void *job, ptrdiff_t n_tasks, int n_threads)
{
#ifdef _OPENMP
    if (n_threads > 1 && n_tasks > 1) {
        share_tasks(task, job, n_tasks, n_threads);
        return;
    }
#endif
    (void)n_threads;
    for (ptrdiff_t i = 0; i < n_tasks; i++) task(job, i, 0);
}
