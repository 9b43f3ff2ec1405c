/* The inner loops, of which each instruction set has its own copy. The kernels decide what to run
 * and on which thread; isa_*.c compile the loops from the templates in loops/. */
#pragma once

#include <stdbool.h>

#include "kernels/element.h"

/* The other three comparisons swap the operands or negate the answer. */
typedef enum { EQUAL, LESS, LESS_EQUAL, RELATION_COUNT } relation;

/* The context of a comparison's opsdk_loop. */
typedef struct {
  relation relation;
  bool swap;
  bool negate; /* for EQUAL only */
} comparison;

typedef opsdk_loop compare_loops[ELEMENT_COUNT][RELATION_COUNT];

/* Adds rows from left to right. A sum of many rows takes several such passes over the same
 * elements, and carries its unrounded totals from each to the next. */
typedef struct {
  const char *const *rows;
  int64_t row_count; /* at least 1 */
  int64_t offset;    /* in bytes, of the first element of each row */
  int64_t bytes;     /* to take from each row */
  void *carry;       /* twice `bytes` long, in an order that only the loop knows */
  bool resume;       /* whether to start from `carry` rather than the first row */
  char *out;         /* may be one of the rows; NULL leaves the totals in `carry` */
  bool bypass;       /* whether to write `out`, which then starts a line, around the cache */
} add_pass;

typedef void (*add_loop)(const add_pass *pass);
typedef add_loop add_loops[ELEMENT_COUNT];

/* As memcpy, for a destination that is not in the nearest caches: it asks for the lines early. */
typedef void (*copy_loop)(char *to, const char *from, int64_t bytes);

enum { SHUFFLE_WINDOW = 16, SHUFFLE_SLACK = 32 };

/* For each of `count` windows on `from`, `step` bytes apart, appends window[indices[i]] to `to` for
 * every i below `length`. It reads whole windows, and may go SHUFFLE_SLACK bytes past the end of
 * `to` and of `indices`. */
typedef void (*shuffle_loop)(char *to, const char *from, int64_t count, int64_t step,
                             const uint8_t *indices, int64_t length);

typedef struct {
  const char *name;
  const compare_loops *compare;
  const add_loops *add;
  copy_loop copy;
  shuffle_loop shuffle; /* NULL without an instruction that shuffles bytes */
} isa;

extern const isa opsdk_baseline, opsdk_avx2;
extern const compare_loops *const opsdk_avx512_compare;
extern const add_loops *const opsdk_avx512_add;

const isa *opsdk_current_isa(void);
