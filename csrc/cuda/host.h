/* What the simulator keeps for each OS thread that runs host functions. */
#pragma once

#include <opsdk/cuda/simulator.h>
#include <opsdk/kernel.h>
#include <stdatomic.h>

#pragma GCC visibility push(default)
/* cffi reads from here. */
typedef struct {
  const char *kind; /* that of a SanitizerError, or "memory"; NULL if all went well */
  char message[2048];
} opsdk_cuda_fault;

/* Gives blocks the process's thread pool to run on. */
void opsdk_cuda_use_pool(void *parallel_for);

/* These surround a call of a host function, even one that crashes. The result lasts until the next.
 */
void opsdk_cuda_begin(void);
const opsdk_cuda_fault *opsdk_cuda_finish(void);
/* cffi reads to here. */
#pragma GCC visibility pop

enum { MESSAGE_BYTES = sizeof((opsdk_cuda_fault *)0)->message };

typedef struct {
  bool is_in_call;
  uint64_t call;              /* a number that no other call has */
  const opsdk_probes *probes; /* those of its latest launch */
  opsdk_cuda_site noted;
  bool has_noted_rounding;
  int last_error;
  atomic_bool has_failed;
  opsdk_cuda_fault fault;
  opsdk_cuda_fault unread; /* an impossible launch, until the source asks for its error */
} Host;

extern __thread Host host;

/* Any OS thread may call it. Only the first fault of a call is kept. */
__attribute__((format(printf, 3, 4))) void host_fail(Host *host, const char *kind,
                                                     const char *format, ...);

/* Tells the checker of something that is no fault. */
void host_note(const char *kind, opsdk_cuda_site site, const char *text);

/* For printf. */
#define INDEX "(%u, %u, %u)"
#define INDEX_OF(index) (index).x, (index).y, (index).z
#define SITE "%s:%d"
#define SITE_OF(site) (site).file, (site).line
