/* for_each, with a loop whose outputs depend on every byte of every input. */
#include <stdatomic.h>

#include "driver.h"

enum { MOST_INPUTS = 80, MOST_OUTPUTS = 3 };

typedef struct {
  opsdk_tensor tensors[MOST_INPUTS + MOST_OUTPUTS];
  int input_count, count;
  uint64_t scalars;
  atomic_llong visited;
} operands;

static uint64_t absorb(uint64_t hash, const char *element, int64_t size) {
  uint64_t words[2] = {0};
  memcpy(words, element, size);
  hash = (hash + words[0] + 3 * words[1]) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

static void squeeze(char *element, int64_t size, uint64_t hash, int which) {
  memcpy(element, (uint64_t[]){hash + which, ~hash}, size);
}

static void hash_loop(void *context, void *const *data, int64_t count, uint64_t scalars) {
  operands *ops = context;
  REQUIRE(count > 0 && (scalars & ~ops->scalars) == 0);
  ops->visited += count;
  for (int64_t i = 0; i < count; ++i) {
    uint64_t hash = 1;
    for (int k = 0; k < ops->count; ++k) {
      int64_t size = size_of(ops->tensors[k].dtype);
      char *element = (char *)data[k] + (k < 64 && scalars >> k & 1 ? 0 : i * size);
      REQUIRE(((uintptr_t)element & (size - 1)) == 0);
      if (k < ops->input_count) {
        hash = absorb(hash, element, size);
      } else {
        squeeze(element, size, hash, k);
      }
    }
  }
}

static void make_operands(operands *ops) {
  ops->input_count = (int)random_below(one_in(20) ? MOST_INPUTS + 1 : 4);
  ops->count = ops->input_count + 1 + (one_in(4) ? (int)random_below(MOST_OUTPUTS) : 0);
  ops->scalars = one_in(2) ? 0 : random_bits();
  shape whole = random_shape((one_in(5) ? 200000 : 8000) / ops->count);
  for (int k = ops->input_count; k < ops->count; ++k) {
    ops->tensors[k] = new_tensor(random_dtype(), &whole, ANY_OUTPUT);
  }
  for (int k = 0; k < ops->input_count; ++k) {
    shape part = random_part(&whole);
    ops->tensors[k] =
        one_in(8) ? ops->tensors[ops->count - 1] : new_tensor(random_dtype(), &part, ANY_INPUT);
  }
}

void check_for_each(void) {
  operands ops = {0};
  make_operands(&ops);
  opsdk_tensor old[MOST_INPUTS], *out = &ops.tensors[ops.input_count];
  for (int k = 0; k < ops.input_count; ++k) old[k] = snapshot(&ops.tensors[k]);

  int split = (int)random_below(ops.input_count + 1);
  opsdk_slot inputs[] = {
      {ops.tensors, split}, {NULL, 0}, {ops.tensors + split, ops.input_count - split}};
  opsdk_slot outputs[] = {{NULL, 0}, {out, ops.count - ops.input_count}};
  opsdk_call call = new_call(inputs, COUNT(inputs), outputs, COUNT(outputs));
  int64_t grain = one_in(20) ? INT64_MAX : (int64_t)1 << random_below(18);
  REQUIRE(call.for_each(&call, hash_loop, &ops, ops.scalars, grain) == OPSDK_OK);
  REQUIRE(ops.visited == opsdk_numel(out));

  for (int64_t i = opsdk_numel(out); i-- > 0;) {
    uint64_t hash = 1;
    for (int k = 0; k < ops.input_count; ++k) {
      hash = absorb(hash, element_at(&old[k], out, i), size_of(old[k].dtype));
    }
    for (int k = ops.input_count; k < ops.count; ++k) {
      char expected[16];
      int64_t size = size_of(ops.tensors[k].dtype);
      squeeze(expected, size, hash, k);
      REQUIRE(memcmp(element_at(&ops.tensors[k], out, i), expected, size) == 0);
    }
  }
  for (int k = ops.input_count; k < ops.count; ++k) require_untouched_gaps(&ops.tensors[k]);
}
