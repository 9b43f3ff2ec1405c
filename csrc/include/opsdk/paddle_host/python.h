// What it takes to reach Python from inside one of Paddle's operators.
#pragma once

#include <Python.h>

#include <memory>
#include <string>
#include <vector>

#include "paddle/common/enforce.h"
#include "paddle/phi/api/ext/op_meta_info.h"

// paddle/utils/pybind.h declares these too, but pybind11 would treble the time of the build.
namespace paddle::pybind {
PyObject *ToPyObject(const Tensor &value, bool none_if_uninitialized);
Tensor &CastPyArg2Tensor(PyObject *object, ssize_t position);
}  // namespace paddle::pybind

namespace opsdk::paddle_host {

using paddle::Tensor;
using Context = paddle::CustomOpKernelContext;

struct Release {
  void operator()(PyObject *object) const { Py_DECREF(object); }
};
using Ref = std::unique_ptr<PyObject, Release>;

// Paddle runs kernels without the GIL, and some on threads of its own.
class Gil {
 public:
  Gil() : state_(PyGILState_Ensure()) {}
  Gil(const Gil &) = delete;
  ~Gil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// The code from which Paddle makes the built-in exception that this one is an instance of.
inline common::ErrorCode code_of(PyObject *error) {
  const std::pair<PyObject *, common::ErrorCode> codes[] = {
      {PyExc_ValueError, common::ErrorCode::INVALID_ARGUMENT},
      {PyExc_TypeError, common::ErrorCode::INVALID_TYPE},
      {PyExc_IndexError, common::ErrorCode::OUT_OF_RANGE},
      {PyExc_MemoryError, common::ErrorCode::RESOURCE_EXHAUSTED},
      {PyExc_NotImplementedError, common::ErrorCode::UNIMPLEMENTED},
      {PyExc_RuntimeError, common::ErrorCode::PRECONDITION_NOT_MET},
  };
  for (auto [type, code] : codes)
    if (PyErr_GivenExceptionMatches(error, type)) return code;
  return common::ErrorCode::EXTERNAL;
}

// Only Paddle's own exception gets through its engines with a type and a message.
[[noreturn]] inline void throw_pending_error() {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  Ref owned[] = {Ref(type), Ref(error), Ref(traceback)};
  Ref text(PyUnicode_FromFormat("%s: %S", Py_TYPE(error)->tp_name, error));
  const char *message = text ? PyUnicode_AsUTF8(text.get()) : nullptr;
  PyErr_Clear();
  // Given anything but a std::string, the summary would take it for a format.
  std::string reason = message ? message : Py_TYPE(error)->tp_name;
  common::ErrorSummary summary(code_of(error), reason);
  throw common::enforce::EnforceNotMet(summary, __FILE__, __LINE__);
}

inline Ref checked(PyObject *made) {
  if (!made) throw_pending_error();
  return Ref(made);
}

inline Ref new_list() { return checked(PyList_New(0)); }

inline void append(const Ref &list, const Ref &item) {
  if (PyList_Append(list.get(), item.get()) < 0) throw_pending_error();
}

inline Ref none() { return Ref(Py_NewRef(Py_None)); }

inline Ref to_python(const Tensor &tensor) {
  return tensor.defined() ? checked(paddle::pybind::ToPyObject(tensor, false)) : none();
}

inline Tensor to_tensor(PyObject *object) {
  return object == Py_None ? Tensor() : paddle::pybind::CastPyArg2Tensor(object, 0);
}

}  // namespace opsdk::paddle_host
