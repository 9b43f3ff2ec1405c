/* opsdk._launch: the two steps of a launch on a device that cost too much in Python. */
#ifndef OPSDK_LAUNCH_H
#define OPSDK_LAUNCH_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

/* The file and line of the innermost frame outside opsdk and packages named opsdk_*. */
PyObject *call_site(PyObject *module, PyObject *unused);

/* invoke(kernel, attr_kinds, call) returns True, or a failure's status and message, or False for a
 * call that it leaves to cffi. */
PyObject *invoke(PyObject *module, PyObject *const *args, Py_ssize_t count);
/* connect(Tensor, opsdk_invoke, opsdk_record_size) comes first, with the functions' addresses. */
PyObject *connect_runtime(PyObject *module, PyObject *args);

#endif
