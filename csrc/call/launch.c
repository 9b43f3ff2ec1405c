#include "launch.h"

enum { ALIGNMENT = 64 };

static void lock(Launch *self) {
  while (atomic_flag_test_and_set_explicit(&self->locked, memory_order_acquire)) continue;
}

static void unlock(Launch *self) {
  atomic_flag_clear_explicit(&self->locked, memory_order_release);
}

static void attach(Launch *self, Block *block) {
  lock(self);
  block->next = self->blocks;
  self->blocks = block;
  unlock(self);
}

Block *launch_detach(Launch *self, void *data) {
  lock(self);
  Block **link = &self->blocks;
  while (*link && (*link)->tensor.data != data) link = &(*link)->next;
  Block *found = *link;
  if (found) *link = found->next;
  unlock(self);
  return found;
}

static void free_block(Block *block) {
  if (block && block->owner) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(block->owner);
    PyGILState_Release(state);
  }
  free(block);
}

void *launch_overflow(Launch *self, size_t nbytes) {
  Block *block = malloc(sizeof(Block) + nbytes);
  if (!block) return NULL;
  *block = (Block){.tensor.data = block};
  attach(self, block);
  return block->space;
}

/* Turns the Python error that is set into the kernel's failure. */
static int32_t failure(Launch *self) {
  int32_t status = PyErr_ExceptionMatches(PyExc_MemoryError) ? OPSDK_RESOURCE_EXHAUSTED
                   : PyErr_ExceptionMatches(PyExc_TypeError) ? OPSDK_INVALID_TYPE
                                                             : OPSDK_FATAL;
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyObject *text = PyObject_Str(error ? error : type);
  const char *message = text ? PyUnicode_AsUTF8(text) : NULL;
  opsdk_fail(&self->call, status, "%s", message ? message : "an allocation failed");
  PyErr_Restore(type, error, traceback);
  if (!PyErr_ExceptionMatches(PyExc_Exception)) defer_error(); /* an interrupt stays one */
  PyErr_Clear();
  Py_XDECREF(text);
  return status;
}

static int32_t ask_device(Launch *self, Block *block) {
  opsdk_tensor *tensor = &block->tensor;
  PyGILState_STATE state = PyGILState_Ensure();
  block->owner = PyObject_CallFunction(runtime.allocate, "OiiN", self->device, tensor->dtype.code,
                                       tensor->dtype.bits,
                                       PyArray_IntTupleFromIntp(tensor->ndim, tensor->shape));
  if (block->owner) tensor->data = address_of(block->owner);
  int32_t status = PyErr_Occurred() ? failure(self) : OPSDK_OK;
  PyGILState_Release(state);
  return status;
}

static int32_t allocate(opsdk_call *call, opsdk_tensor *tensor, opsdk_dtype dtype, int32_t ndim,
                        const int64_t *shape) {
  Launch *self = call->host;
  if (ndim < 0 || ndim > OPSDK_MAX_RANK)
    return opsdk_fail(call, OPSDK_INVALID_ARGUMENT, "the rank must be at most %d, received %d",
                      OPSDK_MAX_RANK, ndim);
  int64_t nbytes = dtype.bits / 8; /* an empty tensor's strides must fit as well */
  bool empty = false;
  for (int32_t axis = 0; axis < ndim; ++axis) {
    empty |= shape[axis] == 0;
    if (shape[axis] < 0)
      return opsdk_fail(call, OPSDK_INVALID_ARGUMENT, "sizes must not be negative, received %lld",
                        (long long)shape[axis]);
    if (shape[axis] && __builtin_mul_overflow(nbytes, shape[axis], &nbytes))
      return opsdk_fail(call, OPSDK_INVALID_ARGUMENT,
                        "the size of an allocation overflows 64 bits");
  }
  if (empty) nbytes = 0;

  bool from_device =
      self->device && (self->device_type != DLPACK_CPU || nbytes >= runtime.cached_bytes);
  size_t header = sizeof(Block) + 2 * (size_t)ndim * sizeof(int64_t);
  Block *block = malloc(header + (from_device ? 0 : ALIGNMENT + (size_t)nbytes));
  if (!block)
    return opsdk_fail(call, OPSDK_RESOURCE_EXHAUSTED,
                      "the host is out of memory: asked for %lld bytes", (long long)nbytes);
  void *data = (void *)(((uintptr_t)block + header + ALIGNMENT - 1) & -(uintptr_t)ALIGNMENT);
  launch_lay_out(self, &block->tensor, data, dtype, ndim, shape, block->space);
  block->owner = NULL;
  int32_t status = from_device ? ask_device(self, block) : OPSDK_OK;
  if (status != OPSDK_OK) {
    free_block(block);
    return status;
  }
  *tensor = block->tensor;
  attach(self, block);
  return OPSDK_OK;
}

static void release(opsdk_call *call, void *data) { free_block(launch_detach(call->host, data)); }

bool launch_begin(Launch *self, opsdk_dtype dtype, int64_t inputs, int64_t outputs, int64_t attrs) {
  self->used = 0;
  self->blocks = NULL;
  self->error[0] = '\0';
  unlock(self);
  self->slots = launch_reserve(self, (inputs + outputs) * sizeof *self->slots);
  self->attrs = launch_reserve(self, attrs * sizeof *self->attrs);
  if (!self->slots || !self->attrs) return false;
  self->call = (opsdk_call){
      .struct_size = sizeof(opsdk_call),
      .input_count = inputs,
      .output_count = outputs,
      .attr_count = attrs,
      .inputs = self->slots,
      .outputs = self->slots + inputs,
      .attrs = self->attrs,
      .dtype = dtype,
      .error_size = sizeof self->error,
      .error = self->error,
      .stream = NULL,
      .host = self,
      .parallel_for = runtime.parallel_for,
      .for_each = runtime.for_each,
      .allocate = allocate,
      .release = release,
  };
  return true;
}

void launch_end(Launch *self) {
  for (Block *next; self->blocks; self->blocks = next) {
    next = self->blocks->next;
    free_block(self->blocks);
  }
}
