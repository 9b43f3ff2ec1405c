// Calling a source's function: each parameter takes the call's next input, attr or output.
#pragma once

#include <tuple>
#include <utility>

#include "optional.h"
#include "tensor.h"

namespace paddle::detail {

using Tensors = std::vector<Tensor>;

// What is left of a call for the parameters that have not been filled yet.
struct Arguments {
  const opsdk_call *call;
  const char *function;  // What to call it in an error.
  bool skips_attrs;      // An infer function may leave out any of them.
  int64_t inputs_taken = 0, attrs_taken = 0;

  bool has_inputs() const { return inputs_taken < call->input_count; }

  int64_t next_input() {
    if (!has_inputs()) refuse("takes more inputs than the op declares");
    return inputs_taken++;
  }

  // The next input, which must hold one tensor.
  [[gnu::noinline]] int64_t next_single() {
    int64_t index = next_input();
    if (call->inputs[index].count != 1)
      fail(OPSDK_INVALID_TYPE, function, " takes one tensor as input ", index, ", received ",
           call->inputs[index].count);
    return index;
  }

  // Passes over the next input if it is absent.
  bool skip_absent() {
    bool absent = has_inputs() && !call->inputs[inputs_taken].count;
    inputs_taken += absent;
    return absent;
  }

  [[gnu::noinline]] const opsdk_attr &next_attr(int64_t kind) {
    while (attrs_taken < call->attr_count) {
      const opsdk_attr &attr = call->attrs[attrs_taken++];
      if (attr.kind == kind) return attr;
      if (!skips_attrs) refuse("takes an attr of another type than the op declares");
    }
    refuse("takes more attrs than the op declares");
  }

  [[noreturn]] void refuse(const char *problem) const { fail(OPSDK_FATAL, function, " ", problem); }
};

// Attr<T> reads an attr as the C++ type T.
template <class T, class = void>
struct Attr {
  static_assert(!sizeof(T *),
                "opsdk's paddle/extension.h lacks support for a parameter of this type");
};

template <class T>
struct Attr<T, std::enable_if_t<std::is_integral_v<T>>> {
  static constexpr int kind = std::is_same_v<T, bool> ? OPSDK_ATTR_BOOL : OPSDK_ATTR_INT;
  static T read(const opsdk_attr &attr) { return narrowed(attr.value.i); }
  static T read(const opsdk_attr &attr, int64_t k) { return narrowed(attr.value.ints[k]); }
  static T narrowed(int64_t value) {
    require(int64_t(T(value)) == value, "the attr value ", value, " does not fit in its C++ type");
    return T(value);
  }
};

template <class T>
struct Attr<T, std::enable_if_t<std::is_floating_point_v<T>>> {
  static constexpr int kind = OPSDK_ATTR_FLOAT;
  static T read(const opsdk_attr &attr) { return T(attr.value.f); }
  static T read(const opsdk_attr &attr, int64_t k) { return T(attr.value.floats[k]); }
};

template <>
struct Attr<std::string> {
  static constexpr int kind = OPSDK_ATTR_STR;
  static std::string read(const opsdk_attr &attr) { return attr.value.s; }
  static std::string read(const opsdk_attr &attr, int64_t k) { return attr.value.strs[k]; }
};

template <class T>
struct Attr<std::vector<T>> {
  static constexpr int kind = OPSDK_ATTR_LIST + Attr<T>::kind;
  [[gnu::noinline]] static std::vector<T> read(const opsdk_attr &attr) {
    std::vector<T> values(attr.size);
    for (int64_t k = 0; k < attr.size; ++k) values[k] = Attr<T>::read(attr, k);
    return values;
  }
};

// Parameter<T, Source> fills a parameter of type T. For each tensor among the inputs, a Source
// gives an Item: a Tensor to a kernel, and a shape or a dtype to an infer function.
template <class T, class Source, class Item = typename Source::Item>
struct Parameter {
  using IsAttr = void;
  static T take(Source &source) { return Attr<T>::read(source.next_attr(Attr<T>::kind)); }
};

template <class Source, class Item>
struct Parameter<Item, Source, Item> {
  static Item take(Source &source) {
    if constexpr (std::is_same_v<Item, Shape>) {  // A list of ints has this type too.
      if (!source.has_inputs()) return Parameter<Shape, Source, void *>::take(source);
    }
    if (source.skip_absent()) return Item();  // Older sources take an absent input like this.
    return source.item(source.next_single(), 0);
  }
};

template <class Source, class Item>
struct Parameter<std::vector<Item>, Source, Item> {
  static std::vector<Item> take(Source &source) {
    int64_t index = source.next_input();
    std::vector<Item> items(source.call->inputs[index].count);
    for (size_t k = 0; k < items.size(); ++k) items[k] = source.item(index, k);
    return items;
  }
};

template <class T, class Source, class Item>
struct Parameter<optional<T>, Source, Item> {
  static optional<T> take(Source &source) {
    if (source.skip_absent()) return none;
    return Parameter<T, Source>::take(source);
  }
};

template <class Source>
struct Parameter<Tensor *, Source, Tensor> {
  static Tensor *take(Source &source) { return source.next_output(); }
};

template <class Parameter, class = void>
constexpr bool is_attr = false;
template <class Parameter>
constexpr bool is_attr<Parameter, typename Parameter::IsAttr> = true;

template <class Source, class Result, class... Parameters, size_t... Index>
void invoke(Result (*function)(Parameters...), Source &source, std::index_sequence<Index...>) {
  // Braces, because they evaluate in order.
  std::tuple<std::decay_t<Parameters>...> values{
      Parameter<std::decay_t<Parameters>, Source>::take(source)...};
  if constexpr (std::is_void_v<Result>) {
    function(std::get<Index>(values)...);
  } else {
    source.accept(function(std::get<Index>(values)...));
  }
  source.inputs_taken = 0;
  (source.observe(std::get<Index>(values)), ...);
}

// A function of any signature. Those that share one share the code that calls them.
template <class Source>
struct Callable {
  Callable() = default;

  template <class Result, class... Parameters>
  explicit Callable(Result (*pointer)(Parameters...))
      : function(reinterpret_cast<void (*)()>(pointer)),
        reach((is_attr<Parameter<std::decay_t<Parameters>, Source>> || ...)
                  ? INT64_MAX
                  : sizeof...(Parameters)),
        caller([](void (*function)(), Source &source) {
          invoke(reinterpret_cast<Result (*)(Parameters...)>(function), source,
                 std::index_sequence_for<Parameters...>());
        }) {}

  void operator()(Source &source) const { caller(function, source); }

  void (*function)() = nullptr;
  int64_t reach = 0;  // How many inputs it would take to fill every parameter without attrs.
  void (*caller)(void (*)(), Source &) = nullptr;
};

}  // namespace paddle::detail
