/* Bridges: a framework's tensors as ndarrays and back, through DLPack's C exchange API. */
#include "dlpack.h"
#include "replay.h"

struct Bridge {
  PyObject_HEAD const dlpack_exchange *exchange;
  PyObject *dtype_of, *classify, *record, *mark_changed;
  PyObject *dtypes[OPSDK_BOOL + 1][128 / 8 + 1]; /* by code and bytes, as they are met */
};

/* A dict from a tensor's exact type to its bridge. Nothing ever leaves it. */
static PyObject *bridges;

Bridge *find_bridge(PyObject *value) {
  return bridges ? (Bridge *)PyDict_GetItem(bridges, (PyObject *)Py_TYPE(value)) : NULL;
}

static PyArray_Descr *new_dtype(Bridge *self, opsdk_dtype dtype) {
  if (dtype.code > OPSDK_BOOL || dtype.bits > 128 || dtype.bits % 8 || dtype.lanes != 1)
    return (PyArray_Descr *)PyErr_Format(PyExc_BufferError, "its dtype is not one of opsdk's");
  PyObject **known = &self->dtypes[dtype.code][dtype.bits / 8];
  if (!*known) *known = PyObject_CallFunction(self->dtype_of, "ii", dtype.code, dtype.bits);
  return (PyArray_Descr *)Py_XNewRef(*known);
}

static PyObject *array_over(Bridge *self, const dlpack_managed *managed) {
  const opsdk_tensor *tensor = &managed->tensor;
  if (tensor->device_type != DLPACK_CPU || tensor->ndim > OPSDK_MAX_RANK)
    return PyErr_Format(PyExc_BufferError, "it is not on the CPU, or has too many axes");
  if (!tensor->data && opsdk_numel(tensor))
    return PyErr_Format(PyExc_BufferError, "it holds no memory");
  PyArray_Descr *dtype = new_dtype(self, tensor->dtype);
  if (!dtype) return NULL;
  npy_intp strides[OPSDK_MAX_RANK];
  for (int axis = 0; tensor->strides && axis < tensor->ndim; ++axis)
    strides[axis] = tensor->strides[axis] * (tensor->dtype.bits / 8);
  static max_align_t nothing; /* given no address, NumPy would allocate */
  void *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : (char *)&nothing;
  return PyArray_NewFromDescr(&PyArray_Type, dtype, tensor->ndim, (const npy_intp *)tensor->shape,
                              tensor->strides ? strides : NULL, data,
                              managed->flags & DLPACK_READ_ONLY ? 0 : NPY_ARRAY_WRITEABLE, NULL);
}

static void release_tensor(PyObject *owner) {
  dlpack_managed *managed = PyCapsule_GetPointer(owner, NULL);
  if (managed->deleter) managed->deleter(managed);
}

static PyObject *view(Bridge *self, PyObject *tensor) {
  dlpack_managed *managed;
  if (self->exchange->from_object(tensor, &managed) != 0) return NULL;
  PyObject *owner = PyCapsule_New(managed, NULL, release_tensor);
  if (!owner) {
    if (managed->deleter) managed->deleter(managed);
    return NULL;
  }
  PyObject *array = array_over(self, managed);
  if (!array)
    Py_DECREF(owner);
  else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
    Py_CLEAR(array);
  return array;
}

PyObject *view_if_plain(Bridge *self, PyObject *tensor, bool *tracked) {
  PyObject *verdict = PyObject_CallOneArg(self->classify, tensor);
  bool plain = verdict == Py_True || verdict == Py_False;
  *tracked |= verdict == Py_True;
  Py_XDECREF(verdict);
  return plain ? view(self, tensor) : NULL;
}

typedef struct {
  dlpack_managed managed;
  int64_t axes[]; /* the shape, and then the strides */
} Loan;

/* A framework may drop a tensor on any thread, and even after Python has ended. */
static void release_array(dlpack_managed *managed) {
  if (Py_IsInitialized()) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF((PyObject *)managed->context);
    PyGILState_Release(state);
  }
  free(managed);
}

static uint8_t type_code(PyArrayObject *array) {
  if (PyArray_ISBOOL(array)) return OPSDK_BOOL;
  if (PyArray_ISINTEGER(array)) return PyArray_ISSIGNED(array) ? OPSDK_INT : OPSDK_UINT;
  if (PyArray_ISCOMPLEX(array)) return OPSDK_COMPLEX;
  return PyArray_ISFLOAT(array) ? OPSDK_FLOAT : OPSDK_BFLOAT;
}

static PyObject *wrap(Bridge *self, PyObject *object) {
  PyArrayObject *array = (PyArrayObject *)object;
  if (!PyArray_Check(object) || !PyArray_ISCARRAY(array))
    return PyErr_Format(PyExc_TypeError, "expected a contiguous, writable ndarray");
  int ndim = PyArray_NDIM(array);
  Loan *loan = malloc(sizeof(Loan) + 2 * (size_t)ndim * sizeof(int64_t));
  if (!loan) return PyErr_NoMemory();
  int64_t stride = 1;
  for (int axis = ndim - 1; axis >= 0; --axis) {
    loan->axes[axis] = PyArray_DIM(array, axis);
    loan->axes[ndim + axis] = stride;
    stride *= loan->axes[axis] ? loan->axes[axis] : 1;
  }
  loan->managed = (dlpack_managed){
      .major = DLPACK_MAJOR,
      .context = Py_NewRef(object),
      .deleter = release_array,
      .tensor = {.data = PyArray_DATA(array),
                 .device_type = DLPACK_CPU,
                 .ndim = ndim,
                 .dtype = {type_code(array), (uint8_t)(PyArray_ITEMSIZE(array) * 8), 1},
                 .shape = loan->axes,
                 .strides = loan->axes + ndim},
  };
  void *tensor;
  return self->exchange->to_object(&loan->managed, &tensor) == 0 ? tensor : NULL;
}

/* An output that went to one of the caller's own objects is returned as that object. */
static PyObject *wrap_output(const Arguments *arguments, PyObject *array) {
  for (int k = 0; k < arguments->operand_count; ++k) {
    const Operand *operand = &arguments->operands[k];
    if (operand->object != array) continue;
    if (!operand->viewed) return Py_NewRef(array);
    PyObject *marked = PyObject_CallOneArg(arguments->bridge->mark_changed, operand->viewed);
    Py_XDECREF(marked);
    return marked ? Py_NewRef(operand->viewed) : NULL;
  }
  return wrap(arguments->bridge, array);
}

/* `result` is an array, None, or a list or a tuple of those. */
static PyObject *wrap_result(const Arguments *arguments, PyObject *result) {
  if (result == Py_None) return Py_NewRef(result);
  bool is_list = PyList_CheckExact(result);
  if (!is_list && !PyTuple_CheckExact(result)) return wrap_output(arguments, result);
  Py_ssize_t count = PySequence_Fast_GET_SIZE(result);
  PyObject *wrapped = is_list ? PyList_New(count) : PyTuple_New(count);
  for (Py_ssize_t k = 0; wrapped && k < count; ++k) {
    PyObject *item = wrap_result(arguments, PySequence_Fast_GET_ITEM(result, k));
    if (item)
      PySequence_Fast_ITEMS(wrapped)[k] = item;
    else
      Py_CLEAR(wrapped);
  }
  return wrapped;
}

PyObject *hand_back(PyObject *arrays, Replayer *op, Arguments *arguments) {
  Bridge *self = arguments->bridge;
  PyObject *result = wrap_result(arguments, arrays);
  if (!result || !arguments->tracked) return result;
  for (int k = 0; k < arguments->operand_count; ++k) {
    Operand *operand = &arguments->operands[k];
    Py_SETREF(operand->object, Py_NewRef(operand->viewed));
  }
  PyObject *inputs = plain_arguments(arguments, op, 0, op->input_count);
  PyObject *attrs = inputs ? plain_arguments(arguments, op, op->input_count, op->attr_count) : NULL;
  PyObject *values[] = {(PyObject *)op, inputs, attrs, result};
  Py_SETREF(result, attrs ? PyObject_Vectorcall(self->record, values, 4, NULL) : NULL);
  Py_XDECREF(inputs);
  Py_XDECREF(attrs);
  return result;
}

static const dlpack_exchange *find_exchange(PyObject *type) {
  PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
  /* The table lasts as long as the process. */
  const dlpack_exchange *exchange =
      capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
  Py_XDECREF(capsule);
  while (exchange && exchange->major != DLPACK_MAJOR) exchange = exchange->older;
  if (!exchange && !PyErr_Occurred())
    PyErr_Format(PyExc_BufferError, "%R does not offer version 1 of DLPack", type);
  return exchange;
}

static PyObject *bridge_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  PyObject *types, *dtype_of, *classify, *record, *mark_changed;
  if (!PyArg_ParseTuple(args, "O!OOOO", &PyTuple_Type, &types, &dtype_of, &classify, &record,
                        &mark_changed))
    return NULL;
  PyObject *first = PyTuple_GetItem(types, 0);
  const dlpack_exchange *exchange = first ? find_exchange(first) : NULL;
  if (!exchange || (!bridges && !(bridges = PyDict_New()))) return NULL;
  Bridge *self = (Bridge *)type->tp_alloc(type, 0);
  if (!self) return NULL;
  self->exchange = exchange;
  self->dtype_of = Py_NewRef(dtype_of);
  self->classify = Py_NewRef(classify);
  self->record = Py_NewRef(record);
  self->mark_changed = Py_NewRef(mark_changed);
  for (Py_ssize_t k = 0; self && k < PyTuple_GET_SIZE(types); ++k)
    if (!PyDict_SetDefault(bridges, PyTuple_GET_ITEM(types, k), (PyObject *)self)) Py_CLEAR(self);
  return (PyObject *)self;
}

static PyMethodDef methods[] = {
    {"view", (PyCFunction)view, METH_O},
    {"wrap", (PyCFunction)wrap, METH_O},
    {NULL},
};

PyTypeObject bridge_type = {
    PyVarObject_HEAD_INIT(NULL, 0)  //
        .tp_name = "opsdk._replay.Bridge",
    .tp_basicsize = sizeof(Bridge),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = bridge_new,
    .tp_methods = methods,
};
