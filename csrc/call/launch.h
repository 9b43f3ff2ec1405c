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
void *launch_reserve(Launch *self, size_t nbytes);
opsdk_tensor *launch_slot(Launch *self, int64_t index, int64_t count);
/* With no strides, which are in bytes, the tensor is contiguous. */
bool launch_describe(Launch *self, opsdk_tensor *tensor, void *data, opsdk_dtype dtype, int ndim,
                     const int64_t *shape, const int64_t *strides);

/* Returns the kernel's status. The caller must not hold the GIL. */
int32_t launch_run(Launch *self, opsdk_kernel kernel);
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
} KernelCall;

bool run_kernel(const KernelCall *call);
void *address_of(PyObject *array, PyObject *device);

#endif
