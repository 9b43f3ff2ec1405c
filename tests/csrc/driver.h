/* What the C checks share: seeded randomness, fenced tensors and a minimal host. */
#ifndef OPSDK_TESTS_DRIVER_H
#define OPSDK_TESTS_DRIVER_H

#include <opsdk/kernel.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
_Noreturn void fail(const char *file, int line, const char *condition);

/* Seeded anew for each case, and only for the main thread. */
uint64_t random_bits(void);
int64_t random_below(int64_t limit);
bool one_in(int64_t chances);

typedef struct {
  int32_t ndim;
  int64_t dims[OPSDK_MAX_RANK];
} shape;

/* Any mix of short and long axes, with up to `limit` elements and now and then none. */
shape random_shape(int64_t limit);
/* A shape that broadcasts to `whole`. */
shape random_part(const shape *whole);

opsdk_dtype random_dtype(void);
static inline int64_t size_of(opsdk_dtype dtype) { return dtype.bits / 8; }

typedef enum { CONTIGUOUS, ANY_OUTPUT, ANY_INPUT } layout;

/* A tensor of random values, one end of which touches a guard page. It lasts for the case. */
opsdk_tensor new_tensor(opsdk_dtype dtype, const shape *shape, layout layout);
/* A contiguous copy, which lasts as long. */
opsdk_tensor snapshot(const opsdk_tensor *tensor);
/* The element of `tensor` that is broadcast to a row-major position in `whole`. */
char *element_at(const opsdk_tensor *tensor, const opsdk_tensor *whole, int64_t position);
/* Requires that nothing was written around or between the elements. It spoils the tensor. */
void require_untouched_gaps(const opsdk_tensor *tensor);

opsdk_call new_call(const opsdk_slot *inputs, int64_t input_count, opsdk_slot *outputs,
                    int64_t output_count);

/* Reference conversions, by arithmetic rather than by bits. */
double half_value(opsdk_dtype dtype, uint16_t bits);
uint16_t nearest_half(opsdk_dtype dtype, double value);

/* Each runs one case. */
void check_compare(void);
void check_sum(void);
void check_tile(void);
void check_tile_grad(void);
void check_size(void);
void check_for_each(void);
void check_half(void);
void check_half_sum(void);
void check_pool_coverage(void);
void check_pool_callers(void);
void check_pool_fork(void);
void check_pool_signals(void);
void check_pool_without_threads(void);

#endif
