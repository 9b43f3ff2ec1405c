/* opsdk._call: the launch of a C kernel, and the fast path that leads to it. opsdk/_call.pyi says
 * what each of its functions does. */
#ifndef OPSDK_CALL_MODULE_H
#define OPSDK_CALL_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#ifndef NPY_TARGET_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#endif
#define PY_ARRAY_UNIQUE_SYMBOL opsdk_numpy
#ifndef OPSDK_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <opsdk/kernel.h>
#include <stdbool.h>
#include <stddef.h>

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "opsdk needs a 64-bit platform");

/* What opsdk/runtime/c_function.py hands over when it is imported. */
extern struct Runtime {
  PyObject *find_dtype, *allocate, *raise_error;
  Py_ssize_t cached_bytes;
  __typeof__(((opsdk_call *)0)->parallel_for) parallel_for;
  __typeof__(((opsdk_call *)0)->for_each) for_each;
} runtime;

/* How many hooks are installed. While there is one, every call goes through Python. */
extern _Atomic int64_t hook_count;

/* The attributes that are read from Python's objects. */
// clang-format off
#define ATTRIBUTES(X) \
  X(address) X(attrs) X(backend) X(device) X(dlpack_device) X(dtype) X(handle) X(inputs) X(name) \
  X(outputs) X(result) X(stream)
// clang-format on
#define DECLARE(name) PyObject *name;
extern struct Names {
  ATTRIBUTES(DECLARE)
} names;

/* Borrows an attribute that its object stores, and so keeps alive. NULL passes through. */
static inline PyObject *field(PyObject *object, PyObject *name) {
  PyObject *value = object ? PyObject_GetAttr(object, name) : NULL;
  Py_XDECREF(value);
  return value;
}

static inline bool is_sequence(PyObject *value) {
  return PyList_CheckExact(value) || PyTuple_CheckExact(value);
}

/* Fills a place in a new list or tuple. If there is no item, it drops the sequence instead. */
static inline void fill(PyObject **sequence, Py_ssize_t index, PyObject *item) {
  if (item)
    PySequence_Fast_ITEMS(*sequence)[index] = item;
  else
    Py_CLEAR(*sequence);
}

static inline opsdk_dtype abi_dtype(PyObject *object) {
  static const uint8_t codes[128] = {['b'] = OPSDK_BOOL,    ['i'] = OPSDK_INT,
                                     ['u'] = OPSDK_UINT,    ['f'] = OPSDK_FLOAT,
                                     ['c'] = OPSDK_COMPLEX, ['V'] = OPSDK_BFLOAT};
  PyArray_Descr *dtype = (PyArray_Descr *)object;
  return (opsdk_dtype){codes[dtype->kind & 127], (uint8_t)(dtype->elsize * 8), 1};
}

/* Returns the rank of a tuple of sizes that Python has checked. */
static inline int read_shape(PyObject *shape, int64_t *sizes) {
  int ndim = (int)Py_MIN(PyTuple_GET_SIZE(shape), OPSDK_MAX_RANK);
  for (int axis = 0; axis < ndim; ++axis)
    sizes[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis));
  return ndim;
}

/* arrays.c: ndarrays over what the C ABI describes. */
PyObject *numpy_dtype(opsdk_dtype dtype); /* borrowed */
/* An ndarray over a tensor's memory. It takes over `owner`, which may be NULL, even if it fails. */
PyObject *array_over(const opsdk_tensor *tensor, bool writable, PyObject *owner);

/* buffer.c: the base of Tensor. opsdk/runtime/buffer.py says what the fields mean. */
typedef struct {
  PyObject ob_base;
  PyObject *device, *dtype, *shape, *storage, *lod;
  Py_ssize_t offset;
} Buffer;

/* storage.c */
typedef struct {
  PyObject ob_base;
  PyObject *handle, *size, *release, *lock, *collect, *writer, *weakrefs;
} Storage;
/* Clears an error that has no caller to go to. The main thread raises it at its next step. */
void defer_error(void);

extern PyTypeObject bridge_type, buffer_type, fast_op_type, storage_type;

static inline bool is_buffer(PyObject *value) { return PyObject_TypeCheck(value, &buffer_type); }

PyObject *accelerate(PyObject *module, PyObject *subclass);
PyObject *amend_capsule(PyObject *module, PyObject *args);
PyObject *call_site(PyObject *module, PyObject *unused);
PyObject *launch_call(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *new_ufunc(PyObject *module, PyObject *args);
PyObject *open_capsule(PyObject *module, PyObject *capsule);
PyObject *set_numpy_allocator(PyObject *module, PyObject *allocator);
PyObject *has_frame_hook(PyObject *module, PyObject *unused);
PyObject *ufunc_loop(PyObject *module, PyObject *ufunc);
PyObject *xla_handler(PyObject *module, PyObject *args);

#endif
