/* How a simulated device tells the race checker what its threads do. Not part of the ABI.
 *
 * The checker runs a second build of a kernel, in which the compiler reports each access to memory.
 * All of a launch runs on the calling thread: one block after another, and the threads of a block
 * in any order. Two accesses race if nothing below orders them, whichever came first. */
#ifndef OPSDK_PROBES_H
#define OPSDK_PROBES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* cffi reads from here. */
/* What a region of memory is. */
enum {
  OPSDK_REGION_IGNORED = 1, /* no race can be in it: a thread's stack, or what is only read */
  OPSDK_REGION_DEVICE = 2,  /* host code may not touch it */
  OPSDK_REGION_UNSET = 4,   /* to read it before it is written is a fault */
  OPSDK_REGION_BLOCK = 8    /* each block has it anew */
};

/* What an access does. A fetch-and-add is all of the first three. */
enum {
  OPSDK_READS = 1,
  OPSDK_WRITES = 2,
  OPSDK_ATOMICALLY = 4,
  OPSDK_COMPARES = 8 /* it is a compare-and-swap */
};
/* cffi reads to here. */

/* A `site` is a return address in the kernel's library, or NULL. Texts are copied. */
typedef struct {
  /* Between these, the code is a device's. It may touch the regions, the library's own variables
   * and the stack below the caller of `launch`. Any other access ends the run at once. */
  void (*launch)(const char *kernel, const uint32_t grid[3], const uint32_t block[3]);
  void (*finish)(void);

  /* Say whose code runs next. Both indices are linear, with x fastest. */
  void (*block)(uint64_t index);
  void (*thread)(uint32_t index);

  /* Call one once, when all of its threads have arrived and before any goes on. */
  void (*block_barrier)(void);
  void (*warp_barrier)(uint32_t warp, uint32_t lanes);

  /* What this thread did before is seen by one that sees its next atomic write. */
  void (*fence)(void);

  /* `label` is such as "the shared array 'tile'". A region lasts until it is forgotten, another
   * overlaps it, or the call ends. The call's tensors are regions already. */
  void (*region)(const void *start, size_t bytes, size_t itemsize, const char *label, int flags);
  void (*forget)(const void *start);

  /* An access by code that is not instrumented. Call it before making the access. */
  void (*access)(const void *address, size_t bytes, int how, const void *site);

  /* While the sum of the changes is above zero, host code may touch a device's memory. */
  void (*trust)(int change);

  /* A finding of the device's own, such as "barrier". Those that say the same count as one. */
  void (*fault)(const char *kind, const char *text, const void *site, const void *other_site);
  void (*note)(const char *kind, const char *text, const void *site);

  /* Ends the run, with no unwinding. */
  void (*stop)(void);
} opsdk_probes;

/* The checker, if this thread's call runs under it, and else NULL. */
#ifdef OPSDK_PROBED
const opsdk_probes *opsdk_probes_in_use(void);
#else
static inline const opsdk_probes *opsdk_probes_in_use(void) { return NULL; }
#endif

#ifdef __cplusplus
}
#endif

#endif
