#define OPSDK_IMPORTS_NUMPY
#include "module.h"

struct Runtime runtime;
struct Names names;
_Atomic int64_t hook_count;

static PyObject *connect_runtime(PyObject *module, PyObject *args) {
  if (!PyArg_ParseTuple(args, "O!OOOnKK", &PyType_Type, &runtime.tensor_type, &runtime.find_dtype,
                        &runtime.allocate, &runtime.raise_error, &runtime.cached_bytes,
                        &runtime.parallel_for, &runtime.for_each))
    return NULL;
  Py_INCREF(args); /* which keeps them all alive */
  Py_RETURN_NONE;
}

static PyObject *count_hooks(PyObject *module, PyObject *change) {
  hook_count += PyLong_AsLong(change);
  Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"accelerate", accelerate, METH_O},
    {"call_site", call_site, METH_NOARGS},
    {"connect", connect_runtime, METH_VARARGS},
    {"count_hooks", count_hooks, METH_O},
    {"launch", (PyCFunction)(void (*)(void))launch_call, METH_FASTCALL},
    {"retype_capsule", retype_capsule, METH_VARARGS},
    {"set_numpy_allocator", set_numpy_allocator, METH_O},
    {"xla_handler", xla_handler, METH_VARARGS},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "opsdk._call", NULL, -1, functions};

PyMODINIT_FUNC PyInit__call(void) {
  import_array();
#define INTERN(name) \
  if (!(names.name = PyUnicode_InternFromString(#name))) return NULL;
  ATTRIBUTES(INTERN)
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddType(module, &fast_op_type) < 0) Py_CLEAR(module);
  if (module && PyModule_AddType(module, &bridge_type) < 0) Py_CLEAR(module);
  return module;
}
