#include "host.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "loop.h"
#include "pool.h"

enum { ALIGNMENT = 64 };

typedef opsdk_block block;

typedef struct {
  opsdk_call call;
  const opsdk_frame *frame;
  void *owner;
  atomic_flag locked; /* guards `blocks`, which any of the call's threads may change */
  block *blocks;
  char error[1024];
  opsdk_slot slots[]; /* followed by the tensors */
} record;

static void lock(record *self) {
  while (atomic_flag_test_and_set_explicit(&self->locked, memory_order_acquire)) continue;
}

static void unlock(record *self) {
  atomic_flag_clear_explicit(&self->locked, memory_order_release);
}

static int32_t allocate_block(record *self, opsdk_tensor *tensor, const int64_t *shape) {
  int32_t ndim = tensor->ndim;
  int64_t extent = tensor->dtype.bits / 8; /* an empty tensor's strides must fit as well */
  bool empty = false;
  for (int32_t axis = 0; axis < ndim; ++axis) {
    empty |= shape[axis] == 0;
    if (shape[axis] < 0)
      return opsdk_fail(&self->call, OPSDK_INVALID_ARGUMENT,
                        "sizes must not be negative, received %lld", (long long)shape[axis]);
    if (shape[axis] && __builtin_mul_overflow(extent, shape[axis], &extent))
      return opsdk_fail(&self->call, OPSDK_INVALID_ARGUMENT,
                        "the size of an allocation overflows 64 bits");
  }

  size_t header = sizeof(block) + 2 * (size_t)ndim * sizeof(int64_t);
  size_t nbytes = empty ? 0 : (size_t)extent;
  block *fresh = malloc(header + ALIGNMENT + nbytes);
  if (!fresh)
    return opsdk_fail(&self->call, OPSDK_RESOURCE_EXHAUSTED,
                      "the host is out of memory: asked for %zu bytes", nbytes);
  fresh->data = (void *)(((uintptr_t)fresh + header + ALIGNMENT - 1) & -(uintptr_t)ALIGNMENT);
  int64_t stride = 1;
  for (int32_t axis = ndim - 1; axis >= 0; --axis) {
    fresh->axes[axis] = shape[axis];
    fresh->axes[ndim + axis] = stride;
    stride *= shape[axis];
  }
  tensor->data = fresh->data;
  tensor->shape = fresh->axes;
  tensor->strides = fresh->axes + ndim;

  lock(self);
  fresh->next = self->blocks;
  self->blocks = fresh;
  unlock(self);
  return OPSDK_OK;
}

static int32_t allocate(opsdk_call *call, opsdk_tensor *tensor, opsdk_dtype dtype, int32_t ndim,
                        const int64_t *shape) {
  record *self = call->host;
  if (ndim < 0 || ndim > OPSDK_MAX_RANK)
    return opsdk_fail(call, OPSDK_INVALID_ARGUMENT, "the rank must be at most %d, received %d",
                      OPSDK_MAX_RANK, ndim);
  opsdk_tensor fresh = {.device_type = self->frame->device_type,
                        .device_id = self->frame->device_id,
                        .ndim = ndim,
                        .dtype = dtype};
  int32_t status = self->owner ? opsdk_python_allocate(self->owner, call, &fresh, shape)
                               : allocate_block(self, &fresh, shape);
  if (status == OPSDK_OK) *tensor = fresh;
  return status;
}

/* Takes the block that holds `data` off the call's list. */
static block *detach(record *self, void *data) {
  lock(self);
  block **link = &self->blocks;
  while (*link && (*link)->data != data) link = &(*link)->next;
  block *found = *link;
  if (found) *link = found->next;
  unlock(self);
  return found;
}

static void release(opsdk_call *call, void *data) {
  record *self = call->host;
  if (self->owner)
    opsdk_python_release(self->owner, data);
  else
    free(detach(self, data));
}

int64_t opsdk_record_size(const opsdk_frame *frame) {
  return sizeof(record) + (frame->input_count + frame->output_count) * sizeof(opsdk_slot) +
         frame->tensor_count * sizeof(opsdk_tensor);
}

int32_t opsdk_invoke(opsdk_kernel kernel, const opsdk_frame *frame, void *memory,
                     const uintptr_t *data, const opsdk_attr *attrs, int64_t attr_count,
                     void *owner) {
  record *self = memory;
  int64_t slot_count = frame->input_count + frame->output_count;
  opsdk_tensor *tensors = (opsdk_tensor *)(self->slots + slot_count);
  for (int64_t k = 0; k < frame->tensor_count; ++k) {
    tensors[k] = frame->tensors[k];
    tensors[k].data = (void *)data[k];
  }
  for (int64_t slot = 0; slot < slot_count; ++slot) {
    self->slots[slot] = (opsdk_slot){tensors, frame->slot_sizes[slot]};
    tensors += frame->slot_sizes[slot];
  }
  self->call = (opsdk_call){
      .struct_size = sizeof(opsdk_call),
      .input_count = frame->input_count,
      .output_count = frame->output_count,
      .attr_count = attr_count,
      .inputs = self->slots,
      .outputs = self->slots + frame->input_count,
      .attrs = attrs,
      .dtype = frame->dtype,
      .error_size = sizeof self->error,
      .error = self->error,
      .host = self,
      .parallel_for = opsdk_parallel_for,
      .for_each = opsdk_for_each,
      .allocate = allocate,
      .release = release,
  };
  self->frame = frame;
  self->owner = owner;
  self->blocks = NULL;
  self->error[0] = '\0';
  atomic_flag_clear_explicit(&self->locked, memory_order_relaxed);

  int32_t status = kernel(&self->call);

  if (frame->keeps_outputs && status == OPSDK_OK)
    for (opsdk_slot *slot = self->call.outputs; slot < self->slots + slot_count; ++slot)
      for (int64_t k = 0; k < slot->count; ++k) detach(self, slot->tensors[k].data);
  while (self->blocks) {
    block *next = self->blocks->next;
    free(self->blocks);
    self->blocks = next;
  }
  return status;
}
