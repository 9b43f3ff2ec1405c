/* Usage: driver CHECK CASES [FIRST_SEED]. The cases take in turn the instruction sets that it
 * lists. */
#include "driver.h"

#include <sys/mman.h>
#include <unistd.h>

#include "kernels/kernels.h"
#include "runtime/loop.h"
#include "runtime/pool.h"

enum { GAP = 0xa5, MAX_TENSORS = 4096 };

static uint64_t seed, state;

_Noreturn void fail(const char *file, int line, const char *condition) {
  fprintf(stderr, "%s:%d: %s is false with seed %llu on %s\n", file, line, condition,
          (unsigned long long)seed, opsdk_isa_name(opsdk_selected_isa()));
  _exit(1);
}

uint64_t random_bits(void) {
  state += 0x9e3779b97f4a7c15;
  unsigned __int128 product = (unsigned __int128)state * (state ^ 0xd1b54a32d192ed03);
  return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

int64_t random_below(int64_t limit) { return (int64_t)(random_bits() % (uint64_t)limit); }
bool one_in(int64_t chances) { return random_below(chances) == 0; }

shape random_shape(int64_t limit) {
  static const int64_t longest[] = {1, 2, 4, 4, 9, 40, 140, 700, INT32_MAX};
  shape made = {.ndim = (int32_t)random_below(one_in(20) ? OPSDK_MAX_RANK + 1 : 6)};
  for (int32_t axis = 0; axis < made.ndim; ++axis) {
    int64_t most = longest[random_below(COUNT(longest))];
    int64_t length = 1 + random_below(most < limit ? most : limit);
    if (one_in(4)) length = (int64_t)1 << (63 - __builtin_clzll(length));
    limit /= length;
    int64_t place = random_below(axis + 1);
    made.dims[axis] = made.dims[place];
    made.dims[place] = length;
  }
  if (made.ndim > 0 && one_in(40)) made.dims[random_below(made.ndim)] = 0;
  return made;
}

shape random_part(const shape *whole) {
  if (one_in(3)) return *whole;
  shape part = {.ndim = one_in(3) ? (int32_t)random_below(whole->ndim + 1) : whole->ndim};
  for (int32_t axis = 0; axis < part.ndim; ++axis) {
    part.dims[axis] = one_in(2) ? 1 : whole->dims[whole->ndim - part.ndim + axis];
  }
  return part;
}

opsdk_dtype random_dtype(void) {
  static const opsdk_dtype dtypes[] = {
      {OPSDK_BOOL, 8, 1},   {OPSDK_INT, 8, 1},      {OPSDK_INT, 16, 1},     {OPSDK_INT, 32, 1},
      {OPSDK_INT, 64, 1},   {OPSDK_UINT, 8, 1},     {OPSDK_UINT, 16, 1},    {OPSDK_UINT, 32, 1},
      {OPSDK_UINT, 64, 1},  {OPSDK_FLOAT, 16, 1},   {OPSDK_BFLOAT, 16, 1},  {OPSDK_FLOAT, 32, 1},
      {OPSDK_FLOAT, 64, 1}, {OPSDK_COMPLEX, 64, 1}, {OPSDK_COMPLEX, 128, 1}};
  return dtypes[random_below(COUNT(dtypes))];
}

/* Zeros, infinities, NaNs and extremes are common. The rest are near 1, so that sums round. */
static uint64_t random_number(uint8_t code, int bits) {
  uint64_t top = (uint64_t)1 << (bits - 1), sign = one_in(2) ? top : 0;
  if (code == OPSDK_BOOL) return one_in(2) ? 0 : random_bits();
  if (code == OPSDK_INT || code == OPSDK_UINT) {
    return one_in(2) ? random_bits() : sign + (uint64_t)random_below(3) - 1;
  }
  int fraction = code == OPSDK_BFLOAT ? 7 : bits == 16 ? 10 : bits == 32 ? 23 : 52;
  uint64_t unit = (uint64_t)1 << fraction, infinity = top - unit, one = infinity / 2 & infinity;
  uint64_t edges[] = {0, 0, 0, 0, 1, unit, one, infinity - 1, infinity, infinity + 1, top - 1};
  if (one_in(4)) return sign | edges[random_below(one_in(8) ? COUNT(edges) : 7)];
  return sign | (one - 2 * unit + random_bits() % (4 * unit));
}

static void fill_element(char *to, opsdk_dtype dtype) {
  int bits = dtype.code == OPSDK_COMPLEX ? dtype.bits / 2 : dtype.bits;
  for (int at = 0; at < dtype.bits; at += bits) {
    uint64_t number = random_number(dtype.code, bits);
    memcpy(to + at / 8, &number, bits / 8);
  }
}

/* The first member is what a tensor's shape points to, which leads back here. */
typedef struct {
  int64_t dims[OPSDK_MAX_RANK], strides[OPSDK_MAX_RANK];
  char *memory; /* between two guard pages */
  int64_t bytes;
} storage;

static storage storages[MAX_TENSORS];
static int storage_count;

static char *map_fenced(storage *store, int64_t bytes) {
  int64_t page = getpagesize();
  store->bytes = (bytes + page - 1) / page * page;
  char *map = mmap(NULL, store->bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(map != MAP_FAILED);
  store->memory = map + page;
  if (bytes > 0) REQUIRE(mprotect(store->memory, store->bytes, PROT_READ | PROT_WRITE) == 0);
  memset(store->memory, GAP, store->bytes);
  return store->memory + (one_in(3) ? 0 : store->bytes - bytes);
}

static void free_tensors(void) {
  for (int64_t page = getpagesize(); storage_count > 0;) {
    storage *store = &storages[--storage_count];
    munmap(store->memory - page, store->bytes + 2 * page);
  }
}

static void choose_strides(storage *store, int32_t ndim, layout layout) {
  int32_t order[OPSDK_MAX_RANK];
  bool odd = layout != CONTIGUOUS && one_in(2), permuted = odd && one_in(2);
  for (int32_t i = 0; i < ndim; ++i) {
    int64_t place = permuted ? random_below(i + 1) : i;
    order[i] = ndim - 1 - i;
    order[i] = order[place];
    order[place] = ndim - 1 - i;
  }
  int64_t stride = 1;
  for (int32_t i = 0, gaps = 0; i < ndim; ++i) {
    int32_t axis = order[i];
    if (odd && one_in(4) && gaps++ < 2) stride = one_in(2) ? 2 * stride : stride + 2;
    store->strides[axis] = odd && one_in(4) ? -stride : stride;
    if (odd && layout == ANY_INPUT && one_in(8)) store->strides[axis] = 0;
    stride *= store->dims[axis];
  }
}

static opsdk_tensor blank_tensor(opsdk_dtype dtype, int32_t ndim, const int64_t *dims,
                                 layout layout) {
  REQUIRE(storage_count < MAX_TENSORS);
  storage *store = &storages[storage_count++];
  memcpy(store->dims, dims, ndim * sizeof *dims);
  choose_strides(store, ndim, layout);
  opsdk_tensor made = {
      .ndim = ndim, .dtype = dtype, .shape = store->dims, .strides = store->strides};

  int64_t before = 0, span = opsdk_numel(&made) > 0;
  for (int32_t axis = 0; axis < ndim && span > 0; ++axis) {
    int64_t reach = (dims[axis] - 1) * store->strides[axis];
    span += llabs(reach);
    before -= reach < 0 ? reach : 0;
  }
  made.data = map_fenced(store, span * size_of(dtype)) + before * size_of(dtype);
  return made;
}

opsdk_tensor new_tensor(opsdk_dtype dtype, const shape *shape, layout layout) {
  opsdk_tensor made = blank_tensor(dtype, shape->ndim, shape->dims, layout);
  for (int64_t i = opsdk_numel(&made); i-- > 0;) fill_element(element_at(&made, &made, i), dtype);
  return made;
}

opsdk_tensor snapshot(const opsdk_tensor *tensor) {
  opsdk_tensor copy = blank_tensor(tensor->dtype, tensor->ndim, tensor->shape, CONTIGUOUS);
  int64_t size = size_of(copy.dtype);
  for (int64_t i = opsdk_numel(&copy); i-- > 0;) {
    memcpy((char *)copy.data + i * size, element_at(tensor, tensor, i), size);
  }
  return copy;
}

char *element_at(const opsdk_tensor *tensor, const opsdk_tensor *whole, int64_t position) {
  int64_t offset = 0;
  for (int32_t axis = tensor->ndim; axis-- > 0 && position > 0;) {
    int64_t length = whole->shape[whole->ndim - tensor->ndim + axis];
    offset += position % length % tensor->shape[axis] * tensor->strides[axis];
    position /= length;
  }
  return (char *)tensor->data + offset * size_of(tensor->dtype);
}

void require_untouched_gaps(const opsdk_tensor *tensor) {
  const storage *store = (const storage *)tensor->shape;
  for (int64_t i = opsdk_numel(tensor); i-- > 0;) {
    memset(element_at(tensor, tensor, i), GAP, size_of(tensor->dtype));
  }
  if (store->bytes == 0) return;
  REQUIRE((uint8_t)store->memory[0] == GAP);
  REQUIRE(memcmp(store->memory, store->memory + 1, store->bytes - 1) == 0);
}

/* Cuts at random places, which the pool would only do for far larger tensors. */
static void run_in_random_parts(int64_t count, int64_t grain, opsdk_task task, void *context) {
  REQUIRE(grain > 0);
  for (int64_t begin; count > 0; count = begin) {
    begin = one_in(3) ? 0 : random_below(count);
    task(context, begin, count);
  }
}

static void run_on_every_thread(int64_t count, int64_t grain, opsdk_task task, void *context) {
  opsdk_parallel_for(count, grain / 64, task, context);
}

opsdk_call new_call(const opsdk_slot *inputs, int64_t input_count, opsdk_slot *outputs,
                    int64_t output_count) {
  static char error[256];
  return (opsdk_call){.struct_size = sizeof(opsdk_call),
                      .inputs = inputs,
                      .input_count = input_count,
                      .outputs = outputs,
                      .output_count = output_count,
                      .error = error,
                      .error_size = sizeof error,
                      .parallel_for = one_in(2) ? run_in_random_parts : run_on_every_thread,
                      .for_each = opsdk_for_each};
}

static const struct {
  const char *name;
  void (*run)(void);
} checks[] = {
    {"compare", check_compare},
    {"sum", check_sum},
    {"tile", check_tile},
    {"tile_grad", check_tile_grad},
    {"size", check_size},
    {"for_each", check_for_each},
    {"half", check_half},
    {"half_sum", check_half_sum},
    {"pool_coverage", check_pool_coverage},
    {"pool_callers", check_pool_callers},
    {"pool_fork", check_pool_fork},
    {"pool_signals", check_pool_signals},
    {"pool_without_threads", check_pool_without_threads},
};

int main(int argc, char **argv) {
  int isa_count = 0;
  while (opsdk_isa_name(isa_count)) puts(opsdk_isa_name(isa_count++));
  for (int i = 0; argc >= 3 && i < COUNT(checks); ++i) {
    if (strcmp(argv[1], checks[i].name) != 0) continue;
    opsdk_set_thread_count(3);
    seed = argc > 3 ? strtoull(argv[3], NULL, 10) : 0;
    for (int cases = atoi(argv[2]); cases > 0; --cases, ++seed) {
      state = seed << 32;
      opsdk_select_isa((int32_t)(seed % isa_count));
      checks[i].run();
      free_tensors();
    }
    return 0;
  }
  fprintf(stderr, "usage: %s CHECK CASES [FIRST_SEED]\n", argv[0]);
  return 2;
}
