#define OPSDK_IMPORTS_NUMPY
#include "module.h"

struct Runtime runtime;
struct Names names;
_Atomic int64_t hook_count;

static PyObject *connect_runtime(PyObject *module, PyObject *args) {
  if (!PyArg_ParseTuple(args, "OOOnKK", &runtime.find_dtype, &runtime.allocate,
                        &runtime.raise_error, &runtime.cached_bytes, &runtime.parallel_for,
                        &runtime.for_each))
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
    {"amend_capsule", amend_capsule, METH_VARARGS},
    {"call_site", call_site, METH_NOARGS},
    {"connect", connect_runtime, METH_VARARGS},
    {"count_hooks", count_hooks, METH_O},
    {"launch", (PyCFunction)(void (*)(void))launch_call, METH_FASTCALL},
    {"new_ufunc", new_ufunc, METH_VARARGS},
    {"open_capsule", open_capsule, METH_O},
    {"set_numpy_allocator", set_numpy_allocator, METH_O},
    {"has_frame_hook", has_frame_hook, METH_NOARGS},
    {"ufunc_loop", ufunc_loop, METH_O},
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
  PyTypeObject *types[] = {&bridge_type, &buffer_type, &fast_op_type, &storage_type};
  for (size_t k = 0; module && k < Py_ARRAY_LENGTH(types); ++k)
    if (PyModule_AddType(module, types[k]) < 0) Py_CLEAR(module);
  return module;
}
