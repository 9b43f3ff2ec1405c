/* NumPy's dtypes and arrays for what the C ABI describes. */
#include "module.h"

PyObject *numpy_dtype(opsdk_dtype dtype) {
  static PyObject *known[OPSDK_BOOL + 1][128 / 8 + 1]; /* by code and bytes, as they are met */
  if (dtype.code > OPSDK_BOOL || dtype.bits > 128 || dtype.bits % 8 || dtype.lanes != 1)
    return PyErr_Format(PyExc_BufferError, "its dtype is not one of opsdk's");
  PyObject **found = &known[dtype.code][dtype.bits / 8];
  if (!*found) *found = PyObject_CallFunction(runtime.find_dtype, "ii", dtype.code, dtype.bits);
  return *found;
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
