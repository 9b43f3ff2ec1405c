/* The one launch of a C kernel: its call record, and the memory that it asks for.
 *
 * A caller begins a launch, fills in its slots and attrs, runs it, and ends it. kernel.c does so
 * from Python's objects, for both of a call's paths, and xla.c from XLA's buffers. */
#ifndef OPSDK_CALL_LAUNCH_H
#define OPSDK_CALL_LAUNCH_H

#include "module.h" /* Python.h has to come first */

#include <stdatomic.h>

#include "dlpack.h"

/* Memory from malloc that lasts until the launch ends, unless it is detached. */
typedef struct Block {
  struct Block *next;
  opsdk_tensor tensor; /* what the kernel asked for */
  PyObject *owner;     /* the device's array that holds the data, or NULL if the block does */
  int64_t space[];
} Block;

typedef struct {
  opsdk_call call;
  opsdk_slot *slots; /* the inputs, then the outputs */
  opsdk_attr *attrs;
  int32_t device_type, device_id;
  PyObject *device;   /* the opsdk.Device that serves allocations, or NULL to use malloc alone */
  atomic_flag locked; /* guards `blocks`, which any of the kernel's threads may change */
  Block *blocks;
  char error[1024];
  size_t used;
  int64_t space[512]; /* enough to describe most calls */
} Launch;

/* Each returns false or NULL if memory has run out. Even then, the launch has to be ended. */
bool launch_begin(Launch *self, opsdk_dtype dtype, int64_t inputs, int64_t outputs, int64_t attrs);
void *launch_overflow(Launch *self, size_t nbytes);

static inline void *launch_reserve(Launch *self, size_t nbytes) {
  size_t words = (nbytes + sizeof(int64_t) - 1) / sizeof(int64_t);
  if (words >= Py_ARRAY_LENGTH(self->space) - self->used) return launch_overflow(self, nbytes);
  self->used += words;
  return self->space + self->used - words;
}

static inline opsdk_tensor *launch_slot(Launch *self, int64_t index, int64_t count) {
  self->slots[index] = (opsdk_slot){launch_reserve(self, count * sizeof(opsdk_tensor)), count};
  return self->slots[index].tensors;
}

/* Describes a contiguous tensor. `axes` has room for its shape and its strides. */
static inline void launch_lay_out(const Launch *self, opsdk_tensor *tensor, void *data,
                                  opsdk_dtype dtype, int ndim, const int64_t *shape,
                                  int64_t *axes) {
  uint64_t stride = 1;
  for (int axis = ndim - 1; axis >= 0; --axis) {
    axes[axis] = shape[axis];
    axes[ndim + axis] = (int64_t)stride;
    stride *= (uint64_t)shape[axis];
  }
  *tensor =
      (opsdk_tensor){data, self->device_type, self->device_id, ndim, dtype, axes, axes + ndim};
}

/* With no strides, which are in bytes, the tensor is contiguous. */
static inline bool launch_describe(Launch *self, opsdk_tensor *tensor, void *data,
                                   opsdk_dtype dtype, int ndim, const int64_t *shape,
                                   const int64_t *strides) {
  int64_t *axes = launch_reserve(self, 2 * ndim * sizeof *axes);
  if (!axes) return false;
  launch_lay_out(self, tensor, data, dtype, ndim, shape, axes);
  for (int axis = 0; strides && axis < ndim; ++axis)
    axes[ndim + axis] = strides[axis] / (dtype.bits / 8);
  return true;
}

/* Returns the kernel's status. The caller must not hold the GIL. */
static inline int32_t launch_run(Launch *self, opsdk_kernel kernel) { return kernel(&self->call); }

/* Hands over the block that the kernel allocated at `data`, if there is one. */
Block *launch_detach(Launch *self, void *data);
void launch_end(Launch *self);

/* kernel.c: a launch from Python's objects, which the caller keeps alive. */
typedef struct {
  PyObject *address, *attr_kinds;                  /* of a CFunction */
  PyObject *name, *device, *dlpack_device, *dtype; /* of a Call, and of its device */
  PyObject *const *inputs, *const *attrs;          /* a slot is a tensor, a list of them, or None */
  PyObject **outputs; /* each Spec among them is replaced with what the kernel allocates for it */
  Py_ssize_t input_count, output_count;
  void *stream; /* NULL on the host, which queues nothing */
} KernelCall;

bool run_kernel(const KernelCall *call);
void *address_of(PyObject *array);

#endif
