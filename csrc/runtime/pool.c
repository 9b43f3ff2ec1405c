/* One loop runs at a time, cut into chunks. Its caller takes chunks from the front and the workers
 * from the back, so the caller never waits for a worker that has not started, and repeated loops
 * tend to find their data in the same core's cache. */
#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

enum {
  MAX_THREADS = 1024,
  CHUNKS_PER_THREAD = 8,     /* enough to even out a thread that starts late */
  SPIN_NANOSECONDS = 100000, /* outlasts the Python between two calls */
};

static atomic_int thread_count = 1;

static struct pool {
  /* The loop belongs to whoever set `busy`. A worker may read it only while it holds a chunk. */
  atomic_bool busy;
  opsdk_task task;
  void *context;
  int64_t count;
  int64_t chunks;

  _Alignas(64) atomic_int unclaimed;
  atomic_int back; /* the lowest chunk that a worker has taken */
  atomic_int unfinished;

  _Alignas(64) pthread_mutex_t lock; /* for sleeping, and for changing `workers` */
  pthread_cond_t posted;
  pthread_cond_t finished;
  atomic_int workers;
  atomic_int sleepers;
  atomic_bool caller_sleeps;
} pool;

/* Also runs in a forked child, which has neither the workers nor the thread that held the pool. */
static void reset(void) {
  pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                       .posted = PTHREAD_COND_INITIALIZER,
                       .finished = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void initialise(void) {
  reset();
  pthread_atfork(NULL, NULL, reset);
}

static bool has_surplus_worker(void) { return pool.workers >= thread_count; }
static bool worker_is_wanted(void) { return pool.unclaimed > 0 || has_surplus_worker(); }
static bool loop_is_finished(void) { return pool.unfinished <= 0; }

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/* Returns false if it is time to sleep instead. */
static bool spin_until(bool (*ready)(void)) {
  if (ready()) return true;
  int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
  do {
    for (int i = 0; i < 128; ++i) {
      if (ready()) return true;
      relax();
    }
    sched_yield(); /* the thread that we wait for may need this core */
  } while (nanoseconds() < deadline);
  return false;
}

static void wake(pthread_cond_t *condition, int count) {
  /* A thread that is about to sleep holds the lock until it can hear the signal. */
  pthread_mutex_lock(&pool.lock);
  pthread_mutex_unlock(&pool.lock);
  while (count-- > 0) pthread_cond_signal(condition);
}

static bool claim_chunk(void) {
  int left = pool.unclaimed;
  while (left > 0) {
    if (atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1)) return true;
  }
  return false;
}

static int64_t chunk_start(int64_t chunk) {
  int64_t longer = pool.count % pool.chunks;
  return chunk * (pool.count / pool.chunks) + (chunk < longer ? chunk : longer);
}

/* Returns whether the loop is now finished. */
static bool run_chunk(int chunk) {
  pool.task(pool.context, chunk_start(chunk), chunk_start(chunk + 1));
  return --pool.unfinished == 0;
}

static bool retire(void) {
  if (!has_surplus_worker()) return false;
  pthread_mutex_lock(&pool.lock);
  bool surplus = has_surplus_worker();
  if (surplus) --pool.workers;
  pthread_mutex_unlock(&pool.lock);
  return surplus;
}

static void *work(void *unused) {
  while (!retire()) {
    if (claim_chunk()) {
      if (run_chunk(--pool.back) && pool.caller_sleeps) wake(&pool.finished, 1);
    } else if (!spin_until(worker_is_wanted)) {
      pthread_mutex_lock(&pool.lock);
      ++pool.sleepers;
      if (!worker_is_wanted()) pthread_cond_wait(&pool.posted, &pool.lock);
      --pool.sleepers;
      pthread_mutex_unlock(&pool.lock);
    }
  }
  return unused;
}

/* If the system refuses a thread, the others take its chunks and the next loop asks again. */
static void start_workers(int wanted) {
  /* Workers inherit this mask. Ctrl-C is for Python's threads, but a fault that is blocked kills
   * the process before any handler can report it. */
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (size_t i = 0; i < sizeof faults / sizeof *faults; ++i) sigdelset(&blocked, faults[i]);

  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_mutex_lock(&pool.lock);
  pthread_t thread;
  while (pool.workers < wanted && pthread_create(&thread, NULL, work, NULL) == 0) {
    pthread_detach(thread);
    ++pool.workers;
  }
  pthread_mutex_unlock(&pool.lock);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void wait_for_workers(void) {
  if (spin_until(loop_is_finished)) return;
  pthread_mutex_lock(&pool.lock);
  pool.caller_sleeps = true;
  while (!loop_is_finished()) pthread_cond_wait(&pool.finished, &pool.lock);
  pool.caller_sleeps = false;
  pthread_mutex_unlock(&pool.lock);
}

void opsdk_parallel_for(int64_t count, int64_t grain, opsdk_task task, void *context) {
  if (count <= 0) return;
  if (grain < 1) grain = 1;
  int threads = thread_count;
  if (count / 2 < grain || threads == 1 || atomic_exchange(&pool.busy, true)) {
    task(context, 0, count);
    return;
  }

  int chunks = threads * CHUNKS_PER_THREAD;
  if (count / grain < chunks) chunks = (int)(count / grain);
  if (chunks > threads) chunks -= chunks % threads;
  int helpers = (chunks < threads ? chunks : threads) - 1;
  if (pool.workers < helpers) start_workers(helpers);

  pool.task = task;
  pool.context = context;
  pool.count = count;
  pool.chunks = chunks;
  pool.back = chunks;
  pool.unfinished = chunks;
  pool.unclaimed = chunks; /* last, because it publishes the rest */
  if (pool.sleepers > 0) wake(&pool.posted, helpers);

  for (int front = 0; claim_chunk(); ++front) run_chunk(front);
  wait_for_workers();
  pool.busy = false;
}

int32_t opsdk_thread_count(void) { return thread_count; }

void opsdk_set_thread_count(int32_t count) {
  thread_count = count < 1 ? 1 : count > MAX_THREADS ? MAX_THREADS : count;
  if (has_surplus_worker()) wake(&pool.posted, pool.workers);
}
