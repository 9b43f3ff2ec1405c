#include "regions.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "races.h"

enum { NEAR_BYTES = 1 << 20, MAPPED_BYTES = 1 << 16 };

static region **sorted, *spares;
static size_t count, capacity;

/* How many regions start at or before an address. */
static size_t rank(uintptr_t address) {
  size_t low = 0, high = count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (sorted[middle]->memory.start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

region *region_at(uintptr_t address) {
  size_t at = rank(address);
  return at && holds(sorted[at - 1]->memory, address) ? sorted[at - 1] : NULL;
}

region *region_near(uintptr_t address) {
  region *nearest = NULL;
  uintptr_t least = NEAR_BYTES;
  for (size_t at = 0; at < count; ++at) {
    span memory = sorted[at]->memory;
    uintptr_t end = memory.start + memory.bytes;
    uintptr_t distance = address < memory.start ? memory.start - address
                         : address < end        ? 0
                                                : address - end;
    if (distance < least && *sorted[at]->label && !(sorted[at]->flags & REGION_HOST))
      least = distance, nearest = sorted[at];
  }
  return nearest;
}

static size_t cell_count(const region *where, int shift) {
  return (where->memory.bytes >> shift) + 1;
}

static stamp *new_planes(size_t cells) {
  size_t bytes = PLANES * cells * sizeof(stamp);
  if (bytes < MAPPED_BYTES) return calloc(1, bytes);
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  return mapped == MAP_FAILED ? NULL : mapped;
}

static void free_planes(region *where) {
  size_t bytes = PLANES * cell_count(where, where->shift) * sizeof(stamp);
  if (bytes < MAPPED_BYTES)
    free(where->planes[0]);
  else if (where->planes[0])
    munmap(where->planes[0], bytes);
}

bool divide_into_cells(region *where, int shift) {
  size_t cells = cell_count(where, shift);
  stamp *finer = new_planes(cells);
  if (!finer) return false;
  for (int plane = 0; where->planes[0] && plane < PLANES; ++plane) {
    for (size_t cell = 0; cell < cells; ++cell) {
      stamp kept = where->planes[plane][cell >> (where->shift - shift)];
      if (kept) finer[plane * cells + cell] = kept;
    }
  }
  free_planes(where);
  where->shift = shift;
  where->simple_bytes = where->has_second_writes ? 0 : where->memory.bytes >> shift << shift;
  for (int plane = 0; plane < PLANES; ++plane) where->planes[plane] = finer + plane * cells;
  return true;
}

static void forget_at(size_t at) {
  settle_races();
  region *where = sorted[at];
  memmove(sorted + at, sorted + at + 1, (--count - at) * sizeof *sorted);
  free_planes(where);
  *where = (region){.next_spare = spares};
  spares = where;
}

void opsdk_forget_region(const void *start) {
  size_t at = rank((uintptr_t)start);
  if (at && sorted[at - 1]->memory.start == (uintptr_t)start) forget_at(at - 1);
}

static region *spare_region(void) {
  if (count == capacity) {
    region **longer = realloc(sorted, (2 * capacity + 16) * sizeof *sorted);
    if (!longer) return NULL;
    sorted = longer, capacity = 2 * capacity + 16;
  }
  region *spare = spares ? spares : calloc(1, sizeof *spare);
  if (spare) spares = spare->next_spare;
  return spare;
}

void opsdk_add_region(const void *start, size_t bytes, size_t itemsize, const char *label,
                      int flags) {
  span memory = {(uintptr_t)start, bytes};
  size_t at = rank(memory.start + (bytes ? bytes - 1 : 0));
  while (at && (sorted[at - 1]->memory.start >= memory.start ||
                holds(sorted[at - 1]->memory, memory.start)))
    forget_at(--at);
  region *where = spare_region();
  if (!where) {
    session->is_incomplete = true;
    return;
  }
  *where = (region){.memory = memory, .flags = flags, .itemsize = itemsize ? itemsize : 1};
  strncpy(where->label, label ? label : "", sizeof where->label - 1);
  memmove(sorted + at + 1, sorted + at, (count++ - at) * sizeof *sorted);
  sorted[at] = where;
}

void forget_all_regions(void) {
  while (count) forget_at(count - 1);
}

void describe_region(opsdk_finding *finding, const region *where) {
  finding->start = where->memory.start;
  finding->bytes = (int64_t)where->memory.bytes;
  finding->itemsize = (int64_t)where->itemsize;
  set_text(finding, where->label);
}
