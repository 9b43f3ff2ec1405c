/* The least frame that a row's statements run in. Fresh memory holds NaN, and has a guard after it.
 */
#define OPSDK_SCALAR_MATHS
#define OPSDK_INLINE static inline
#include <float.h>
#include <limits.h>
#include <opsdk/kernel.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define OPSDK_INDEPENDENT _Pragma("GCC ivdep")
#include <opsdk/generated/maths.h>

#include <opsdk/generated/functions.h>
#include <opsdk/generated/row.h>

enum { GUARD = 64, OVERRUN = -1, MOST_BUFFERS = 1 << 16 };

static jmp_buf leaving;
static unsigned char *buffers[MOST_BUFFERS];
static int64_t lengths[MOST_BUFFERS], used;

static void *buffer(int64_t bytes) {
  lengths[used] = bytes;
  return buffers[used++] = memset(malloc(bytes + GUARD), 0xff, bytes + GUARD);
}

#define OPSDK_FAIL(status, ...) longjmp(leaving, status)
#define OPSDK_BUFFER(number, type, name, count) \
  type *const name = buffer(OPSDK_MAX(count, 1) * sizeof(type))
#define sigmoid(x) (1 / (1 + exp(-(x))))
#define stop_gradient(x) (x)

static const bool opsdk_is_first = true;
static const int64_t opsdk_index = 0;

int run(void (*row)(void **, const int64_t *), void **data, const int64_t *sizes) {
  int status = setjmp(leaving);
  if (!status) row(data, sizes);
  for (; used; free(buffers[--used]))
    for (int at = 0; at < GUARD; ++at)
      if (buffers[used - 1][lengths[used - 1] + at] != 0xff) status = OVERRUN;
  return status;
}
