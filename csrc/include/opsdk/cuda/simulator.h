/* What the CUDA headers ask of the simulator in csrc/cuda/. It is no stable interface. */
#pragma once

#include <opsdk/probes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum {
  OPSDK_CUDA_WARP = 32,
  OPSDK_CUDA_MOST_THREADS = 1024,
  OPSDK_CUDA_USUAL_SHARED = 48 << 10, /* bytes of a block, unless its kernel asks for more */
  OPSDK_CUDA_MOST_SHARED = 163 << 10,
};

/* A place in the author's source. `serial` tells apart two barriers on one line. */
typedef struct {
  const char *file;
  int32_t line;
  int32_t serial;
} opsdk_cuda_site;

typedef struct {
  unsigned x, y, z;
} opsdk_cuda_index;

/* Each library of kernels has one. */
typedef struct {
  const opsdk_probes *(*probes)(void);
  size_t shared_limit;
} opsdk_cuda_library;

typedef struct {
  const opsdk_cuda_library *library;
  const char *kernel;
  opsdk_cuda_site site;
  opsdk_cuda_index grid, block;
  size_t shared_bytes;
  unsigned thread_limit;
  void (*run_thread)(const void *arguments);
  const void *arguments;
  size_t argument_bytes;
} opsdk_cuda_launch;

typedef enum { OPSDK_CUDA_RAN, OPSDK_CUDA_FAULTED, OPSDK_CUDA_NO_DEVICE } opsdk_cuda_outcome;

/* Runs a grid to its end. After any other outcome, the host function must give up. */
opsdk_cuda_outcome opsdk_cuda_run(const opsdk_cuda_launch *launch);

/* The cudaError_t that this thread has recorded. */
int opsdk_cuda_last_error(bool clear);

/* Memory that lasts from call to call. The host may touch it only if it `is_mapped`. */
void *opsdk_cuda_allocate(const opsdk_cuda_library *library, size_t nbytes, bool is_mapped,
                          opsdk_cuda_site site);
bool opsdk_cuda_release(const opsdk_cuda_library *library, void *memory);

/* The rest is for device code. */

/* Memory for a __shared__ variable, which serves each block that the calling OS thread runs. */
void *opsdk_cuda_shared(const char *name, size_t nbytes, size_t itemsize, opsdk_cuda_site site);
void *opsdk_cuda_dynamic_shared(const char *name, size_t itemsize, opsdk_cuda_site site);

typedef struct {
  int32_t agreed, arrived;
} opsdk_cuda_tally;

/* Waits for the block's threads, and counts those that came with a true `vote`. */
opsdk_cuda_tally opsdk_cuda_barrier(bool vote, opsdk_cuda_site site);

typedef enum {
  OPSDK_CUDA_SYNC,
  OPSDK_CUDA_SHUFFLE, /* gives the value of the lane `source` */
  OPSDK_CUDA_BALLOT,  /* gives the lanes whose value is not 0, and above them all that came */
  OPSDK_CUDA_MATCH,   /* gives the lanes whose value is the caller's */
  OPSDK_CUDA_ACTIVE,  /* gives the lanes that reach this site together, whatever the mask */
} opsdk_cuda_collective;

/* Waits for the lanes of `mask` that have not left the kernel. */
uint64_t opsdk_cuda_meet(opsdk_cuda_collective what, uint32_t mask, uint64_t value, int source,
                         opsdk_cuda_site site);

/* Says that this thread may be waiting for another, which then gets a turn. Always true. */
bool opsdk_cuda_poll(opsdk_cuda_site site);

/* Ends the launch. On the host, it aborts. */
__attribute__((noreturn)) void opsdk_cuda_stop(const char *why, const char *detail,
                                               opsdk_cuda_site site);

/* These only inform the checks. */
void opsdk_cuda_note_rounding(void);
void opsdk_cuda_fence(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
