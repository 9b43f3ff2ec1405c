/* Carrying out a plan by its shortcut: a C kernel, a Python kernel, or else the plan's own run. */
#include "fast_path.h"
#include "launch.h"

#define FIELD PyTuple_GET_ITEM

/* The fields of a NumberRule, which opsdk/call/fast_path.py explains. */
enum { POSITION, NUMBER_DTYPE, MOST, LEAST, WHOLE, WARNED, TOPIC };

static double bound(PyObject *rule, int field) { return PyFloat_AS_DOUBLE(FIELD(rule, field)); }

static bool overflows(double part, PyObject *rule) {
  return isfinite(part) && fabs(part) > bound(rule, MOST);
}

static bool underflows(double part, PyObject *rule) {
  return part != 0 && fabs(part) < bound(rule, LEAST);
}

/* A large integer is still exact if it is a small one times a power of two. */
static bool is_rounded(PyObject *number, double value, PyObject *rule) {
  if (fabs(value) < bound(rule, WHOLE) || !PyLong_Check(number)) return false;
  int overflow;
  long long integer = PyLong_AsLongLongAndOverflow(number, &overflow);
  return overflow || fabs((double)(integer >> __builtin_ctzll(integer))) >= bound(rule, WHOLE);
}

/* A 0-d array of a number, or NULL if it is one that Python has to refuse, or may warn of. */
static PyObject *number_as_array(PyObject *number, PyObject *rule) {
  PyObject *dtype = FIELD(rule, NUMBER_DTYPE);
  bool is_inexact = isfinite(bound(rule, MOST));
  if (is_inexact) {
    Py_complex value = PyComplex_AsCComplex(number);
    if (PyErr_Occurred() || overflows(value.real, rule) || overflows(value.imag, rule)) return NULL;
    bool is_doubtful = underflows(value.real, rule) || underflows(value.imag, rule) ||
                       is_rounded(number, value.real, rule);
    if (is_doubtful && PySet_Contains(FIELD(rule, WARNED), FIELD(rule, TOPIC)) != 1) return NULL;
  }
  number = is_inexact && PyLong_Check(number) ? PyNumber_Float(number) : Py_NewRef(number);
  PyObject *array = number ? PyArray_Empty(0, NULL, (PyArray_Descr *)Py_NewRef(dtype), 0) : NULL;
  if (array &&
      PyArray_Pack((PyArray_Descr *)dtype, PyArray_DATA((PyArrayObject *)array), number) < 0)
    Py_CLEAR(array);
  Py_XDECREF(number);
  return array;
}

static bool convert_numbers(PyObject *numbers, Arguments *arguments) {
  for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(numbers); ++k) {
    PyObject *rule = FIELD(numbers, k);
    Operand *operand = &arguments->operands[PyLong_AsLong(FIELD(rule, POSITION))];
    Py_SETREF(operand->value, number_as_array(operand->given, rule));
    if (!operand->value) {
      if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_OverflowError)) PyErr_Clear();
      return false;
    }
  }
  return true;
}

/* `planned` is None, a Spec, a list of Specs, or the index of the parameter that the output goes
 * to. A Spec whose first size is -1 is left for the kernel to allocate. */
static PyObject *new_output(PyObject *planned, const Arguments *arguments) {
  if (PyTuple_Check(planned)) {
    int64_t sizes[OPSDK_MAX_RANK];
    int ndim = read_shape(FIELD(planned, 1), sizes);
    if (ndim && sizes[0] < 0) return Py_NewRef(planned);
    PyArray_Descr *dtype = (PyArray_Descr *)Py_NewRef(FIELD(planned, 0));
    return PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, sizes, NULL, NULL, 0, NULL);
  }
  if (planned == Py_None) return Py_NewRef(planned);
  if (PyLong_Check(planned)) return argument(arguments, PyLong_AsSsize_t(planned));
  PyObject *list = PyList_New(PyList_GET_SIZE(planned));
  for (Py_ssize_t k = 0; list && k < PyList_GET_SIZE(planned); ++k)
    fill(&list, k, new_output(PyList_GET_ITEM(planned, k), arguments));
  return list;
}

static PyObject *run_in_c(PyObject *shortcut, const Arguments *arguments, PyObject **values) {
  PyObject *planned = FIELD(shortcut, OUTPUTS);
  Py_ssize_t count = PyTuple_GET_SIZE(planned), made = 0;
  PyObject *outputs[count], *result = NULL;
  while (made < count && (outputs[made] = new_output(FIELD(planned, made), arguments))) ++made;
  KernelCall call = {
      .address = FIELD(shortcut, ADDRESS),
      .attr_kinds = FIELD(shortcut, ATTR_KINDS),
      .name = FIELD(shortcut, NAME),
      .device = FIELD(shortcut, DEVICE),
      .dlpack_device = FIELD(shortcut, DLPACK_DEVICE),
      .dtype = FIELD(shortcut, DTYPE),
      .inputs = values,
      .input_count = arguments->op->input_count,
      .attrs = values + arguments->op->input_count,
      .outputs = outputs,
      .output_count = count,
  };
  if (made == count && run_kernel(&call)) {
    if (count == 1) return outputs[0];
    result = PyTuple_New(count);
    for (Py_ssize_t k = 0; result && k < count; ++k) fill(&result, k, Py_NewRef(outputs[k]));
  }
  while (made) Py_DECREF(outputs[--made]);
  return result;
}

/* Whether a kernel returned just the one array that was planned, and nothing else can reach it. */
static bool is_as_planned(PyObject *returned, PyObject *planned) {
  PyObject *spec = FIELD(planned, 0);
  if (PyTuple_GET_SIZE(planned) != 1 || !PyTuple_Check(spec)) return false;
  if (!PyArray_CheckExact(returned) || Py_REFCNT(returned) != 1) return false;
  PyArrayObject *array = (PyArrayObject *)returned;
  int64_t sizes[OPSDK_MAX_RANK];
  int ndim = read_shape(FIELD(spec, 1), sizes);
  return PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA | NPY_ARRAY_CARRAY) &&
         PyArray_DESCR(array) == (PyArray_Descr *)FIELD(spec, 0) && PyArray_NDIM(array) == ndim &&
         PyArray_CompareLists(PyArray_DIMS(array), sizes, ndim);
}

/* Takes over a Flat of outputs, or NULL, and returns them as a caller gets them. */
static PyObject *as_result(PyObject *outputs) {
  if (outputs) Py_SETREF(outputs, PyObject_CallMethodNoArgs(outputs, names.result));
  return outputs;
}

static PyObject *run_in_python(PyObject *shortcut, const Arguments *arguments, PyObject **values) {
  PyObject *result =
      PyObject_Vectorcall(FIELD(shortcut, FUNCTION), values, arguments->op->input_count,
                          arguments->attr_count ? FIELD(shortcut, ATTR_NAMES) : NULL);
  if (!result || is_as_planned(result, FIELD(shortcut, OUTPUTS))) return result;
  return as_result(
      PyObject_CallFunction(FIELD(shortcut, RUN), "NN", operand_list(arguments, false), result));
}

static PyObject *run_plan(PyObject *shortcut, const Arguments *arguments) {
  PyObject *lists[] = {operand_list(arguments, false),
                       argument_list(arguments, arguments->op->input_count, arguments->attr_count)};
  PyObject *result = NULL;
  if (lists[0] && lists[1]) result = PyObject_Vectorcall(FIELD(shortcut, RUN), lists, 2, NULL);
  Py_XDECREF(lists[0]);
  Py_XDECREF(lists[1]);
  if (result == Py_None) Py_CLEAR(result);
  return as_result(result);
}

PyObject *take_shortcut(PyObject *shortcut, Arguments *arguments) {
  if (FIELD(shortcut, FUNCTION) == Py_None) return run_plan(shortcut, arguments);
  if (!convert_numbers(FIELD(shortcut, NUMBERS), arguments)) return NULL;
  Py_ssize_t count = arguments->op->input_count + arguments->attr_count, made = 0;
  PyObject *values[MAX_PARAMETERS], *result = NULL;
  while (made < count && (values[made] = argument(arguments, made))) ++made;
  if (made == count)
    result = (FIELD(shortcut, ADDRESS) != Py_None ? run_in_c : run_in_python)(shortcut, arguments,
                                                                              values);
  while (made) Py_DECREF(values[--made]);
  return result;
}
