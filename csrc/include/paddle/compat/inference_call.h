// One run of a shape or dtype function. Its inputs have no data, and it answers in one int64
// tensor: for each shape its rank and then its sizes, or for each dtype its DLPack code and width.
#pragma once

#include "binding.h"

namespace paddle::detail {

template <class Answer>
struct InferenceCall : Arguments {
  using Item = Answer;
  static constexpr bool kOfShapes = std::is_same_v<Item, Shape>;

  explicit InferenceCall(opsdk_call *call)
      : Arguments{call, kOfShapes ? "the shape function" : "the dtype function", true},
        host(call) {}

  Item item(int64_t input, int64_t k) const {
    const opsdk_tensor &tensor = call->inputs[input].tensors[k];
    if constexpr (kOfShapes) {
      return Shape(tensor.shape, tensor.shape + tensor.ndim);
    } else {
      return from_abi(tensor.dtype);
    }
  }

  [[gnu::noinline]] void accept(const std::vector<Item> &answers) {
    Shape words;
    for (const Item &answer : answers) append(words, answer);
    int64_t count = words.size();
    opsdk_tensor *output = host->outputs->tensors;
    if (int32_t status = host->allocate(host, output, facts(DataType::INT64).abi, 1, &count))
      fail(status, host->error);
    std::copy(words.begin(), words.end(), static_cast<int64_t *>(output->data));
  }

  template <class T>
  void observe(const T &) {}

  opsdk_call *host;

 private:
  static void append(Shape &words, const Shape &shape) {
    words.push_back(shape.size());
    for (int64_t size : shape) words.push_back(size);
  }
  static void append(Shape &words, DataType dtype) {
    words.push_back(facts(dtype).abi.code);
    words.push_back(facts(dtype).abi.bits);
  }
};

}  // namespace paddle::detail
