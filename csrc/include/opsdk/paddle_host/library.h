// The library through which Paddle hosts opsdk's ops. opsdk/frameworks/paddle/host.py builds it
// against the headers of the Paddle that is installed, and is its only caller.
#pragma once

#include "node.h"
#include "program.h"

#include <opsdk/kernel.h>

namespace opsdk::paddle_host {

template <PyObject *(*function)(PyObject *const *)>
PyObject *guarded(PyObject *, PyObject *const *args, Py_ssize_t) {
  try {
    return function(args);
  } catch (const std::exception &error) {
    return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

inline PyMethodDef methods[] = {
    {"attach", reinterpret_cast<PyCFunction>(guarded<node::attach>), METH_FASTCALL, nullptr},
    {"define", reinterpret_cast<PyCFunction>(guarded<program::define>), METH_FASTCALL, nullptr},
};

}  // namespace opsdk::paddle_host

// Returns (attach, define).
extern "C" PyObject *opsdk_paddle_functions() {
  using opsdk::paddle_host::methods;
  return Py_BuildValue("NN", PyCFunction_New(&methods[0], nullptr),
                       PyCFunction_New(&methods[1], nullptr));
}
