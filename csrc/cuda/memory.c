#include "memory.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"

enum {
  ALIGNMENT = 256,
  GAP = 16 << 10, /* on each side, so that an overrun reaches nothing else */
  GARBAGE = 0xFF, /* a NaN in every floating type, and -1 in the others */
  LABEL_BYTES = 256,
};

typedef struct Area {
  struct Area *next;
  const opsdk_cuda_library *library;
  char *data;
  size_t nbytes, itemsize;
  int flags;
  uint64_t declared_in;         /* the call whose checker knows of it */
  void (*kernel)(const void *); /* the first to use it */
  char label[LABEL_BYTES];
} Area;

/* Each OS thread has its own shared memory, which goes when it does. */
typedef struct {
  Area *variables;
  Area *dynamic;
  Area *aliases; /* the names of `dynamic` */
} Shared;

static __thread Shared shared;
static pthread_key_t shared_key;
static pthread_mutex_t allocating = PTHREAD_MUTEX_INITIALIZER;
static Area *allocations;

static void free_all(Area *area) {
  for (Area *next; area; area = next) {
    next = area->next;
    free(area);
  }
}

static void free_shared(void *unused) {
  free_all(shared.variables);
  free_all(shared.dynamic);
  free_all(shared.aliases);
}

static void lock(void) { pthread_mutex_lock(&allocating); }
static void unlock(void) { pthread_mutex_unlock(&allocating); }

__attribute__((constructor)) static void initialise(void) {
  pthread_key_create(&shared_key, free_shared);
  pthread_atfork(lock, unlock, unlock);
}

static Area *add_area(Area **list, const opsdk_cuda_library *library, size_t nbytes) {
  void *start;
  if (nbytes > SIZE_MAX / 2 || posix_memalign(&start, ALIGNMENT, nbytes + 2 * GAP)) return NULL;
  Area *area = start;
  *area = (Area){*list, library, (char *)start + GAP, nbytes, .itemsize = 1};
  memset(area->data, GARBAGE, nbytes);
  return *list = area;
}

static void declare(Area *area, const opsdk_probes *probes) {
  probes->region(area->data, area->nbytes, area->itemsize, area->label, area->flags);
  area->declared_in = host.call;
}

static Area *add_shared(Block *block, Area **list, const char *name, size_t nbytes,
                        size_t itemsize) {
  Area *area = add_area(list, block->launch->library, nbytes);
  if (!area) block_fail(block, "memory", "there is no memory for the shared array '%s'", name);
  area->itemsize = itemsize;
  area->flags = OPSDK_REGION_BLOCK | OPSDK_REGION_UNSET;
  area->kernel = block->launch->run_thread;
  snprintf(area->label, LABEL_BYTES, "the shared %s '%s'",
           nbytes == itemsize ? "variable" : "array", name);
  pthread_setspecific(shared_key, &shared);
  return area;
}

void *opsdk_cuda_shared(const char *name, size_t nbytes, size_t itemsize, opsdk_cuda_site site) {
  Block *block = block_for("a function with a __shared__ variable", site);
  Area *area = add_shared(block, &shared.variables, name, nbytes, itemsize);
  if (block->probes) declare(area, block->probes);
  return area->data;
}

/* Reports use the name that the kernel itself gave it, or else any that its library did. */
static void declare_dynamic(const opsdk_cuda_launch *launch, const opsdk_probes *probes) {
  Area *chosen = NULL;
  for (Area *alias = shared.aliases; alias; alias = alias->next)
    if (alias->library == launch->library && (!chosen || alias->kernel == launch->run_thread))
      chosen = alias;
  if (!chosen) return;
  probes->forget(chosen->data);
  chosen->nbytes = launch->shared_bytes;
  declare(chosen, probes);
}

void *opsdk_cuda_dynamic_shared(const char *name, size_t itemsize, opsdk_cuda_site site) {
  Block *block = block_for("a function with a __shared__ variable", site);
  if (!shared.dynamic) add_shared(block, &shared.dynamic, name, OPSDK_CUDA_MOST_SHARED, 1);
  bool is_in_use = false; /* To declare it again would then lose what the checker knows. */
  for (Area *alias = shared.aliases; alias; alias = alias->next)
    is_in_use |= alias->kernel == block->launch->run_thread ||
                 (alias->library == block->launch->library && block->started > 1);
  add_shared(block, &shared.aliases, name, 0, itemsize)->data = shared.dynamic->data;
  if (block->probes && !is_in_use) declare_dynamic(block->launch, block->probes);
  return shared.dynamic->data;
}

static void declare_unknown(Area *area, const opsdk_cuda_launch *launch,
                            const opsdk_probes *probes) {
  for (; area; area = area->next)
    if (area->library == launch->library && area->declared_in != host.call) declare(area, probes);
}

void memory_declare(const opsdk_cuda_launch *launch, const opsdk_probes *probes) {
  declare_unknown(shared.variables, launch, probes);
  declare_dynamic(launch, probes);
  lock();
  declare_unknown(allocations, launch, probes);
  unlock();
}

void *opsdk_cuda_allocate(const opsdk_cuda_library *library, size_t nbytes, bool is_mapped,
                          opsdk_cuda_site site) {
  lock();
  Area *area = add_area(&allocations, library, nbytes);
  if (area) {
    snprintf(area->label, LABEL_BYTES, "the memory allocated at " SITE, SITE_OF(site));
    area->flags = is_mapped ? 0 : OPSDK_REGION_DEVICE;
    area->declared_in = host.call;
  }
  unlock();
  if (!area) return NULL;
  if (library->probes()) /* A later call cannot tell what this one has set. */
    library->probes()->region(area->data, nbytes, 1, area->label,
                              area->flags | (is_mapped ? 0 : OPSDK_REGION_UNSET));
  return area->data;
}

bool opsdk_cuda_release(const opsdk_cuda_library *library, void *memory) {
  lock();
  Area **link = &allocations;
  while (*link && (*link)->data != memory) link = &(*link)->next;
  Area *found = *link;
  if (found) *link = found->next;
  unlock();
  if (found && library->probes()) library->probes()->forget(memory);
  free(found);
  return found;
}
