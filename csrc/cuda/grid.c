/* A launch: its limits, and its blocks spread over the pool. */
#include <stdio.h>

#include "block.h"
#include "memory.h"

enum {
  INVALID_VALUE = 1, /* cudaError_t's */
  INVALID_CONFIGURATION = 9,
  MOST_WORKERS = 16,        /* Each has 1,024 stacks, and a process has few mappings to spare. */
  THREADS_PER_CLAIM = 4096, /* of a worker on the grid's blocks */
};

static void (*parallel_for)(int64_t, int64_t, opsdk_task, void *);

void opsdk_cuda_use_pool(void *function) { parallel_for = function; }

static uint64_t volume(opsdk_cuda_index size) { return (uint64_t)size.x * size.y * size.z; }

static bool is_empty(opsdk_cuda_index size) { return !size.x || !size.y || !size.z; }

static const char *broken_limit(const opsdk_cuda_launch *launch) {
  opsdk_cuda_index grid = launch->grid, block = launch->block;
  if (block.x > MOST_THREADS || block.y > MOST_THREADS || volume(block) > MOST_THREADS)
    return "a block has at most 1024 threads";
  if (block.z > 64) return "blockDim.z is at most 64";
  if (volume(block) > launch->thread_limit) return "the block exceeds its __launch_bounds__";
  if (grid.x > INT32_MAX) return "gridDim.x is at most 2147483647";
  if (grid.y > 65535 || grid.z > 65535) return "gridDim.y and gridDim.z are at most 65535";
  if (launch->shared_bytes > launch->library->shared_limit)
    return "a block has 48 KiB of shared memory, or up to 163 KiB after cudaFuncSetAttribute";
  return NULL;
}

/* As on a GPU, such a launch does nothing but record an error. */
static bool is_refused(const opsdk_cuda_launch *launch) {
  if (is_empty(launch->grid) || is_empty(launch->block)) {
    host.last_error = INVALID_CONFIGURATION;
    if (host.probes)
      host_note("launch", launch->site,
                "a launch of no threads records an error for cudaGetLastError");
    return true;
  }
  const char *limit = broken_limit(launch);
  if (!limit) return false;
  bool is_memory = launch->shared_bytes > launch->library->shared_limit;
  host.last_error = is_memory ? INVALID_VALUE : INVALID_CONFIGURATION;
  if (host.unread.kind) return true;
  host.unread.kind = "launch";
  snprintf(host.unread.message, MESSAGE_BYTES,
           "the kernel %s cannot be launched at " SITE " with the grid " INDEX ", the block " INDEX
           " and %zu bytes of dynamic shared memory: %s",
           launch->kernel, SITE_OF(launch->site), INDEX_OF(launch->grid), INDEX_OF(launch->block),
           launch->shared_bytes, limit);
  return true;
}

typedef struct {
  const opsdk_cuda_launch *launch;
  Host *host;
  uint64_t blocks, blocks_per_claim;
  _Atomic uint64_t next;
} Grid;

/* Blocks start in order, so one may wait for an earlier one, as a chained scan does. */
static void run_blocks(void *context, int64_t begin, int64_t end) {
  Grid *grid = context;
  if (grid->next >= grid->blocks) return;
  if (!block_claim(grid->launch, grid->host)) {
    host_fail(grid->host, "memory", "there is no memory for a block's threads");
    return;
  }
  while (!grid->host->has_failed && grid->next < grid->blocks) {
    uint64_t n = atomic_fetch_add(&grid->next, grid->blocks_per_claim);
    uint64_t stop = n + grid->blocks_per_claim;
    for (; n < stop && n < grid->blocks && !grid->host->has_failed; ++n) block_run(n);
  }
  block_release();
}

static void run_checked(Grid *grid, const opsdk_probes *probes) {
  const opsdk_cuda_launch *launch = grid->launch;
  probes->launch(launch->kernel, &launch->grid.x, &launch->block.x);
  probes->region(launch->arguments, launch->argument_bytes, 1, "the kernel's arguments",
                 OPSDK_REGION_IGNORED);
  memory_declare(launch, probes);
  run_blocks(grid, 0, 1);
  probes->forget(launch->arguments);
  probes->finish();
}

static void run_grid(const opsdk_cuda_launch *launch) {
  Grid grid = {launch, &host, volume(launch->grid), THREADS_PER_CLAIM / volume(launch->block), 0};
  uint64_t claims = grid.blocks / grid.blocks_per_claim;
  if (host.probes)
    run_checked(&grid, host.probes);
  else if (parallel_for && claims > 1)
    parallel_for(claims < MOST_WORKERS ? claims : MOST_WORKERS, 1, run_blocks, &grid);
  else
    run_blocks(&grid, 0, 1);
}

opsdk_cuda_outcome opsdk_cuda_run(const opsdk_cuda_launch *launch) {
  if (running)
    opsdk_cuda_stop("dynamic parallelism is not simulated, and it launched ", launch->kernel,
                    launch->site);
  if (!host.is_in_call) return OPSDK_CUDA_NO_DEVICE;
  host.probes = launch->library->probes();
  if (!host.has_failed && !is_refused(launch)) run_grid(launch);
  return host.has_failed ? OPSDK_CUDA_FAULTED : OPSDK_CUDA_RAN;
}
