/* Running a script. Each is a tuple that opsdk/call/replay.py defines, and starts with its tag. */
#include "replay.h"

enum { NATIVE, FUNCTION, DELEGATE, ADOPTING };

#define FIELD PyTuple_GET_ITEM

/* A spec is a tuple of a dtype and a shape. */
static int read_shape(PyObject *spec, npy_intp *dims) {
  PyObject *shape = FIELD(spec, 1);
  int ndim = (int)PyTuple_GET_SIZE(shape);
  for (int axis = 0; axis < ndim; ++axis) dims[axis] = PyLong_AsSsize_t(FIELD(shape, axis));
  return ndim;
}

static PyObject *new_array(PyObject *spec, uintptr_t **data) {
  npy_intp dims[OPSDK_MAX_RANK];
  int ndim = read_shape(spec, dims);
  PyArray_Descr *dtype = (PyArray_Descr *)Py_NewRef(FIELD(spec, 0));
  PyObject *array = PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, dims, NULL, NULL, 0, NULL);
  if (array) *(*data)++ = (uintptr_t)PyArray_DATA((PyArrayObject *)array);
  return array;
}

/* Makes one output and appends its addresses to `data`. `recipe` is None, a spec, a list of specs,
 * or the index of the parameter that the output goes to. */
static PyObject *new_output(PyObject *recipe, const Replayer *op, const Arguments *arguments,
                            uintptr_t **data) {
  if (recipe == Py_None) return Py_NewRef(recipe);
  if (PyTuple_Check(recipe)) return new_array(recipe, data);
  if (PyLong_Check(recipe)) {
    Py_ssize_t parameter = PyLong_AsSsize_t(recipe);
    const int *range = &arguments->first_operand[parameter];
    for (int k = range[0]; k < range[1]; ++k) *(*data)++ = (uintptr_t)arguments->operands[k].data;
    return plain_argument(arguments, op, parameter);
  }
  PyObject *list = PyList_New(PyList_GET_SIZE(recipe));
  for (Py_ssize_t k = 0; list && k < PyList_GET_SIZE(recipe); ++k) {
    PyObject *array = new_array(PyList_GET_ITEM(recipe, k), data);
    if (array)
      PyList_SET_ITEM(list, k, array);
    else
      Py_CLEAR(list);
  }
  return list;
}

static PyObject *new_outputs(PyObject *recipes, const Replayer *op, const Arguments *arguments,
                             uintptr_t *data) {
  Py_ssize_t count = PyTuple_GET_SIZE(recipes);
  if (count == 1) return new_output(FIELD(recipes, 0), op, arguments, &data);
  PyObject *outputs = PyTuple_New(count);
  for (Py_ssize_t k = 0; outputs && k < count; ++k) {
    PyObject *output = new_output(FIELD(recipes, k), op, arguments, &data);
    if (output)
      PyTuple_SET_ITEM(outputs, k, output);
    else
      Py_CLEAR(outputs);
  }
  return outputs;
}

static PyObject *run_native(PyObject *script, const Replayer *op, const Arguments *arguments) {
  enum { KERNEL = 1, FRAME, RECORD_SIZE, OUTPUTS, FAIL };
  opsdk_kernel kernel = (opsdk_kernel)PyLong_AsVoidPtr(FIELD(script, KERNEL));
  const opsdk_frame *frame = PyLong_AsVoidPtr(FIELD(script, FRAME));
  /* Python gives no such script to a call with more tensors than the stack should hold. */
  int64_t record[PyLong_AsSsize_t(FIELD(script, RECORD_SIZE)) / sizeof(int64_t) + 1];
  uintptr_t data[frame->tensor_count + 1];

  int inputs = arguments->first_operand[op->input_count];
  for (int k = 0; k < inputs; ++k) data[k] = (uintptr_t)arguments->operands[k].data;
  PyObject *result = new_outputs(FIELD(script, OUTPUTS), op, arguments, data + inputs);
  if (!result) return NULL;

  PyThreadState *thread = PyEval_SaveThread();
  int32_t status = invoke(kernel, frame, record, data, arguments->attrs, op->attr_count, NULL);
  PyEval_RestoreThread(thread);
  if (status == OPSDK_OK) return result;
  Py_DECREF(result);
  return PyObject_CallFunction(FIELD(script, FAIL), "iy", status, ((opsdk_call *)record)->error);
}

/* Whether a kernel returned just what was inferred, in memory that nothing else can reach. */
static bool is_fresh_result(PyObject *returned, PyObject *spec) {
  if (spec == Py_None || !PyArray_CheckExact(returned) || Py_REFCNT(returned) != 1) return false;
  PyArrayObject *array = (PyArrayObject *)returned;
  npy_intp dims[OPSDK_MAX_RANK];
  int ndim = read_shape(spec, dims);
  return PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA | NPY_ARRAY_CARRAY) &&
         PyArray_DESCR(array) == (PyArray_Descr *)FIELD(spec, 0) && PyArray_NDIM(array) == ndim &&
         PyArray_CompareLists(PyArray_DIMS(array), dims, ndim);
}

static PyObject *run_function(PyObject *script, const Replayer *op, const Arguments *arguments) {
  enum { CALLABLE = 1, KWNAMES, SPEC, ACCEPT };
  PyObject *values = plain_arguments(arguments, op, 0, op->input_count + op->attr_count);
  if (!values) return NULL;
  PyObject *result =
      PyObject_Vectorcall(FIELD(script, CALLABLE), PySequence_Fast_ITEMS(values), op->input_count,
                          op->attr_count ? FIELD(script, KWNAMES) : NULL);
  if (result && !is_fresh_result(result, FIELD(script, SPEC)))
    Py_SETREF(result, PyObject_CallFunctionObjArgs(FIELD(script, ACCEPT), result, values, NULL));
  Py_DECREF(values);
  return result;
}

static PyObject *run_delegate(PyObject *script, const Replayer *op, const Arguments *arguments) {
  PyObject *lists[] = {plain_arguments(arguments, op, 0, op->input_count),
                       plain_arguments(arguments, op, op->input_count, op->attr_count)};
  PyObject *result = NULL;
  if (lists[0] && lists[1]) result = PyObject_Vectorcall(FIELD(script, 1), lists, 2, NULL);
  Py_XDECREF(lists[0]);
  Py_XDECREF(lists[1]);
  return result;
}

PyObject *run_script(PyObject *script, const Replayer *op, const Arguments *arguments) {
  switch (PyLong_AsLong(FIELD(script, 0))) {
    case NATIVE:
      return run_native(script, op, arguments);
    case FUNCTION:
      return run_function(script, op, arguments);
    case ADOPTING:
      return run_adopting(script, op, arguments);
    default:
      return run_delegate(script, op, arguments);
  }
}
