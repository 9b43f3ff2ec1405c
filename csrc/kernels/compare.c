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

#define DEFINE_COMPARISON(name, ...) \
  int32_t opsdk_##name(opsdk_call *call) { return compare(call, #name, (comparison){__VA_ARGS__}); }

DEFINE_COMPARISON(equal, .relation = EQUAL)
DEFINE_COMPARISON(not_equal, .relation = EQUAL, .negate = true)
DEFINE_COMPARISON(less_than, .relation = LESS)
DEFINE_COMPARISON(less_equal, .relation = LESS_EQUAL)
DEFINE_COMPARISON(greater_than, .relation = LESS, .swap = true)
DEFINE_COMPARISON(greater_equal, .relation = LESS_EQUAL, .swap = true)
