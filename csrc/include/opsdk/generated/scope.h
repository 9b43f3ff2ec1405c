/* What the code of both opsdk.c_kernel and opsdk.elementwise can use. Not part of the ABI.
 *
 * OPSDK_CHECK leaves by longjmp, so that it works in a helper function and in a parallel loop. */
#ifndef OPSDK_GENERATED_SCOPE_H
#define OPSDK_GENERATED_SCOPE_H

#include <opsdk/half.h>
#include <opsdk/kernel.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "maths.h"

/* Marks a loop whose iterations do not depend on each other. An output can only be an input's
 * memory at the same position, which is no dependence. */
#ifdef __clang__
#define OPSDK_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define OPSDK_INDEPENDENT _Pragma("GCC ivdep")
#endif

/* One launch, which its threads share. */
typedef struct {
  opsdk_call *call;
  int32_t status;
} opsdk_run;

/* One thread's part in it. */
typedef struct {
  opsdk_run *run;
  int64_t begin, end;
  jmp_buf exit;
} opsdk_scope;

static __thread opsdk_scope *opsdk_current;

static inline bool opsdk_failed(opsdk_run *run) {
  return __atomic_load_n(&run->status, __ATOMIC_RELAXED) != OPSDK_OK;
}

static void opsdk_in_scope(opsdk_run *run, int64_t begin, int64_t end, void (*function)(void *),
                           void *argument) {
  if (opsdk_failed(run)) return;
  opsdk_scope scope, *outer = opsdk_current;
  scope.run = run, scope.begin = begin, scope.end = end;
  opsdk_current = &scope;
  if (!_setjmp(scope.exit)) function(argument);
  opsdk_current = outer;
}

/* The first thread to fail writes the message. With no format, it has been written already. */
__attribute__((noreturn, cold, unused)) static void opsdk_leave(int32_t status, const char *format,
                                                                ...) {
  opsdk_run *run = opsdk_current->run;
  if (__sync_bool_compare_and_swap(&run->status, OPSDK_OK, status) && format) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run->call->error, (size_t)run->call->error_size, format, arguments);
    va_end(arguments);
  }
  _longjmp(opsdk_current->exit, 1);
}

/* Fails the call with a ValueError. Without a message, the condition serves as one. */
#define OPSDK_CHECK(condition, ...)                                                      \
  do {                                                                                   \
    if (__builtin_expect(!(condition), 0)) {                                             \
      if (sizeof(#__VA_ARGS__) > 1) opsdk_leave(OPSDK_INVALID_ARGUMENT, "" __VA_ARGS__); \
      opsdk_leave(OPSDK_INVALID_ARGUMENT, "the check %s failed", #condition);            \
    }                                                                                    \
  } while (0)

/* Fails the build if a macro replaces `name`. One that takes arguments, like exp, does not. */
#define OPSDK_SPELLING(...) #__VA_ARGS__
#define OPSDK_IS_FREE(name, text) \
  _Static_assert(!__builtin_strcmp(OPSDK_SPELLING(name), text), "opsdk found the macro " text)

/* `value` if it is a `type`, and else a placeholder: each arm of a _Generic must compile. */
#define OPSDK_IF_TYPE(type, value) _Generic((value), type: (value), default: (type){0})

/* C takes a bool's byte for 0 or 1, while to NumPy any other byte is true as well. */
static inline bool opsdk_truth(const void *byte) { return *(const unsigned char *)byte != 0; }

/* A float that rounds to the same half as `value` does, which the nearest float may not: it keeps
 * 13 bits, and sets the last of them if any is dropped. */
static inline float opsdk_round_to_odd(double value) {
  uint64_t bits, dropped = ((uint64_t)1 << 40) - 1;
  memcpy(&bits, &value, sizeof bits);
  bits = (bits | ((bits & dropped) + dropped)) & ~dropped;
  memcpy(&value, &bits, sizeof value);
  return (float)value;
}

static inline float opsdk_as_float(float value) { return value; }

#define OPSDK_TOWARDS_HALF(value) \
  _Generic((value), float: opsdk_as_float, default: opsdk_round_to_odd)(value)

/* x[i], with a half type widened to float. */
#define OPSDK_LOAD(x, i)                                                          \
  _Generic((x)[0],                                                                \
      opsdk_float16: opsdk_from_float16(OPSDK_IF_TYPE(opsdk_float16, (x)[i])),    \
      opsdk_bfloat16: opsdk_from_bfloat16(OPSDK_IF_TYPE(opsdk_bfloat16, (x)[i])), \
      bool: opsdk_truth(&(x)[i]),                                                 \
      default: (x)[i])

/* out[i] = value, rounded once to a half type if that is what `out` holds. */
#define OPSDK_STORE(out, i, value)                                   \
  ((out)[i] = _Generic((out)[0],                                     \
       opsdk_float16: opsdk_to_float16(OPSDK_TOWARDS_HALF(value)),   \
       opsdk_bfloat16: opsdk_to_bfloat16(OPSDK_TOWARDS_HALF(value)), \
       default: (value)))

#endif
