/* opsdk._replay: the base class of Op, which remembers scripts. */
#define OPSDK_REPLAY_MODULE
#include "replay.h"

enum { MAX_SCRIPTS = 256 };

PyTypeObject *tensor_type;
PyObject *tensor_fields;
__typeof__(opsdk_invoke) *invoke;

/* While a checker or a profiler watches, every call goes through Python. */
static _Atomic int64_t suspensions;

static PyObject *ask_for_script(Replayer *op, const Arguments *arguments) {
  Py_ssize_t last = op->input_count + op->attr_count;
  bool takes_out = last < PyTuple_GET_SIZE(op->names);
  PyObject *out = takes_out ? plain_argument(arguments, op, last) : Py_NewRef(Py_None);
  return PyObject_CallMethod((PyObject *)op, "_script", "NNN",
                             plain_arguments(arguments, op, 0, op->input_count),
                             plain_arguments(arguments, op, op->input_count, op->attr_count), out);
}

/* Returns a new reference: the table may be emptied while the script runs. */
static PyObject *find_script(Replayer *op, const Arguments *arguments) {
  Py_ssize_t size = arguments->key_words * sizeof(int64_t);
  if (op->last_key && PyBytes_GET_SIZE(op->last_key) == size &&
      !memcmp(PyBytes_AS_STRING(op->last_key), arguments->key, size))
    return Py_NewRef(op->last_script);

  PyObject *key = PyBytes_FromStringAndSize((const char *)arguments->key, size);
  if (!key) return NULL;
  PyObject *script = Py_XNewRef(PyDict_GetItemWithError(op->scripts, key));
  if (!script && !PyErr_Occurred() && (script = ask_for_script(op, arguments))) {
    if (PyDict_GET_SIZE(op->scripts) >= MAX_SCRIPTS) PyDict_Clear(op->scripts);
    if (PyDict_SetItem(op->scripts, key, script) < 0) Py_CLEAR(script);
  }
  if (script) {
    /* Both change before the old script goes, as its finalisers could call this op. */
    PyObject *old_script = op->last_script;
    op->last_script = Py_NewRef(script);
    Py_XSETREF(op->last_key, Py_NewRef(key));
    Py_XDECREF(old_script);
  }
  Py_DECREF(key);
  return script;
}

/* Returns the result, or NULL with no error set for a call that is Python's. */
static PyObject *replay(Replayer *op, PyObject *const *args, Py_ssize_t count, PyObject *kwnames) {
  Arguments arguments;
  PyObject *script = NULL, *result = NULL;
  if (read_arguments(&arguments, op, args, count, kwnames)) script = find_script(op, &arguments);
  if (script && script != Py_None) result = run_script(script, op, &arguments);
  if (result && arguments.bridge) Py_SETREF(result, hand_back(result, op, &arguments));
  Py_XDECREF(script);
  release_arguments(&arguments);
  return result;
}

/* torch.compile would trace each function that a script calls. It is given __call__ instead. */
static bool frames_are_hooked(void) {
  return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) != _PyEval_EvalFrameDefault;
}

static PyObject *call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *kwnames) {
  Replayer *op = (Replayer *)self;
  if (op->scripts && !suspensions && !frames_are_hooked()) {
    PyObject *result = replay(op, args, PyVectorcall_NARGS(nargsf), kwnames);
    if (result || PyErr_Occurred()) return result;
  }
  PyObject *method = PyObject_GetAttrString(self, "__call__");
  if (!method) return NULL;
  PyObject *result = PyObject_Vectorcall(method, args, nargsf, kwnames);
  Py_DECREF(method);
  return result;
}

static PyObject *replayer_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
  Replayer *self = (Replayer *)type->tp_alloc(type, 0);
  if (self) self->vectorcall = call;
  return (PyObject *)self;
}

static int replayer_init(Replayer *self, PyObject *args, PyObject *kwargs) {
  PyObject *names, *defaults;
  const char *roles;
  Py_ssize_t count;
  if (!PyArg_ParseTuple(args, "O!O!y#nnn", &PyTuple_Type, &names, &PyTuple_Type, &defaults, &roles,
                        &count, &self->positional, &self->input_count, &self->attr_count))
    return -1;
  if (count > MAX_PARAMETERS) return 0;
  memcpy(self->roles, roles, count);
  Py_XSETREF(self->names, Py_NewRef(names));
  Py_XSETREF(self->defaults, Py_NewRef(defaults));
  Py_CLEAR(self->last_key);
  Py_XSETREF(self->scripts, PyDict_New());
  return self->scripts ? 0 : -1;
}

static int replayer_traverse(Replayer *self, visitproc visit, void *arg) {
  Py_VISIT(self->scripts);
  Py_VISIT(self->last_script);
  Py_VISIT(self->defaults);
  return 0;
}

static int replayer_clear(Replayer *self) {
  Py_CLEAR(self->scripts);
  Py_CLEAR(self->last_key);
  Py_CLEAR(self->last_script);
  Py_CLEAR(self->defaults);
  Py_CLEAR(self->names);
  return 0;
}

static void replayer_dealloc(Replayer *self) {
  PyObject_GC_UnTrack(self);
  replayer_clear(self);
  Py_TYPE(self)->tp_free(self);
}

static PyTypeObject replayer_type = {
    PyVarObject_HEAD_INIT(NULL, 0)  //
        .tp_name = "opsdk._replay.Replayer",
    .tp_basicsize = sizeof(Replayer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = replayer_new,
    .tp_init = (initproc)replayer_init,
    .tp_traverse = (traverseproc)replayer_traverse,
    .tp_clear = (inquiry)replayer_clear,
    .tp_dealloc = (destructor)replayer_dealloc,
};

/* The class keeps its Python __call__, which tracers such as torch.compile can read. */
static PyObject *accelerate(PyObject *module, PyObject *subclass) {
  PyTypeObject *type = (PyTypeObject *)subclass;
  if (!PyType_Check(subclass) || !PyType_IsSubtype(type, &replayer_type))
    return PyErr_Format(PyExc_TypeError, "expected a subclass of Replayer");
  type->tp_call = PyVectorcall_Call;
  type->tp_vectorcall_offset = offsetof(Replayer, vectorcall);
  type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  PyType_Modified(type);
  Py_RETURN_NONE;
}

static PyObject *connect_runtime(PyObject *module, PyObject *args) {
  unsigned long long address;
  if (!PyArg_ParseTuple(args, "O!O!K", &PyType_Type, &tensor_type, &PyTuple_Type, &tensor_fields,
                        &address))
    return NULL;
  Py_INCREF(tensor_type);
  Py_INCREF(tensor_fields);
  invoke = (__typeof__(invoke))(uintptr_t)address;
  Py_RETURN_NONE;
}

static PyObject *suspend(PyObject *module, PyObject *unused) {
  ++suspensions;
  Py_RETURN_NONE;
}

static PyObject *resume(PyObject *module, PyObject *unused) {
  --suspensions;
  Py_RETURN_NONE;
}

static PyObject *suspensions_address(PyObject *module, PyObject *unused) {
  return PyLong_FromVoidPtr(&suspensions);
}

static PyMethodDef functions[] = {
    {"accelerate", accelerate, METH_O},
    {"connect", connect_runtime, METH_VARARGS},
    {"suspend", suspend, METH_NOARGS},
    {"resume", resume, METH_NOARGS},
    {"suspensions_address", suspensions_address, METH_NOARGS},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "opsdk._replay", NULL, -1, functions};

PyMODINIT_FUNC PyInit__replay(void) {
  import_array();
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddType(module, &replayer_type) < 0) Py_CLEAR(module);
  if (module && PyModule_AddType(module, &bridge_type) < 0) Py_CLEAR(module);
  return module;
}
