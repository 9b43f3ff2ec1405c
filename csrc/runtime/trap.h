/* Running a kernel so that a fault in it comes back as a value. */
#pragma once

#include <opsdk/kernel.h>
#include <stdbool.h>

/* cffi reads from here. */
typedef struct {
  int32_t status; /* the kernel's, if it returned */
  int32_t signal; /* 0 if it returned */
  uintptr_t address;
  bool has_overflowed_stack;
  int32_t depth;
  uintptr_t
      stack[32]; /* an address within the current instruction of each frame, innermost first */
} opsdk_outcome;

/* Runs `kernel` on this thread alone. What it held when it faulted is leaked. */
opsdk_outcome opsdk_trap(opsdk_kernel kernel, opsdk_call *call);
/* cffi reads to here. */
