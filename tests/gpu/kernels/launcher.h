// Short names for what a host function reads from its call.
#include <opsdk/kernel.h>

#define INPUT(T, slot) static_cast<const T *>(call->inputs[slot].tensors->data)
#define OUTPUT(T) static_cast<T *>(call->outputs[0].tensors->data)
#define SIZE(slot, axis) int(call->inputs[slot].tensors->shape[axis])
#define STREAM static_cast<cudaStream_t>(call->stream)

inline int blocks_for(int count, int each) { return count ? (count + each - 1) / each : 1; }
