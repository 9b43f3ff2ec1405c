/* A NumPy ufunc whose one loop hands views of its operands to Python, which calls an op on them.
 *
 * opsdk/native/ufunc.py says which dtypes it takes, and what is done with the views. */

/* One field of a ufunc is newer than NumPy 2.0, and is set only where it exists. */
#define NPY_TARGET_VERSION NPY_API_VERSION
#include "module.h"

#include <numpy/ufuncobject.h>

/* `obj` holds the arguments of new_ufunc, from which the ufunc also borrows its texts. */
static PyObject *loop_of(const PyUFuncObject *ufunc) { return PyTuple_GET_ITEM(ufunc->obj, 0); }

/* The frames in a traceback would keep views of memory that NumPy is about to free. */
static int fail_without_frames(void) {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  Py_XDECREF(traceback);
  PyException_SetTraceback(error, Py_None);
  PyException_SetCause(error, NULL);
  PyException_SetContext(error, NULL);
  PyErr_Restore(type, error, NULL);
  return -1;
}

static PyObject *new_array(PyArray_Descr *dtype, int ndim, const npy_intp *shape,
                           const npy_intp *strides, void *data, bool writable) {
  return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype), ndim, shape,
                              strides, data, data && writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
}

/* Each view has the loop's axis, and then its operand's core axes. */
static int run_together(PyArrayMethod_Context *context, char *const *data, const npy_intp *sizes,
                        const npy_intp *steps) {
  const PyUFuncObject *ufunc = (PyUFuncObject *)context->caller;
  PyObject *views = PyTuple_New(ufunc->nargs);
  for (int k = 0; views && k < ufunc->nargs; ++k) {
    npy_intp shape[NPY_MAXDIMS + 1] = {sizes[0]}, strides[NPY_MAXDIMS + 1] = {steps[k]};
    int rank = ufunc->core_enabled ? ufunc->core_num_dims[k] : 0;
    for (int axis = 0; axis < rank; ++axis) {
      int at = ufunc->core_offsets[k] + axis;
      shape[1 + axis] = sizes[1 + ufunc->core_dim_ixs[at]];
      strides[1 + axis] = steps[ufunc->nargs + at];
    }
    fill(&views, k,
         new_array(context->descriptors[k], 1 + rank, shape, strides, data[k], k >= ufunc->nin));
  }
  PyObject *result = views ? PyObject_Call(loop_of(ufunc), views, NULL) : NULL;
  Py_XDECREF(views);
  Py_XDECREF(result);
  return result ? 0 : fail_without_frames();
}

/* In `reduce` and `accumulate`, each element's first input is the output of the one before. */
static bool is_chained(const PyUFuncObject *ufunc, char *const *data, const npy_intp *steps) {
  return !ufunc->core_enabled && ufunc->nin == 2 && ufunc->nout == 1 && steps[0] == steps[2] &&
         data[0] + steps[0] == data[2];
}

/* The elements pass through three arrays of one element, which are made once. */
static int run_in_turn(PyArrayMethod_Context *context, char *const *data, npy_intp count,
                       const npy_intp *steps) {
  PyObject *cells = PyTuple_New(3);
  for (int k = 0; cells && k < 3; ++k)
    fill(&cells, k, new_array(context->descriptors[k], 1, (npy_intp[]){1}, NULL, NULL, true));
  bool ok = cells;
  for (npy_intp at = 0; ok && at < count; ++at) {
    PyArrayObject **cell = (PyArrayObject **)PySequence_Fast_ITEMS(cells);
    for (int k = 0; k < 2; ++k)
      memcpy(PyArray_DATA(cell[k]), data[k] + at * steps[k], PyArray_ITEMSIZE(cell[k]));
    PyObject *result = PyObject_Call(loop_of((PyUFuncObject *)context->caller), cells, NULL);
    if ((ok = result))
      memcpy(data[2] + at * steps[2], PyArray_DATA(cell[2]), PyArray_ITEMSIZE(cell[2]));
    Py_XDECREF(result);
  }
  Py_XDECREF(cells);
  return ok ? 0 : fail_without_frames();
}

static int loop(PyArrayMethod_Context *context, char *const *data, const npy_intp *sizes,
                const npy_intp *steps, NpyAuxData *unused) {
  if (is_chained((PyUFuncObject *)context->caller, data, steps))
    return run_in_turn(context, data, sizes[0], steps);
  return run_together(context, data, sizes, steps);
}

#ifdef NPY_2_1_API_VERSION
/* Python checks the core sizes, and gives those that only an output has, which arrive as -1. */
static int complete_sizes(PyUFuncObject *ufunc, npy_intp *sizes) {
  PyObject *given = PyArray_IntTupleFromIntp(ufunc->core_num_dim_ix, sizes);
  PyObject *all = PyObject_CallMethod(loop_of(ufunc), "completed", "(N)", given);
  int status = all ? PyArray_IntpFromSequence(all, sizes, ufunc->core_num_dim_ix) : -1;
  Py_XDECREF(all);
  return status < 0 ? -1 : 0;
}
#endif

static int add_loop(PyUFuncObject *ufunc, PyObject *dtypes) {
  PyArray_DTypeMeta *classes[NPY_MAXARGS];
  for (int k = 0; k < ufunc->nargs; ++k) classes[k] = NPY_DTYPE(PyTuple_GET_ITEM(dtypes, k));
  PyArrayMethod_Spec spec = {
      .name = ufunc->name,
      .nin = ufunc->nin,
      .nout = ufunc->nout,
      .casting = NPY_NO_CASTING,
      .flags = NPY_METH_REQUIRES_PYAPI | NPY_METH_NO_FLOATINGPOINT_ERRORS,
      .dtypes = classes,
      .slots = (PyType_Slot[]){{NPY_METH_strided_loop, loop}, {0, NULL}},
  };
  return PyUFunc_AddLoopFromSpec((PyObject *)ufunc, &spec);
}

/* Marks a ufunc as one of these. NumPy calls none of the old kind of loop that would be here. */
static PyUFuncGenericFunction no_functions[NPY_NTYPES_LEGACY];

PyObject *new_ufunc(PyObject *module, PyObject *args) {
  PyObject *run, *loops;
  const char *name, *doc, *signature, *types;
  Py_ssize_t type_count;
  int inputs, outputs;
  if (PyUFunc_ImportUFuncAPI() < 0 ||
      !PyArg_ParseTuple(args, "Osszy#O!ii", &run, &name, &doc, &signature, &types, &type_count,
                        &PyTuple_Type, &loops, &inputs, &outputs))
    return NULL;
  PyUFuncObject *ufunc = (PyUFuncObject *)PyUFunc_FromFuncAndDataAndSignature(
      no_functions, NULL, NULL, 0, inputs, outputs, PyUFunc_None, name, doc, 0, signature);
  if (!ufunc) return NULL;
  ufunc->obj = Py_NewRef(args);
  if (!PyObject_GC_IsTracked((PyObject *)ufunc)) PyObject_GC_Track(ufunc);
  for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(loops); ++k)
    if (add_loop(ufunc, PyTuple_GET_ITEM(loops, k)) < 0) {
      Py_DECREF(ufunc);
      return NULL;
    }
  /* Only loops of the new kind can raise, and only this table has NumPy choose among them. */
  ufunc->types = types;
  ufunc->ntypes = (int)(type_count / ufunc->nargs);
#ifdef NPY_2_1_API_VERSION
  if (ufunc->core_enabled && PyArray_RUNTIME_VERSION >= NPY_2_1_API_VERSION)
    ufunc->process_core_dims_func = complete_sizes;
#endif
  return (PyObject *)ufunc;
}

PyObject *ufunc_loop(PyObject *module, PyObject *object) {
  if (PyUFunc_ImportUFuncAPI() < 0) return NULL;
  PyUFuncObject *ufunc = (PyUFuncObject *)object;
  bool is_ours = PyObject_TypeCheck(object, &PyUFunc_Type) && ufunc->functions == no_functions;
  return Py_NewRef(is_ours ? loop_of(ufunc) : Py_None);
}
