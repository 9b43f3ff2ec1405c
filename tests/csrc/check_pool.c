/* The thread pool. A fault here may show as a hang, which the test's timeout ends. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver.h"
#include "runtime/pool.h"

/* The driver is linked with --wrap=pthread_create. */
static bool refuse_threads;
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
  return refuse_threads ? EAGAIN : __real_pthread_create(thread, attributes, start, argument);
}

enum { MOST = 500 };

static void visit(void *visits, int64_t begin, int64_t end) {
  REQUIRE(begin < end);
  for (int64_t i = begin; i < end; ++i) ++((int *)visits)[i];
}

static void require_each_once(int64_t count, int64_t grain, opsdk_task task) {
  int visits[MOST] = {0};
  opsdk_parallel_for(count, grain, task, visits);
  for (int64_t i = 0; i < MOST; ++i) REQUIRE(visits[i] == (i < count));
}

static void visit_and_nest(void *visits, int64_t begin, int64_t end) {
  require_each_once(20, 1, visit);
  visit(visits, begin, end);
}

static void measure(void *total, int64_t begin, int64_t end) {
  *(atomic_llong *)total += end - begin;
}

void check_pool_coverage(void) {
  if (one_in(10)) opsdk_set_thread_count(1 + (int32_t)random_below(16));
  if (one_in(10)) usleep(300); /* about as long as the workers take to fall asleep */
  require_each_once(random_below(MOST), random_below(40), one_in(4) ? visit_and_nest : visit);

  atomic_llong total = 0;
  opsdk_parallel_for(INT64_MAX, one_in(2) ? 1 : INT64_MAX, measure, &total);
  REQUIRE(total == INT64_MAX);
}

static void *call_repeatedly(void *unused) {
  for (int count = 0; count < MOST; ++count) require_each_once(count, 1 + count % 7, visit);
  return unused;
}

void check_pool_callers(void) {
  pthread_t callers[8];
  for (int i = 0; i < COUNT(callers); ++i) {
    REQUIRE(pthread_create(&callers[i], NULL, call_repeatedly, NULL) == 0);
  }
  opsdk_set_thread_count(2 + (int32_t)random_below(6));
  for (int i = 0; i < COUNT(callers); ++i) pthread_join(callers[i], NULL);
}

/* Two tasks that wait for each other, and so finish only if they get a thread each. */
typedef struct {
  atomic_int arrived;
  atomic_bool hold;
  pthread_t caller;
  sigset_t worker_mask;
} meeting;

static void meet(void *context, int64_t begin, int64_t end) {
  meeting *both = context;
  REQUIRE(end == begin + 1);
  if (!pthread_equal(pthread_self(), both->caller)) {
    pthread_sigmask(SIG_BLOCK, NULL, &both->worker_mask);
  }
  ++both->arrived;
  while (both->arrived < 2 || both->hold) sched_yield();
}

static void *convene(void *both) {
  ((meeting *)both)->caller = pthread_self();
  opsdk_parallel_for(2, 1, meet, both);
  return NULL;
}

void check_pool_fork(void) {
  opsdk_set_thread_count(2);
  meeting both = {.hold = one_in(2)};
  pthread_t other;
  REQUIRE(pthread_create(&other, NULL, convene, &both) == 0);
  while (both.arrived < 2) sched_yield();

  pid_t child = fork();
  if (child == 0) {
    convene(&(meeting){0});
    call_repeatedly(NULL);
    _exit(0);
  }
  int status;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  both.hold = false;
  pthread_join(other, NULL);
}

void check_pool_signals(void) {
  meeting both = {0};
  convene(&both);
  REQUIRE(sigismember(&both.worker_mask, SIGINT) && sigismember(&both.worker_mask, SIGALRM));
  REQUIRE(!sigismember(&both.worker_mask, SIGSEGV) && !sigismember(&both.worker_mask, SIGBUS));

  sigset_t own;
  pthread_sigmask(SIG_BLOCK, NULL, &own);
  REQUIRE(!sigismember(&own, SIGINT));
}

void check_pool_without_threads(void) {
  refuse_threads = true;
  call_repeatedly(NULL);
  refuse_threads = false;
  convene(&(meeting){0});
}
