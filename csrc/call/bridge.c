/* Bridges: a framework's tensors as ndarrays and back, through DLPack's C exchange API. */
#include "fast_path.h"

#include "loan.h"

struct Bridge {
  PyObject_HEAD const dlpack_exchange *exchange;
  PyObject *classify, *is_conjugated, *room, *record, *mark_changed;
};

/* A dict from a tensor's exact type to its bridge. Nothing ever leaves it. */
static PyObject *bridges;

Bridge *find_bridge(PyObject *value) {
  return bridges ? (Bridge *)PyDict_GetItem(bridges, (PyObject *)Py_TYPE(value)) : NULL;
}

static void release_tensor(PyObject *owner) {
  dlpack_managed *managed = PyCapsule_GetPointer(owner, NULL);
  if (managed->deleter) managed->deleter(managed);
}

/* The bytes from the start of a tensor's first element to the end of its last. */
static int64_t reach(const opsdk_tensor *tensor, int64_t itemsize) {
  if (!tensor->strides) return opsdk_numel(tensor) * itemsize;
  int64_t last = 0;
  for (int axis = 0; axis < tensor->ndim; ++axis)
    last += (tensor->shape[axis] - 1) * tensor->strides[axis];
  return (last + 1) * itemsize;
}

/* A framework can free or shrink a storage under its views, which keep their shapes. */
static bool has_room(Bridge *self, PyObject *tensor, const opsdk_tensor *shared) {
  if (!opsdk_numel(shared)) return true;
  if (!shared->data) return false;
  int itemsize = shared->dtype.bits / 8;
  PyObject *args[] = {tensor, PyLong_FromLong(itemsize)};
  PyObject *room = args[1] ? PyObject_Vectorcall(self->room, args, 2, NULL) : NULL;
  int overflow = 0;
  bool fits = room && (PyLong_AsLongLongAndOverflow(room, &overflow) >= reach(shared, itemsize) ||
                       overflow > 0);
  Py_XDECREF(args[1]);
  Py_XDECREF(room);
  return fits;
}

static PyObject *view(Bridge *self, PyObject *tensor) {
  settle_loans();
  dlpack_managed *managed;
  if (self->exchange->from_object(tensor, &managed) != 0) return NULL;
  PyObject *owner = PyCapsule_New(managed, NULL, release_tensor);
  if (!owner) {
    if (managed->deleter) managed->deleter(managed);
    return NULL;
  }
  const opsdk_tensor *shared = &managed->tensor;
  const char *fault = shared->device_type != DLPACK_CPU ? "it is not on the CPU"
                      : shared->ndim > OPSDK_MAX_RANK   ? "it has too many axes"
                      : has_room(self, tensor, shared)
                          ? NULL
                          : "its storage has been freed, or is too small for it";
  bool writable = !(managed->flags & (DLPACK_READ_ONLY | DLPACK_IS_COPIED));
  if (!fault) return array_over(shared, writable, owner);
  Py_DECREF(owner);
  return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_BufferError, "%s", fault);
}

PyObject *view_if_plain(Bridge *self, PyObject *tensor, bool *tracked) {
  PyObject *verdict = PyObject_CallOneArg(self->classify, tensor);
  bool plain = verdict == Py_True || verdict == Py_False;
  *tracked |= verdict == Py_True;
  Py_XDECREF(verdict);
  PyObject *array = plain ? view(self, tensor) : NULL;
  if (!array || !PyArray_ISCOMPLEX((PyArrayObject *)array)) return array;
  verdict = PyObject_CallOneArg(self->is_conjugated, tensor);
  if (verdict != Py_False) Py_CLEAR(array);
  Py_XDECREF(verdict);
  return array;
}

static PyObject *wrap(Bridge *self, PyObject *object) {
  PyArrayObject *array = (PyArrayObject *)object;
  if (!PyArray_Check(object) || !PyArray_ISCARRAY(array))
    return PyErr_Format(PyExc_TypeError, "expected a contiguous, writable ndarray");
  dlpack_managed *loan = lend(array);
  void *tensor;
  return loan && self->exchange->to_object(loan, &tensor) == 0 ? tensor : NULL;
}

/* An output that went to one of the caller's own objects is returned as that object. */
static PyObject *wrap_output(const Arguments *arguments, PyObject *array) {
  for (int k = 0; k < arguments->operand_count; ++k) {
    const Operand *operand = &arguments->operands[k];
    if (operand->value != array) continue;
    if (operand->given == array) return Py_NewRef(array);
    PyObject *marked = PyObject_CallOneArg(arguments->bridge->mark_changed, operand->given);
    Py_XDECREF(marked);
    return marked ? Py_NewRef(operand->given) : NULL;
  }
  return wrap(arguments->bridge, array);
}

/* `result` is an array, None, or a list or a tuple of those. */
static PyObject *wrap_result(const Arguments *arguments, PyObject *result) {
  if (result == Py_None) return Py_NewRef(result);
  if (!is_sequence(result)) return wrap_output(arguments, result);
  Py_ssize_t count = PySequence_Fast_GET_SIZE(result);
  PyObject *wrapped = PyList_CheckExact(result) ? PyList_New(count) : PyTuple_New(count);
  for (Py_ssize_t k = 0; wrapped && k < count; ++k)
    fill(&wrapped, k, wrap_result(arguments, PySequence_Fast_GET_ITEM(result, k)));
  return wrapped;
}

PyObject *hand_back(PyObject *arrays, PyObject *shortcut, const Arguments *arguments) {
  PyObject *result = wrap_result(arguments, arrays);
  if (!result || !arguments->tracked) return result;
  const FastOp *op = arguments->op;
  return PyObject_CallFunction(arguments->bridge->record, "OONNN", op,
                               PyTuple_GET_ITEM(shortcut, SLOTS), operand_list(arguments, true),
                               argument_list(arguments, op->input_count, op->attr_count), result);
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
  PyObject *types, *classify, *is_conjugated, *room, *record, *mark_changed;
  if (!PyArg_ParseTuple(args, "O!OOOOO", &PyTuple_Type, &types, &classify, &is_conjugated, &room,
                        &record, &mark_changed))
    return NULL;
  PyObject *first = PyTuple_GetItem(types, 0);
  const dlpack_exchange *exchange = first ? find_exchange(first) : NULL;
  if (!exchange || (!bridges && !(bridges = PyDict_New()))) return NULL;
  Bridge *self = (Bridge *)type->tp_alloc(type, 0);
  if (!self) return NULL;
  self->exchange = exchange;
  self->classify = Py_NewRef(classify);
  self->is_conjugated = Py_NewRef(is_conjugated);
  self->room = Py_NewRef(room);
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
        .tp_name = "opsdk._call.Bridge",
    .tp_basicsize = sizeof(Bridge),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = bridge_new,
    .tp_methods = methods,
};
