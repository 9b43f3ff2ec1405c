#include "step.h"

#include <opsdk/kernel.h>

OPSDK_KERNEL(step) {
  const int64_t *x = call->inputs[0].tensors->data;
  int64_t *out = call->outputs[0].tensors->data;
  for (int64_t i = 0; i < opsdk_numel(call->inputs[0].tensors); ++i) out[i] = x[i] + TIMES * STEP;
  return OPSDK_OK;
}
