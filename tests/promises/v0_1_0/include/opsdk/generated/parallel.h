/* OPSDK_PARALLEL_FOR. Not part of the ABI.
 *
 * C has no closures, but OpenMP's `parallel` has the compiler make one of a statement. It then
 * calls into its runtime, which hangs after fork. So none is linked: the one function that the
 * compiler calls is defined here, on the host's pool. */
#ifndef OPSDK_GENERATED_PARALLEL_H
#define OPSDK_GENERATED_PARALLEL_H

#include "scope.h"

/* Runs the next statement for each i in [0, count), on several threads if the call is large. */
#define OPSDK_PARALLEL_FOR(i, count)                                                             \
  for (int opsdk_once = (opsdk_iterations = (count), 1); opsdk_once; opsdk_once = 0)             \
  _Pragma("omp parallel") for (int64_t i = opsdk_current->begin, opsdk_end = opsdk_current->end; \
                               i < opsdk_end; ++i)

static __thread int64_t opsdk_iterations;

typedef struct {
  opsdk_run *run;
  void (*function)(void *);
  void *captures;
} opsdk_closure;

static void opsdk_run_part(void *context, int64_t begin, int64_t end) {
  opsdk_closure *closure = context;
  opsdk_in_scope(closure->run, begin, end, closure->function, closure->captures);
}

static int64_t opsdk_elements(const opsdk_slot *slots, int64_t count) {
  int64_t total = 0;
  for (const opsdk_slot *slot = slots; slot < slots + count; ++slot)
    for (int64_t k = 0; k < slot->count; ++k)
      if (slot->tensors[k].data) total += opsdk_numel(&slot->tensors[k]);
  return total;
}

static void opsdk_spread(void (*function)(void *), void *captures) {
  enum { ELEMENTS_PER_THREAD = 1 << 15 };
  opsdk_closure closure = {opsdk_current->run, function, captures};
  opsdk_call *call = closure.run->call;
  int64_t count = opsdk_iterations;
  if (count <= 0) return;
  /* An iteration's cost is unknown. Take the loop to go once over the call's tensors. */
  int64_t elements = opsdk_elements(call->inputs, call->input_count) +
                     opsdk_elements(call->outputs, call->output_count);
  int64_t grain = 1 + ELEMENTS_PER_THREAD / (1 + elements / count);
  call->parallel_for(count, grain, opsdk_run_part, &closure);
  if (opsdk_failed(closure.run)) opsdk_leave(closure.run->status, NULL);
}

#ifndef __clang__

void GOMP_parallel(void (*function)(void *), void *captures, unsigned threads, unsigned flags) {
  opsdk_spread(function, captures);
}

#else

/* clang passes the captures one by one. A function ignores arguments beyond its own. */
enum { OPSDK_MAX_CAPTURES = 64 };

typedef struct {
  void (*function)(void);
  void *captures[OPSDK_MAX_CAPTURES];
} opsdk_outlined;

#define OPSDK_8(f, n) f(n), f(n + 1), f(n + 2), f(n + 3), f(n + 4), f(n + 5), f(n + 6), f(n + 7)
#define OPSDK_32(f, n) OPSDK_8(f, n), OPSDK_8(f, n + 8), OPSDK_8(f, n + 16), OPSDK_8(f, n + 24)
#define OPSDK_64(f) OPSDK_32(f, 0), OPSDK_32(f, 32)
#define OPSDK_CAPTURE_TYPE(n) void *
#define OPSDK_CAPTURE(n) outlined->captures[n]

static void opsdk_call_outlined(void *context) {
  opsdk_outlined *outlined = context;
  int32_t thread = 0;
  ((void (*)(int32_t *, int32_t *, OPSDK_64(OPSDK_CAPTURE_TYPE)))outlined->function)(
      &thread, &thread, OPSDK_64(OPSDK_CAPTURE));
}

void __kmpc_fork_call(void *location, int32_t count, void (*function)(void), ...) {
  if (count > OPSDK_MAX_CAPTURES)
    opsdk_leave(OPSDK_UNIMPLEMENTED, "with clang, a parallel loop may use at most %d variables",
                OPSDK_MAX_CAPTURES);
  opsdk_outlined outlined = {function};
  va_list arguments;
  va_start(arguments, function);
  for (int32_t k = 0; k < count; ++k) outlined.captures[k] = va_arg(arguments, void *);
  va_end(arguments);
  opsdk_spread(opsdk_call_outlined, &outlined);
}

#endif
#endif
