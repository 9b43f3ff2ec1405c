/* The base class of Op, which remembers a shortcut for each kind of call. */
#include "fast_path.h"

enum { MAX_SHORTCUTS = 256 };

static PyObject *ask_python(FastOp *op, const Arguments *arguments) {
  Py_ssize_t last = op->input_count + op->attr_count;
  bool takes_out = last < PyTuple_GET_SIZE(op->names);
  return PyObject_CallFunction(op->find_shortcut, "ONNN", op,
                               argument_list(arguments, 0, op->input_count),
                               argument_list(arguments, op->input_count, op->attr_count),
                               takes_out ? argument(arguments, last) : Py_NewRef(Py_None));
}

/* Returns a new reference: the table may be emptied while the shortcut is taken. */
static PyObject *look_up(FastOp *op, const Arguments *arguments) {
  Py_ssize_t size = arguments->key_words * sizeof(int64_t);
  if (op->last_key && PyBytes_GET_SIZE(op->last_key) == size &&
      !memcmp(PyBytes_AS_STRING(op->last_key), arguments->key, size))
    return Py_NewRef(op->last_shortcut);

  PyObject *key = PyBytes_FromStringAndSize((const char *)arguments->key, size);
  if (!key) return NULL;
  PyObject *shortcut = Py_XNewRef(PyDict_GetItemWithError(op->shortcuts, key));
  if (!shortcut && !PyErr_Occurred() && (shortcut = ask_python(op, arguments))) {
    if (PyDict_GET_SIZE(op->shortcuts) >= MAX_SHORTCUTS) PyDict_Clear(op->shortcuts);
    if (PyDict_SetItem(op->shortcuts, key, shortcut) < 0) Py_CLEAR(shortcut);
  }
  if (shortcut) {
    /* Both change before the old shortcut goes, as its finalisers could call this op. */
    PyObject *old_shortcut = op->last_shortcut;
    op->last_shortcut = Py_NewRef(shortcut);
    Py_XSETREF(op->last_key, Py_NewRef(key));
    Py_XDECREF(old_shortcut);
  }
  Py_DECREF(key);
  return shortcut;
}

/* Returns the result, or NULL with no error set for a call that is Python's. */
static PyObject *call_fast(FastOp *op, PyObject *const *args, Py_ssize_t count, PyObject *kwnames) {
  Arguments arguments;
  PyObject *shortcut = NULL, *result = NULL;
  if (read_arguments(&arguments, op, args, count, kwnames)) shortcut = look_up(op, &arguments);
  if (shortcut && shortcut != Py_None) result = take_shortcut(shortcut, &arguments);
  if (result && arguments.bridge) Py_SETREF(result, hand_back(result, shortcut, &arguments));
  Py_XDECREF(shortcut);
  release_arguments(&arguments);
  return result;
}

/* torch.compile would trace each function that a shortcut calls. It is given __call__ instead. */
static bool frames_are_hooked(void) {
  return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) != _PyEval_EvalFrameDefault;
}

PyObject *has_frame_hook(PyObject *module, PyObject *unused) {
  return PyBool_FromLong(frames_are_hooked());
}

static PyObject *call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
  FastOp *op = (FastOp *)self;
  if (op->shortcuts && !hook_count && !frames_are_hooked()) {
    PyObject *result = call_fast(op, args, PyVectorcall_NARGS(nargsf), kwnames);
    if (result || PyErr_Occurred()) return result;
  }
  PyObject *method = PyObject_GetAttrString(self, "__call__");
  if (!method) return NULL;
  PyObject *result = PyObject_Vectorcall(method, args, nargsf, kwnames);
  Py_DECREF(method);
  return result;
}

static PyObject *new_op(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  FastOp *self = (FastOp *)type->tp_alloc(type, 0);
  if (self) self->vectorcall = call;
  return (PyObject *)self;
}

static int init(FastOp *self, PyObject *args, PyObject *kwargs) {
  PyObject *parameters, *defaults, *find_shortcut;
  const char *roles;
  Py_ssize_t count;
  if (!PyArg_ParseTuple(args, "O!O!y#nnnO", &PyTuple_Type, &parameters, &PyTuple_Type, &defaults,
                        &roles, &count, &self->positional, &self->input_count, &self->attr_count,
                        &find_shortcut))
    return -1;
  if (count > MAX_PARAMETERS) return 0;
  memcpy(self->roles, roles, count);
  Py_XSETREF(self->names, Py_NewRef(parameters));
  Py_XSETREF(self->defaults, Py_NewRef(defaults));
  Py_XSETREF(self->find_shortcut, Py_NewRef(find_shortcut));
  Py_CLEAR(self->last_key);
  Py_XSETREF(self->shortcuts, PyDict_New());
  return self->shortcuts ? 0 : -1;
}

static int traverse(FastOp *self, visitproc visit, void *arg) {
  Py_VISIT(self->shortcuts);
  Py_VISIT(self->last_shortcut);
  Py_VISIT(self->find_shortcut);
  Py_VISIT(self->defaults);
  return 0;
}

static int clear(FastOp *self) {
  Py_CLEAR(self->shortcuts);
  Py_CLEAR(self->last_key);
  Py_CLEAR(self->last_shortcut);
  Py_CLEAR(self->find_shortcut);
  Py_CLEAR(self->defaults);
  Py_CLEAR(self->names);
  return 0;
}

static void dealloc(FastOp *self) {
  PyObject_GC_UnTrack(self);
  clear(self);
  Py_TYPE(self)->tp_free(self);
}

PyTypeObject fast_op_type = {
    PyVarObject_HEAD_INIT(NULL, 0)  //
        .tp_name = "opsdk._call.FastOp",
    .tp_basicsize = sizeof(FastOp),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = new_op,
    .tp_init = (initproc)init,
    .tp_traverse = (traverseproc)traverse,
    .tp_clear = (inquiry)clear,
    .tp_dealloc = (destructor)dealloc,
};

/* The class keeps its Python __call__, which tracers such as torch.compile can read. */
PyObject *accelerate(PyObject *module, PyObject *subclass) {
  PyTypeObject *type = (PyTypeObject *)subclass;
  if (!PyType_Check(subclass) || !PyType_IsSubtype(type, &fast_op_type))
    return PyErr_Format(PyExc_TypeError, "expected a subclass of FastOp");
  type->tp_call = PyVectorcall_Call;
  type->tp_vectorcall_offset = offsetof(FastOp, vectorcall);
  type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  PyType_Modified(type);
  Py_RETURN_NONE;
}
