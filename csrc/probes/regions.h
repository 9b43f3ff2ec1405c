/* The memory that a session knows by name, and the accesses that it remembers there. */
#pragma once

#include "order.h"

/* Beyond the flags of <opsdk/probes.h>. */
enum {
  REGION_LASTING = 16, /* all calls share it */
  REGION_HOST = 32     /* a device's code may not touch it */
};

/* A cell remembers two reads and two writes. Each lies in an array of its own, so that those which
 * a kernel never needs take no memory. */
enum { WRITE, READ, SECOND_WRITE, SECOND_READ, PLANES };

typedef struct region {
  span memory;
  int flags;
  int shift; /* a cell is for 1 << shift bytes, which is the least that any access has taken */
  bool has_second_writes;
  size_t simple_bytes;   /* those of its whole cells, until it has second writes */
  stamp *planes[PLANES]; /* NULL until the first access that must be remembered */
  size_t itemsize;
  char label[120];
  struct region *next_spare;
} region;

#pragma GCC visibility push(hidden)

/* A region stays readable until the session ends, though it may come to stand for other memory. */
region *region_at(uintptr_t address);
region *region_near(uintptr_t address);
void forget_all_regions(void);

/* Makes the cells no larger than 1 << shift bytes. It fails if there is no memory for them. */
bool divide_into_cells(region *where, int shift);

/* Says in a finding which memory it concerns. */
void describe_region(opsdk_finding *finding, const region *where);

#pragma GCC visibility pop
