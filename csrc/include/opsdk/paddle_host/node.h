// A node of Paddle's dynamic graph, for outputs that have been computed already.
//
// One operator serves every call. It is called with no tensors, and its kernel puts those of the
// call in the context, from which Paddle then builds the node.
#pragma once

#include <array>

#include "python.h"

namespace opsdk::paddle_host::node {

// Paddle saves whole slots. An output that has no gradient is saved as if it were an input.
enum Slot { kSavedInputs, kOtherInputs, kSavedOutputs, kOtherOutputs, kLeftOut };

// One of a call's inputs or outputs.
struct Entry {
  Slot slot;
  size_t rank;  // Its position in the slot.
  bool has_gradient;
  phi::DDim dims;
  paddle::DataType dtype;
};

// What the node holds besides tensors.
struct Tape {
  Ref differentiate, state;
  size_t input_count = 0;
  std::vector<Entry> entries;

  ~Tape() {
    if (!Py_IsInitialized()) {  // A graph may outlive Python.
      differentiate.release(), state.release();
      return;
    }
    Gil gil;
    differentiate.reset(), state.reset();
  }
};

struct Call {
  std::shared_ptr<Tape> tape = std::make_shared<Tape>();
  std::array<std::vector<Tensor>, kLeftOut + 1> slots;

  void add(Slot slot, const Tensor &tensor, bool has_gradient) {
    tape->entries.push_back(
        {slot, slots[slot].size(), has_gradient, tensor.dims(), tensor.dtype()});
    slots[slot].push_back(tensor);
  }

  // Paddle differentiates integers too, for a caller who asks for an integer input's gradient.
  bool can_vary(paddle::DataType dtype) const {
    using Type = paddle::DataType;
    for (Type inexact : {Type::FLOAT32, Type::FLOAT64, Type::FLOAT16, Type::BFLOAT16,
                         Type::COMPLEX64, Type::COMPLEX128})
      if (dtype == inexact) return true;
    for (const Entry &entry : tape->entries)
      if (entry.has_gradient && entry.dtype == dtype) return true;
    return false;
  }
};

inline thread_local const Call *pending = nullptr;

inline void forward(Context *context) {
  *context = Context();
  context->EmplaceBackInputs(pending->slots[kSavedInputs]);
  context->EmplaceBackInputs(pending->slots[kOtherInputs]);
  context->EmplaceBackOutputs(pending->slots[kSavedOutputs]);
  context->EmplaceBackOutputs(pending->slots[kOtherOutputs]);
  context->EmplaceBackAttr(pending->tape);  // So the tape lives as long as the node.
}

inline Ref shape_and_dtype(const Entry &entry) {
  Ref shape = new_list();
  for (int axis = 0; axis < entry.dims.size(); ++axis)
    append(shape, checked(PyLong_FromLongLong(entry.dims[axis])));
  return checked(Py_BuildValue("Oi", shape.get(), static_cast<int>(entry.dtype)));
}

// The grad op's inputs are the two saved slots, and then the gradients of the two output slots.
inline void backward(Context *context) {
  auto tape = context->AttrAt<std::shared_ptr<Tape>>(0);
  auto input = [&](size_t slot, const Entry &entry) -> const Tensor & {
    return context->InputAt(context->InputRangeAt(slot).first + entry.rank);
  };
  Gil gil;
  Ref saved = new_list(), grads = new_list(), likes = new_list();
  for (size_t at = 0; at < tape->entries.size(); ++at) {
    const Entry &entry = tape->entries[at];
    if (entry.slot == kSavedInputs) append(saved, to_python(input(0, entry)));
    if (entry.slot == kSavedOutputs) append(saved, to_python(input(1, entry)));
    bool is_output = at >= tape->input_count;
    append(likes, is_output || entry.has_gradient ? shape_and_dtype(entry) : none());
    if (!is_output) continue;
    bool has_arrived = entry.has_gradient && input(entry.slot, entry).has_allocation();
    append(grads, has_arrived ? to_python(input(entry.slot, entry)) : none());
  }
  Ref found = checked(PyObject_CallFunctionObjArgs(tape->differentiate.get(), tape->state.get(),
                                                   saved.get(), grads.get(), likes.get(), nullptr));
  for (size_t at = 0; at < tape->input_count; ++at) {
    const Entry &entry = tape->entries[at];
    PyObject *grad = PyList_GET_ITEM(found.get(), at);
    size_t position = context->OutputRangeAt(entry.slot).first + entry.rank;
    if (grad != Py_None) *context->MutableOutputAt(position) = to_tensor(grad);
  }
}

inline bool is_listed(PyObject *positions, Py_ssize_t position) {
  for (Py_ssize_t k = 0; k < PyList_GET_SIZE(positions); ++k)
    if (PyLong_AsSsize_t(PyList_GET_ITEM(positions, k)) == position) return true;
  return false;
}

// Asking also gives a new tensor its autograd record, which its copy in the context then shares.
inline bool is_tracked(PyObject *tensor) {
  static PyObject *name = PyUnicode_InternFromString("stop_gradient");
  return checked(PyObject_GetAttr(tensor, name)).get() == Py_False;
}

// attach(run, differentiate, state, inputs, outputs, saved, constant). autograd.py describes all
// but `run`, which calls the operator.
inline PyObject *attach(PyObject *const *args) {
  PyObject *inputs = args[3], *outputs = args[4], *saved = args[5], *constant = args[6];
  for (PyObject *each : {inputs, outputs, saved, constant})
    if (!PyList_Check(each)) return PyErr_Format(PyExc_TypeError, "expected a list: %R", each);
  Py_ssize_t input_count = PyList_GET_SIZE(inputs);
  Call call;
  call.tape->differentiate.reset(Py_NewRef(args[1]));
  call.tape->state.reset(Py_NewRef(args[2]));
  call.tape->input_count = input_count;
  call.tape->entries.reserve(input_count + PyList_GET_SIZE(outputs));
  for (Py_ssize_t at = 0; at < input_count; ++at) {
    PyObject *input = PyList_GET_ITEM(inputs, at);
    bool has_gradient = is_tracked(input);
    call.add(is_listed(saved, at) ? kSavedInputs : kOtherInputs, to_tensor(input), has_gradient);
  }
  for (Py_ssize_t at = 0; at < PyList_GET_SIZE(outputs); ++at) {
    is_tracked(PyList_GET_ITEM(outputs, at));
    Tensor output = to_tensor(PyList_GET_ITEM(outputs, at));
    bool is_saved = is_listed(saved, input_count + at);
    if (call.can_vary(output.dtype()) && !is_listed(constant, at))
      call.add(is_saved ? kSavedOutputs : kOtherOutputs, output, true);
    else
      call.add(is_saved ? kSavedInputs : kLeftOut, output, false);
  }
  pending = &call;
  return PyObject_CallNoArgs(args[0]);
}

}  // namespace opsdk::paddle_host::node

// A to D are the four slots. Paddle copies every name on each call, and short ones need no memory.
PD_BUILD_OP(opsdk)
    .Inputs({"A", "B"})
    .Outputs({"C@OPTIONAL", "D@OPTIONAL"})
    .Attrs({"t:bool"})
    .SetKernelFn(opsdk::paddle_host::node::forward);

PD_BUILD_GRAD_OP(opsdk)
    .Inputs({"A", "C@OPTIONAL", "C@OPTIONAL@GRAD", "D@OPTIONAL@GRAD"})
    .Outputs({"A@GRAD@OPTIONAL", "B@GRAD@OPTIONAL"})
    .Attrs({"t:bool"})
    .SetKernelFn(opsdk::paddle_host::node::backward);
