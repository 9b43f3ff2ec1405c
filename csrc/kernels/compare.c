/* The six comparisons. for_each does the broadcasting. */
#include "kernels/isa.h"
#include "kernels/kernels.h"
#include "runtime/sizes.h"

enum { GRAIN_BYTES = 128 << 10, EITHER_INPUT = 3 };

static int32_t compare(opsdk_call *call, const char *op, comparison asked) {
  const opsdk_tensor *x = call->inputs[0].tensors;
  opsdk_loop loop = (*opsdk_current_isa()->compare)[element_of(x)][asked.relation];
  if (!loop) return refuse_dtype(call, op, x);
  return call->for_each(call, loop, &asked, EITHER_INPUT, GRAIN_BYTES / element_size(x));
}

int32_t opsdk_equal(opsdk_call *call) {
  return compare(call, "equal", (comparison){.relation = EQUAL});
}

int32_t opsdk_not_equal(opsdk_call *call) {
  return compare(call, "not_equal", (comparison){.relation = EQUAL, .negate = true});
}

int32_t opsdk_less_than(opsdk_call *call) {
  return compare(call, "less_than", (comparison){.relation = LESS});
}

int32_t opsdk_less_equal(opsdk_call *call) {
  return compare(call, "less_equal", (comparison){.relation = LESS_EQUAL});
}

int32_t opsdk_greater_than(opsdk_call *call) {
  return compare(call, "greater_than", (comparison){.relation = LESS, .swap = true});
}

int32_t opsdk_greater_equal(opsdk_call *call) {
  return compare(call, "greater_equal", (comparison){.relation = LESS_EQUAL, .swap = true});
}
