#define _GNU_SOURCE
#include "trap.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <unwind.h>

static const int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
enum { SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS, STACK_BYTES = 1 << 16, MOST_PARTS = 4 };

typedef struct {
  sigjmp_buf exit;
  volatile opsdk_outcome outcome;
} trap;

static __thread trap *volatile running;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int users;
static struct sigaction displaced[SIGNAL_COUNT];

static void restore_handlers(void) {
  for (int k = 0; k < SIGNAL_COUNT; ++k) sigaction(SIGNALS[k], &displaced[k], NULL);
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *unused) {
  volatile opsdk_outcome *outcome = &running->outcome;
  int is_exact; /* Otherwise it is a return address, which follows the call. */
  uintptr_t address = _Unwind_GetIPInfo(frame, &is_exact);
  outcome->stack[outcome->depth++] = address - !is_exact;
  bool is_full = outcome->depth == sizeof outcome->stack / sizeof *outcome->stack;
  return is_full ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void on_signal(int signal, siginfo_t *info, void *context) {
  if (!running) { /* Another thread's fault, which is for whoever would have had it. */
    restore_handlers();
    if (info->si_code <= 0 || signal == SIGTRAP) raise(signal); /* Any other will recur. */
    return;
  }
  if (!running->outcome.signal) { /* Walking a ruined stack may fault again, which ends the walk. */
    running->outcome.signal = signal;
    running->outcome.address = (uintptr_t)info->si_addr;
    _Unwind_Backtrace(note_frame, NULL);
  }
  siglongjmp(running->exit, 1);
}

/* Around each launch, because faulthandler displaces handlers that were installed once. */
static void install(void) {
  struct sigaction action = {.sa_sigaction = on_signal,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
  pthread_mutex_lock(&mutex);
  if (!users++)
    for (int k = 0; k < SIGNAL_COUNT; ++k) sigaction(SIGNALS[k], &action, &displaced[k]);
  pthread_mutex_unlock(&mutex);
}

static void uninstall(void) {
  pthread_mutex_lock(&mutex);
  if (!--users) restore_handlers();
  pthread_mutex_unlock(&mutex);
}

/* A jump out of a task would leave the pool busy. The loop is still cut into parts, and the last
 * runs first, so that a kernel that counts on their order is wrong every time. */
static void in_turn(int64_t count, int64_t grain, opsdk_task task, void *context) {
  if (count <= 0) return;
  int64_t parts = count / (grain > 1 ? grain : 1);
  parts = parts < 1 ? 1 : parts > MOST_PARTS ? MOST_PARTS : parts;
  for (int64_t end = count, begin; parts; end = begin, --parts) {
    begin = end - end / parts;
    task(context, begin, end);
  }
}

/* A frame that is too large may reach some way beyond the stack's end before it is touched. */
static bool is_beyond_stack(uintptr_t address) {
  pthread_attr_t attributes;
  void *lowest;
  size_t bytes;
  if (pthread_getattr_np(pthread_self(), &attributes)) return false;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return address - ((uintptr_t)lowest - STACK_BYTES) < 2 * STACK_BYTES;
}

opsdk_outcome opsdk_trap(opsdk_kernel kernel, opsdk_call *call) {
  /* The handler needs a stack of its own if the kernel overflows this one. */
  stack_t spare = {.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES}, usual;
  if (!spare.ss_sp) return (opsdk_outcome){.status = OPSDK_RESOURCE_EXHAUSTED};
  sigaltstack(&spare, &usual);
  install();
  call->parallel_for = in_turn;

  trap self = {.outcome = {0}}, *outer = running;
  running = &self;
  if (!sigsetjmp(self.exit, 1)) self.outcome.status = kernel(call);
  running = outer;
  if (self.outcome.signal == SIGSEGV)
    self.outcome.has_overflowed_stack = is_beyond_stack(self.outcome.address);

  uninstall();
  sigaltstack(&usual, NULL);
  free(spare.ss_sp);
  return self.outcome;
}
