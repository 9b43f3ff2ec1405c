/* The frame of an opsdk.elementwise kernel. Not part of the ABI.
 *
 * Before including it, the generated code defines OPSDK_SIZES, the element size of each tensor;
 * OPSDK_INPUTS, how many of them are inputs; and
 * OPSDK_LANES, a count of elements that fills whole vectors for all of them. */
#ifndef OPSDK_GENERATED_ELEMENTWISE_H
#define OPSDK_GENERATED_ELEMENTWISE_H

#include "scope.h"

static const int opsdk_sizes[] = {OPSDK_SIZES};
enum { OPSDK_TENSORS = sizeof opsdk_sizes / sizeof *opsdk_sizes };

/* The author's statements, for `vectors` times OPSDK_LANES elements. */
__attribute__((noinline, noclone)) static void opsdk_elements(const opsdk_call *call,
                                                              void *const *data, int64_t vectors);

/* A vector exp and a scalar one round differently. So the last few elements are padded to a whole
 * vector, with copies of the last, and an element's result does not depend on where it lies. */
static void opsdk_tail(const opsdk_call *call, void *const *data, int64_t start, int count) {
  _Alignas(64) char buffers[OPSDK_TENSORS][OPSDK_LANES * 16];
  void *padded[OPSDK_TENSORS];
  for (int k = 0; k < OPSDK_TENSORS; ++k) {
    int size = opsdk_sizes[k];
    padded[k] = buffers[k];
    for (int lane = 0; k < OPSDK_INPUTS && lane < OPSDK_LANES; ++lane)
      memcpy(buffers[k] + lane * size,
             (char *)data[k] + (start + (lane < count ? lane : count - 1)) * size, size);
  }
  opsdk_elements(call, padded, 1);
  for (int k = OPSDK_INPUTS; k < OPSDK_TENSORS; ++k)
    memcpy((char *)data[k] + start * opsdk_sizes[k], buffers[k], count * opsdk_sizes[k]);
}

static void opsdk_stretch(void *data) {
  const opsdk_call *call = opsdk_current->run->call;
  int64_t count = opsdk_current->end, rest = count % OPSDK_LANES;
  if (count > rest) opsdk_elements(call, data, count / OPSDK_LANES);
  if (rest) opsdk_tail(call, data, count - rest, (int)rest);
}

static void opsdk_loop_in_scope(void *run, void *const *data, int64_t count, uint64_t scalars) {
  opsdk_in_scope(run, 0, count, opsdk_stretch, (void *)data);
}

OPSDK_KERNEL(opsdk_main) {
  enum { ELEMENTS_PER_THREAD = 1 << 15 };
  opsdk_run run = {call, OPSDK_OK};
  int32_t status = call->for_each(call, opsdk_loop_in_scope, &run, 0, ELEMENTS_PER_THREAD);
  return status != OPSDK_OK ? status : run.status;
}

#endif
