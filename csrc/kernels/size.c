#include "kernels/kernels.h"

int32_t opsdk_size(opsdk_call *call) {
  *(int64_t *)call->outputs[0].tensors->data = opsdk_numel(call->inputs[0].tensors);
  return OPSDK_OK;
}
