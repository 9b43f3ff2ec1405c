/* NumPy's dtypes and arrays as the C ABI describes them, and back. */
#include "module.h"

opsdk_dtype abi_dtype(PyObject *object) {
  static const uint8_t codes[128] = {['b'] = OPSDK_BOOL,    ['i'] = OPSDK_INT,
                                     ['u'] = OPSDK_UINT,    ['f'] = OPSDK_FLOAT,
                                     ['c'] = OPSDK_COMPLEX, ['V'] = OPSDK_BFLOAT};
  PyArray_Descr *dtype = (PyArray_Descr *)object;
  return (opsdk_dtype){codes[dtype->kind & 127], (uint8_t)(dtype->elsize * 8), 1};
}

PyObject *numpy_dtype(opsdk_dtype dtype) {
  static PyObject *known[OPSDK_BOOL + 1][128 / 8 + 1]; /* by code and bytes, as they are met */
  if (dtype.code > OPSDK_BOOL || dtype.bits > 128 || dtype.bits % 8 || dtype.lanes != 1)
    return PyErr_Format(PyExc_BufferError, "its dtype is not one of opsdk's");
  PyObject **found = &known[dtype.code][dtype.bits / 8];
  if (!*found) *found = PyObject_CallFunction(runtime.find_dtype, "ii", dtype.code, dtype.bits);
  return *found;
}

/* Returns the rank of a tuple of sizes that Python has checked. */
int read_shape(PyObject *shape, int64_t *sizes) {
  int ndim = (int)Py_MIN(PyTuple_GET_SIZE(shape), OPSDK_MAX_RANK);
  for (int axis = 0; axis < ndim; ++axis)
    sizes[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, axis));
  return ndim;
}

PyObject *array_over(const opsdk_tensor *tensor, bool writable, PyObject *owner) {
  static max_align_t nothing; /* given no address, NumPy would allocate */
  void *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : (char *)&nothing;
  npy_intp strides[OPSDK_MAX_RANK];
  for (int axis = 0; tensor->strides && axis < tensor->ndim; ++axis)
    strides[axis] = tensor->strides[axis] * (tensor->dtype.bits / 8);

  PyObject *dtype = numpy_dtype(tensor->dtype), *array = NULL;
  if (dtype)
    array = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype), tensor->ndim,
                                 tensor->shape, tensor->strides ? strides : NULL, data,
                                 writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
  if (!array)
    Py_XDECREF(owner);
  else if (owner && PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
    Py_CLEAR(array);
  return array;
}
