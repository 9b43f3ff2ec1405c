// Operators for Paddle's static programs, whose kernels are one function in Python.
#pragma once

#include <sstream>

#include "python.h"

namespace opsdk::paddle_host::program {

// run(call, order, inputs) returns the outputs, with None for each that was made in place.
inline PyObject *run = nullptr;

// The first attr describes the call, and means nothing here. The second describes its outputs.
template <int order>
void kernel(Context *context) {
  auto call = context->AttrAt<std::string>(0);
  std::vector<Tensor> outputs;
  {
    Gil gil;
    Ref inputs = new_list();
    for (const Tensor &input : *context->AllMutableInput()) append(inputs, to_python(input));
    Ref made = checked(PyObject_CallFunction(run, "siO", call.c_str(), order, inputs.get()));
    for (Py_ssize_t at = 0; at < PyList_GET_SIZE(made.get()); ++at)
      outputs.push_back(to_tensor(PyList_GET_ITEM(made.get(), at)));
  }
  // Python's memory is freed only when Python next runs, which may be after the whole program. So
  // the executor gets copies, which it can free as it goes.
  for (size_t at = 0; at < outputs.size(); ++at)
    if (outputs[at].defined())
      paddle::AssignTensorImpl(outputs[at].copy_to(phi::CPUPlace(), true),
                               context->MutableOutputAt(at));
  context->AssignInplaceOutputs();
}

template <class T>
using Several = std::vector<T>;
using Shape = std::vector<int64_t>;

// Each new output is written as its dtype's number, its rank and its sizes.
inline std::pair<Several<paddle::DataType>, Several<Shape>> outputs_in(
    const Several<paddle::any> &attrs) {
  std::istringstream words(paddle::any_cast<std::string>(attrs.at(1)));
  Several<paddle::DataType> dtypes;
  Several<Shape> shapes;
  for (int dtype, rank; words >> dtype >> rank;) {
    dtypes.push_back(static_cast<paddle::DataType>(dtype));
    for (int64_t &size : shapes.emplace_back(rank)) words >> size;
  }
  return {dtypes, shapes};
}

inline Several<Shape> infer_shapes(const Several<Shape> &, const Several<Several<Shape>> &,
                                   const Several<paddle::any> &attrs) {
  return outputs_in(attrs).second;
}

inline Several<paddle::DataType> infer_dtypes(const Several<paddle::DataType> &,
                                              const Several<Several<paddle::DataType>> &,
                                              const Several<paddle::any> &attrs) {
  return outputs_in(attrs).first;
}

inline std::string text_of(PyObject *string) {
  const char *text = PyUnicode_AsUTF8(string);
  if (!text) throw_pending_error();
  return text;
}

inline Several<std::string> names_in(PyObject *list) {
  Several<std::string> names;
  for (Py_ssize_t at = 0; at < PyList_GET_SIZE(list); ++at)
    names.push_back(text_of(PyList_GET_ITEM(list, at)));
  return names;
}

// define(run, name, order, inputs, outputs, inplace). Order 1 is the grad op.
inline PyObject *define(PyObject *const *args) {
  Py_XSETREF(run, Py_NewRef(args[0]));
  size_t order = PyLong_AsSize_t(args[2]);
  paddle::OpMetaInfoBuilder builder(text_of(args[1]), order);
  builder.Inputs(names_in(args[3]))
      .Outputs(names_in(args[4]))
      .Attrs({"call: std::string", "outputs: std::string"})
      .SetKernelFn(order ? kernel<1> : kernel<0>);
  // Paddle takes a gradient to be like the input that it is named after.
  if (order == 0) builder.SetInferShapeFn(infer_shapes).SetInferDtypeFn(infer_dtypes);

  std::unordered_map<std::string, std::string> inplace;
  PyObject *input, *output;
  for (Py_ssize_t next = 0; PyDict_Next(args[5], &next, &input, &output);)
    inplace[text_of(input)] = text_of(output);
  if (!inplace.empty()) builder.SetInplaceMap(std::move(inplace));
  Py_RETURN_NONE;
}

}  // namespace opsdk::paddle_host::program
