/* A caller posts its job and starts on the tasks at once. Workers join while tasks remain, so the
 * caller never waits for one that is asleep, busy with another job, or could not be started. */
#include "threads.h"

#include "system.h"

typedef struct Job {
    lsq_task task;
    void *data;
    ptrdiff_t n_tasks;
    int n_threads, n_joined; /* both count the caller */
    int allowance;           /* of each task */
    struct Job *next;
    /* Every task writes the first, and its caller spins on the second: a cache line for each. */
    char before[64];
    Counter n_taken;
    char between[64];
    Counter n_helping, nanoseconds_worked;
} Job;

static struct {
    Lock lock;
    Condition posted, finished;
    Job *open; /* the jobs with room for another thread */
    int n_workers, n_asleep, callers_cpu;
    Counter n_open, n_callers_asleep;
} pool;

static THREAD_LOCAL int allowance;

/* Jobs often come in quick runs, so threads look this long before they sleep. Any longer would
 * hold cores that BLAS or another process wants. */
static const double SPIN_SECONDS = 3e-4;

/* A forked child has none of the workers, and another thread may have held the lock. */
static void reset_pool(void)
{
    reset_lock(&pool.lock);
    reset_condition(&pool.posted);
    reset_condition(&pool.finished);
    pool.open = NULL;
    pool.n_workers = pool.n_asleep = 0;
    pool.n_open = pool.n_callers_asleep = 0;
}

void lsq_threads_init(void)
{
    reset_pool();
    after_each_fork(reset_pool);
}

int lsq_allowance(void) { return allowance; }
double lsq_seconds(void) { return wall_seconds(); }

static int keep_spinning(double until)
{
    for (int i = 0; i < 4; i++) relax();
    return wall_seconds() < until;
}

/* The lock is held only briefly, which is not worth a sleep. */
static void lock_pool(void)
{
    for (int i = 0; i < 100; i++, relax())
        if (try_lock(&pool.lock)) return;
    lock(&pool.lock);
}

static void take_tasks(Job *job, int thread)
{
    const double before = thread_seconds();
    const int own = allowance;
    allowance = job->allowance;
    for (int64_t taken; (taken = add(&job->n_taken, 1)) <= job->n_tasks;)
        job->task(job->data, (ptrdiff_t)taken - 1, thread);
    allowance = own;
    add(&job->nanoseconds_worked, (int64_t)(1e9 * (thread_seconds() - before)));
}

/* With the lock held. */
static void close_job(Job *job)
{
    Job **link = &pool.open;
    while (*link && *link != job) link = &(*link)->next;
    if (!*link) return;
    *link = job->next;
    add(&pool.n_open, -1);
}

static void sleep_and_unlock(void)
{
    pool.n_asleep++;
    wait_for(&pool.posted, &pool.lock);
    pool.n_asleep--;
    const int taken = pool.callers_cpu;
    unlock(&pool.lock);
    /* In a virtual machine, Linux often wakes a thread on its waker's CPU while others are idle. */
    leave_cpu(taken);
}

static Job *join_a_job(int *thread)
{
    double until = wall_seconds() + SPIN_SECONDS;
    for (;;) {
        while (!peek(&pool.n_open) && keep_spinning(until)) continue;
        /* Dozens of workers see a job at once, and most will find it full: they must not queue. */
        if (!try_lock(&pool.lock)) {
            if (keep_spinning(until)) continue;
            lock_pool();
        }
        if (pool.open) break;
        if (wall_seconds() < until) {
            unlock(&pool.lock);
            continue;
        }
        sleep_and_unlock();
        until = wall_seconds() + SPIN_SECONDS;
    }
    Job *job = pool.open;
    *thread = job->n_joined++;
    add(&job->n_helping, 1);
    if (job->n_joined == job->n_threads) close_job(job);
    unlock(&pool.lock);
    return job;
}

THREAD_MAIN(work)
{
    for (int thread;;) {
        Job *job = join_a_job(&thread);
        take_tasks(job, thread);
        /* The job is on its caller's stack, and may be gone once the count is zero. */
        if (add(&job->n_helping, -1) == 0 && add(&pool.n_callers_asleep, 0)) {
            lock_pool();
            wake_all(&pool.finished);
            unlock(&pool.lock);
        }
    }
    return 0;
}

static void post(Job *job)
{
    lock_pool();
    while (pool.n_workers < job->n_threads * job->allowance - 1 && start_thread(work))
        pool.n_workers++;
    pool.callers_cpu = current_cpu();
    job->next = pool.open;
    pool.open = job;
    add(&pool.n_open, 1);
    const int wanted = job->n_threads - 1, n_asleep = pool.n_asleep;
    unlock(&pool.lock);
    if (n_asleep > wanted)
        for (int i = 0; i < wanted; i++) wake_one(&pool.posted);
    else if (n_asleep)
        wake_all(&pool.posted);
}

static void wait_for_helpers(Job *job)
{
    const double until = wall_seconds() + SPIN_SECONDS;
    lock_pool();
    close_job(job);
    unlock(&pool.lock);
    while (peek(&job->n_helping) && keep_spinning(until)) continue;
    if (add(&job->n_helping, 0) == 0) return;
    lock_pool();
    add(&pool.n_callers_asleep, 1);
    while (add(&job->n_helping, 0)) wait_for(&pool.finished, &pool.lock);
    add(&pool.n_callers_asleep, -1);
    unlock(&pool.lock);
}

/* When other work holds the cores, waiting for a worker costs more than the worker saves.
 * So parallel runs keep an account of the time they gain, and an overdraft buys a spell on one
 * thread. One overdraft may be chance, so spells grow only while more follow. Races on these
 * numbers can only misjudge a spell, and never change a result. */
static const double MOST_CREDIT = 2e-3, MOST_SPELL_PER_LOSS = 64, LONGEST_SPELL = 0.1;
/* A job that lasts this long can afford to find out whether the cores are free again. */
static const double LONG_JOB = 0.02;
static volatile double credit = 2e-3, spell_per_loss = 1, alone_until;

static void settle_account(double worked, double waited)
{
    /* Threads work a little slower than one alone would, so their time is discounted. */
    const double balance = credit + 0.8 * worked - waited, spell = -spell_per_loss * balance;
    credit = balance < 0 ? 0 : balance < MOST_CREDIT ? balance : MOST_CREDIT;
    if (balance >= MOST_CREDIT) spell_per_loss = 1;
    if (balance >= 0) return;
    alone_until = wall_seconds() + (spell < LONGEST_SPELL ? spell : LONGEST_SPELL);
    if (spell_per_loss < MOST_SPELL_PER_LOSS) spell_per_loss *= 4;
}

static void share_tasks(lsq_task task, void *data, ptrdiff_t n_tasks, int n_threads)
{
    double start = wall_seconds();
    const double give_up = start + LONG_JOB;
    ptrdiff_t first = 0;
    for (; first < n_tasks && start < alone_until && start < give_up; start = wall_seconds())
        task(data, first++, 0);
    if (n_tasks - first == 1) task(data, first, 0);
    if (n_tasks - first <= 1) return;
    const int n_busy = n_tasks - first < n_threads ? (int)(n_tasks - first) : n_threads;
    Job job = {task, data, n_tasks, n_busy, 1, n_threads / n_busy, .n_taken = first};
    post(&job);
    take_tasks(&job, 0);
    wait_for_helpers(&job);
    if (job.n_joined > 1 && !allowance)
        settle_account(1e-9 * (double)job.nanoseconds_worked, wall_seconds() - start);
}

void lsq_run_tasks(lsq_task task, void *job, ptrdiff_t n_tasks, int n_threads)
{
    if (allowance && allowance < n_threads) n_threads = allowance;
    if (n_threads > 1 && n_tasks > 1)
        share_tasks(task, job, n_tasks, n_threads);
    else
        for (ptrdiff_t i = 0; i < n_tasks; i++) task(job, i, 0);
}
