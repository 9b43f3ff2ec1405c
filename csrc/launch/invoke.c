/* Running a C kernel on a Call whose tensors are a device's, and so contiguous.
 *
 * This is CFunction.__call__ for the usual case: scalar attrs, and no allocation. */
#include "launch.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/ndarraytypes.h>

#include "runtime/host.h"

enum { MAX_SLOTS = 32, MAX_TENSORS = 64, MAX_AXES = 256, MAX_ATTRS = 32, DLPACK_EXTENSION = 12 };

enum {
  DEVICE,
  DTYPE,
  INPUTS,
  OUTPUTS,
  ATTRS,
  INDEX,
  BACKEND,
  ADDRESS,
  HANDLE,
  TENSOR_DTYPE,
  SHAPE,
  STORAGE,
  OFFSET,
  NAME_COUNT
};
static const char *const spellings[NAME_COUNT] = {
    "device",  "dtype",  "inputs", "outputs", "attrs",    "index",  "_backend",
    "address", "handle", "_dtype", "_shape",  "_storage", "_offset"};
static PyObject *names[NAME_COUNT];

static PyObject *tensor_type;
static __typeof__(opsdk_invoke) *invoke_kernel;
static __typeof__(opsdk_record_size) *record_size;

typedef struct {
  opsdk_frame frame;
  PyObject *backend;
  int64_t slot_count, axis_count;
  int64_t slot_sizes[MAX_SLOTS];
  opsdk_tensor tensors[MAX_TENSORS];
  uintptr_t data[MAX_TENSORS];
  int64_t axes[2 * MAX_AXES];
  opsdk_attr attrs[MAX_ATTRS];
} launch;

/* A field that its object stores, and so keeps alive. NULL passes through. */
static PyObject *field(PyObject *object, int name) {
  PyObject *value = object ? PyObject_GetAttr(object, names[name]) : NULL;
  Py_XDECREF(value);
  return value;
}

static opsdk_dtype read_dtype(PyObject *object) {
  static const uint8_t codes[128] = {['b'] = OPSDK_BOOL,    ['i'] = OPSDK_INT,
                                     ['u'] = OPSDK_UINT,    ['f'] = OPSDK_FLOAT,
                                     ['c'] = OPSDK_COMPLEX, ['V'] = OPSDK_BFLOAT};
  PyArray_Descr *dtype = (PyArray_Descr *)object;
  return (opsdk_dtype){codes[dtype->kind & 127], (uint8_t)(dtype->elsize * 8), 1};
}

static bool read_tensor(launch *self, PyObject *tensor) {
  if ((PyObject *)Py_TYPE(tensor) != tensor_type || self->frame.tensor_count == MAX_TENSORS)
    return false;
  PyObject *dtype = field(tensor, TENSOR_DTYPE), *shape = field(tensor, SHAPE);
  PyObject *offset = field(tensor, OFFSET), *handle = field(field(tensor, STORAGE), HANDLE);
  if (!dtype || !shape || !offset || !handle) return false;
  int32_t ndim = (int32_t)PyTuple_GET_SIZE(shape);
  if ((self->axis_count += ndim) > MAX_AXES) return false;

  int64_t *sizes = self->axes + 2 * (self->axis_count - ndim), *strides = sizes + ndim, stride = 1;
  for (int32_t axis = ndim - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= sizes[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, axis));
  }
  PyObject *address = PyObject_CallMethodOneArg(self->backend, names[ADDRESS], handle);
  if (!address) return false;
  int64_t k = self->frame.tensor_count++;
  self->data[k] = (uintptr_t)PyLong_AsVoidPtr(address) + PyLong_AsSize_t(offset);
  self->tensors[k] = (opsdk_tensor){NULL,   self->frame.device_type, self->frame.device_id,
                                    ndim,   read_dtype(dtype),       sizes,
                                    strides};
  Py_DECREF(address);
  return true;
}

static bool is_sequence(PyObject *value) {
  return value && (PyList_CheckExact(value) || PyTuple_CheckExact(value));
}

static bool read_slots(launch *self, PyObject *slots, int64_t *count) {
  if (!is_sequence(slots)) return false;
  *count = PySequence_Fast_GET_SIZE(slots);
  if (self->slot_count + *count > MAX_SLOTS) return false;
  for (Py_ssize_t n = 0; n < *count; ++n) {
    PyObject *slot = PySequence_Fast_GET_ITEM(slots, n);
    bool is_vec = PyList_CheckExact(slot);
    int64_t size = is_vec ? PyList_GET_SIZE(slot) : slot != Py_None;
    self->slot_sizes[self->slot_count++] = size;
    for (int64_t k = 0; k < size; ++k)
      if (!read_tensor(self, is_vec ? PyList_GET_ITEM(slot, k) : slot)) return false;
  }
  return true;
}

static bool read_attrs(launch *self, PyObject *values, PyObject *kinds) {
  Py_ssize_t count = PyTuple_GET_SIZE(kinds);
  if (!is_sequence(values) || PySequence_Fast_GET_SIZE(values) != count || count > MAX_ATTRS)
    return false;
  for (Py_ssize_t k = 0; k < count; ++k) {
    opsdk_attr *attr = &self->attrs[k];
    PyObject *value = PySequence_Fast_GET_ITEM(values, k);
    *attr = (opsdk_attr){.kind = PyLong_AsLong(PyTuple_GET_ITEM(kinds, k))};
    if (attr->kind >= OPSDK_ATTR_STR) return false;
    if (attr->kind == OPSDK_ATTR_FLOAT)
      attr->value.f = PyFloat_AsDouble(value);
    else
      attr->value.i = PyLong_AsLongLong(value);
  }
  return true;
}

static bool read_call(launch *self, PyObject *call, PyObject *kinds) {
  PyObject *device = field(call, DEVICE), *index = field(device, INDEX),
           *dtype = field(call, DTYPE);
  if (!index || !dtype || !(self->backend = field(device, BACKEND))) return false;
  self->slot_count = self->axis_count = 0;
  self->frame = (opsdk_frame){.device_type = DLPACK_EXTENSION,
                              .device_id = (int32_t)PyLong_AsLong(index),
                              .dtype = read_dtype(dtype),
                              .slot_sizes = self->slot_sizes,
                              .tensors = self->tensors};
  return read_attrs(self, field(call, ATTRS), kinds) &&
         read_slots(self, field(call, INPUTS), &self->frame.input_count) &&
         read_slots(self, field(call, OUTPUTS), &self->frame.output_count) && !PyErr_Occurred();
}

PyObject *invoke(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  if (count != 3 || !PyTuple_Check(args[1]))
    return PyErr_Format(PyExc_TypeError, "expected an address, a tuple and a call");
  opsdk_kernel kernel = (opsdk_kernel)PyLong_AsVoidPtr(args[0]);
  launch self;
  if (!read_call(&self, args[2], args[1])) return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);

  int64_t record[record_size(&self.frame) / sizeof(int64_t) + 1];
  Py_ssize_t attr_count = PyTuple_GET_SIZE(args[1]);
  PyThreadState *thread = PyEval_SaveThread();
  int32_t status =
      invoke_kernel(kernel, &self.frame, record, self.data, self.attrs, attr_count, NULL);
  PyEval_RestoreThread(thread);
  if (status == OPSDK_OK) Py_RETURN_TRUE;
  return Py_BuildValue("iy", status, ((opsdk_call *)record)->error);
}

PyObject *connect_runtime(PyObject *module, PyObject *args) {
  unsigned long long invoke_address, size_address;
  if (!PyArg_ParseTuple(args, "OKK", &tensor_type, &invoke_address, &size_address)) return NULL;
  Py_INCREF(tensor_type);
  invoke_kernel = (__typeof__(invoke_kernel))(uintptr_t)invoke_address;
  record_size = (__typeof__(record_size))(uintptr_t)size_address;
  for (int k = 0; k < NAME_COUNT; ++k)
    if (!(names[k] = PyUnicode_InternFromString(spellings[k]))) return NULL;
  Py_RETURN_NONE;
}
