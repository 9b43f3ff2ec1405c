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
    int64_t count = 0;
    for (const Item &answer : answers) count += length(answer);
    opsdk_tensor *output = host->outputs->tensors;
    if (int32_t status = host->allocate(host, output, facts(DataType::INT64).abi, 1, &count))
      fail(status, host->error);
    int64_t *words = static_cast<int64_t *>(output->data);
    for (const Item &answer : answers) words = write(answer, words);
  }

  template <class T>
  void observe(const T &) {}

  opsdk_call *host;

 private:
  static int64_t length(const Shape &shape) { return 1 + shape.size(); }
  static int64_t length(DataType) { return 2; }

  static int64_t *write(const Shape &shape, int64_t *words) {
    *words = shape.size();
    return std::copy(shape.begin(), shape.end(), words + 1);
  }
  static int64_t *write(DataType dtype, int64_t *words) {
    words[0] = facts(dtype).abi.code;
    words[1] = facts(dtype).abi.bits;
    return words + 2;
  }
};

}  // namespace paddle::detail
