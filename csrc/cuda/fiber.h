/* Stacks, and switching between them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#if !defined(__x86_64__) && !defined(__aarch64__) && !defined(OPSDK_PORTABLE_FIBERS)
#define OPSDK_PORTABLE_FIBERS
#endif

#ifdef OPSDK_PORTABLE_FIBERS
#include <ucontext.h>
typedef ucontext_t Fiber;
#else
typedef struct {
  void *stack_pointer;
} Fiber;
#endif

enum { STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10, STACK_SPACING = STACK_BYTES + GUARD_BYTES };

/* Addresses for `count` stacks, or NULL. Only the pages that a fiber touches take memory. */
char *fiber_reserve(unsigned count);

/* Makes the next switch to `fiber` call `start`, which must not return, on one of those stacks.
 * False if memory is short. */
bool fiber_prepare(Fiber *fiber, char *stacks, unsigned number, void (*start)(void));

/* Suspends the caller in `from`. */
void fiber_switch(Fiber *from, Fiber *to);
