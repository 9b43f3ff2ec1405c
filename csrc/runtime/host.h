/* Building a call record and running a kernel on it. Python and the fast path both come here. */
#ifndef OPSDK_RUNTIME_HOST_H
#define OPSDK_RUNTIME_HOST_H

#include <opsdk/kernel.h>
#include <stddef.h>

/* cffi reads from here. */
/* All of a call that depends on neither addresses nor attrs. Launches share it, and only read. */
typedef struct {
  int32_t device_type;
  int32_t device_id;
  opsdk_dtype dtype;
  int64_t input_count;
  int64_t output_count;
  const int64_t *slot_sizes; /* inputs, then outputs */
  int64_t tensor_count;
  const opsdk_tensor *tensors; /* without their data */
  int64_t keeps_outputs;       /* see opsdk_invoke */
} opsdk_frame;

int64_t opsdk_record_size(const opsdk_frame *frame);

/* Runs `kernel` with data[k] as the k-th tensor's address, and returns its status.
 *
 * `record` is opsdk_record_size bytes of the caller's. It starts with the opsdk_call, which the
 * caller may read afterwards. The kernel's allocations go to the Python object `owner`. Without
 * one they come from malloc, and are freed before this returns. But with the frame's
 * keeps_outputs, those that a successful kernel's outputs name become the caller's. */
int32_t opsdk_invoke(opsdk_kernel kernel, const opsdk_frame *frame, void *record,
                     const uintptr_t *data, const opsdk_attr *attrs, int64_t attr_count,
                     void *owner);
/* cffi reads to here. */

/* An allocation that malloc served: this header, the shape, the strides, and then the data. */
typedef struct opsdk_block {
  struct opsdk_block *next;
  void *data;
  int64_t axes[];
} opsdk_block;

/* What to pass to free() for an output that was kept. */
static inline void *opsdk_block_of(const opsdk_tensor *output) {
  return (char *)output->shape - offsetof(opsdk_block, axes);
}

/* Defined in Python. `tensor` arrives with its dtype and rank set. */
int32_t opsdk_python_allocate(void *owner, opsdk_call *call, opsdk_tensor *tensor,
                              const int64_t *shape);
void opsdk_python_release(void *owner, void *data);

#endif
