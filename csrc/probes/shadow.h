/* The address sanitizer's map of memory: a byte for each eight, which says how many of them may be
 * touched, or else why none may. The compiler's own code marks the gaps in each stack frame. */
#pragma once

#include "session.h"

enum { GRANULE = 8 };

/* The compilers fix those of the stack. */
enum {
  BEFORE_BLOCK = 0xFA,
  AFTER_BLOCK = 0xFB,
  FREED_BLOCK = 0xFD,
  BEFORE_FRAME = 0xF1,
  OUT_OF_SCOPE = 0xF8,
  AFTER_VARIABLE = 0xF9,
  BEFORE_ALLOCA = 0xCA,
  AFTER_ALLOCA = 0xCB
};

INLINE uint8_t *shadow_of(uintptr_t address) {
  return (uint8_t *)(address / GRANULE + OPSDK_SHADOW_OFFSET);
}

#pragma GCC visibility push(hidden)

/* Whether the shadow reaches that far. */
bool has_shadow(uintptr_t address);

/* The memory starts a granule. */
void mark_shadow(span memory, uint8_t mark);
void clear_shadow(span memory);

/* Lets `memory` be touched, and marks what follows it as far as `end`. */
void fence_in(span memory, uintptr_t end, uint8_t mark);

/* Ends the run if any of the memory may not be touched. */
void check_range(uintptr_t address, size_t size, int how, uintptr_t site);

#pragma GCC visibility pop
