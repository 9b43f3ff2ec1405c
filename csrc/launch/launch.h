/* opsdk._launch: the two steps of a launch on a device that cost too much in Python. */
#ifndef OPSDK_LAUNCH_H
#define OPSDK_LAUNCH_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

/* The file and line of the innermost frame outside opsdk and packages named opsdk_*. */
PyObject *call_site(PyObject *module, PyObject *unused);

#endif
