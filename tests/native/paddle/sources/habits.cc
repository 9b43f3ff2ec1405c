// What sources in the wild do, good and bad. It includes nothing but Paddle's header.
#include "paddle/extension.h"

using paddle::DataType;
using paddle::Tensor;
using Tensors = std::vector<Tensor>;
using Shape = std::vector<int64_t>;

#define UNARY(name, kernel) \
  PD_BUILD_OP(name).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(kernel))

#define COPYING(name, DISPATCH)                                          \
  Tensors name(const Tensor &x) {                                        \
    auto out = Tensor(paddle::PlaceType::kCPU);                          \
    out.reshape(x.shape());                                              \
    DISPATCH(x.type(), "twice", ([&] {                                   \
               data_t *data = out.mutable_data<data_t>(x.place());       \
               for (int i = 0; i < x.size(); ++i)                        \
                 data[i] = x.data<data_t>()[i] * static_cast<data_t>(2); \
             }));                                                        \
    return {out};                                                        \
  }                                                                      \
  UNARY(name, name)

COPYING(floating, PD_DISPATCH_FLOATING_TYPES);
COPYING(integral, PD_DISPATCH_INTEGRAL_TYPES);
COPYING(complex, PD_DISPATCH_COMPLEX_TYPES);
COPYING(floating_and_half, PD_DISPATCH_FLOATING_AND_HALF_TYPES);
COPYING(floating_and_integral, PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES);
COPYING(floating_and_complex, PD_DISPATCH_FLOATING_AND_COMPLEX_TYPES);
COPYING(floating_and_integral_and_complex, PD_DISPATCH_FLOATING_AND_INTEGRAL_AND_COMPLEX_TYPES);

Tensors OnGpu(const Tensor &x);
extern "C" void launch_on_gpu(const float *data);

Tensors Habit(const Tensor &x, const std::string &name) {
  if (name == "shared_handle") {
    Tensor out(paddle::PlaceType::kCPU), same = out;
    PD_CHECK(out.defined() && !out.initialized() && !Tensor().defined());
    same.reshape({2});
    std::fill_n(same.mutable_data<int16_t>(), 2, 7);
    return {out};
  }
  if (name == "float_at_once") {
    Tensor out(paddle::PlaceType::kCPU, {2});
    std::fill_n(out.data<float>(), 2, 1.5f);
    return {out};
  }
  if (name == "reshaped") {
    Tensor out = x.copy_to<float>(paddle::PlaceType::kCPU);
    out.reshape({1, 2});
    return {out};
  }
  if (name == "view_of_new") {
    Tensor out = paddle::zeros({3, x.shape()[0]}), row = out.slice(1, 2);
    row.data<float>()[0] = 5;
    return {out.slice(1, 3)};
  }
  if (name == "deep_copy") {
    Tensor out = x.copy_to(x.place(), true);
    out.data<float>()[0] = -1;
    return {out};
  }
  if (name == "mixed_shape")
    return {paddle::ones({1, x.numel(), x.shape().size()}, DataType::BOOL)};
  if (name == "vector_shape")
    return {paddle::experimental::ones(std::vector<int>{1, 2}, x.dtype())};
  if (name == "scalar_shape") return {paddle::full({}, int64_t(1) << 62 | 1, phi::DataType::INT64)};
  if (name == "no_elements") return {paddle::empty({0, 2}, DataType::INT32, paddle::CPUPlace())};
  if (name == "bfloat16") {
    Tensor out = x.cast(DataType::BFLOAT16);
    out.data<phi::dtype::bfloat16>()[0] += paddle::bfloat16(0.5);
    out.data<paddle::bfloat16>()[1] = std::numeric_limits<paddle::bfloat16>::epsilon();
    return {out.cast(DataType::FLOAT64)};
  }
  if (name == "complex_fields") {
    Tensor out = paddle::full({1}, paddle::complex64(1, 2), DataType::COMPLEX64);
    phi::dtype::complex<float> &z = *out.data<paddle::complex64>();
    std::swap(z.real, z.imag);
    return {out};
  }
  if (name == "strides") {
    Tensor view = paddle::experimental::transpose(paddle::zeros({2, 3}), {1, 0});
    PD_CHECK(!view.is_contiguous() && view.dims()[0] == 3 && view.contiguous().strides()[0] == 2);
    return {paddle::full({1}, view.strides()[1], DataType::INT64)};
  }
  if (name == "static") {
    static Tensor calls = paddle::zeros({1});
    ++calls.data<float>()[0];
    return {calls};
  }
  if (name == "static_input") {
    static Tensor previous = x;
    return {std::exchange(previous, x)};
  }
  if (name == "other_thread") {
    Tensor out;
    std::thread([&] { out = x + 1; }).join();
    return {out};
  }
  if (name == "temporaries") {
    Tensor total = x;
    for (int k = 0; k < 100; ++k)
      total = total + paddle::ones({256, 1024, 1}).slice(0, 1).max({0, 1});
    return {total};
  }
  if (name == "bare_maths") return {paddle::full({}, abs(-0.5f) + isnan(0.0))};
  if (name == "blob") {
    auto free_array = [](void *data) { delete[] static_cast<int *>(data); };
    return {paddle::from_blob(new int[2]{4, 5}, {2}, DataType::INT32, {}, {}, free_array)};
  }
  if (name == "own_dispatch") {
    int size = 0;
    switch (x.dtype()) {
      PD_PRIVATE_CASE_TYPE("own", DataType::FLOAT32, float, [&] { size = sizeof(data_t); })
    }
    return {paddle::full({}, size)};
  }
  if (name == "input") return {x};
  if (name == "view_of_input") return {x.slice(1, 3)};
  if (name == "nothing") return {Tensor()};

  Tensor held = paddle::zeros({64});  // Every failure below must give it back.
  PD_CHECK(name != "check", "size ", x.size(), " on ", x.place(), " is ",
           phi::DataTypeToString(x.dtype()));
  PD_CHECK(name != "bare_check");
  PD_CHECK(name != "long_check", std::string(5000, '%'));
  PADDLE_ENFORCE_NE(name, "enforce", common::errors::OutOfRange("%d%% of %s", 5, name));
  if (name == "standard") throw std::logic_error("a standard exception");
  if (name == "int") throw 3;
  if (name == "wrong_dtype") x.data<double>();
  if (name == "empty_optional") return {paddle::optional<Tensor>(paddle::none).get()};
  if (name == "undefined") return {Tensor().cast(DataType::BOOL)};
  if (name == "outgrown") held.reshape({65}), held.data<float>();
  if (name == "negative") return {paddle::empty({2, -3})};
  if (name == "huge") return {paddle::empty({int64_t(1) << 58})};
  if (name == "bad_slice") return {x.slice(2, 9)};
  if (name == "float8") return {paddle::empty({1}, DataType::FLOAT8_E4M3FN)};
  if (name == "gpu_place") return {paddle::empty({1}, x.dtype(), paddle::GPUPlace())};
  if (name == "gpu_function" || x.place() == paddle::PlaceType::kGPU) return OnGpu(x);
  if (name == "gpu_c_function") launch_on_gpu(x.data<float>());
  if (name == "too_many") return {x, x};
  PD_THROW("no habit is called ", name);
}
UNARY(habit, Habit).Attrs({"name: std::string"});

Tensors Scribble(const Tensor &x) {
  const_cast<float *>(x.data<float>())[0] += 100;
  return {x + 0};
}
UNARY(scribble, Scribble);

Tensors Positive(const Tensor &x) {
  std::vector<float> kept;
  std::copy_if(x.data<float>(), x.data<float>() + x.numel(), std::back_inserter(kept),
               [](float value) { return value > 0; });
  Tensor out(paddle::PlaceType::kCPU, {kept.size()});
  std::copy(kept.begin(), kept.end(), out.data<float>());
  return {out};
}
std::vector<Shape> Unknown(const Shape &) { return {{-1}}; }
std::vector<Shape> Wrong(const Shape &) { return {{99}}; }
std::vector<DataType> Int8(DataType) { return {DataType::INT8}; }
UNARY(positive, Positive).SetInferShapeFn(PD_INFER_SHAPE(Unknown));
UNARY(wrong_shape, Positive).SetInferShapeFn(PD_INFER_SHAPE(Wrong));
UNARY(wrong_dtype, Positive)
    .SetInferShapeFn(PD_INFER_SHAPE(Unknown))
    .SetInferDtypeFn(PD_INFER_DTYPE(Int8));

Tensors Describe(const Tensor &, bool a, const int &b, float c, double d, int64_t e, std::string f,
                 const std::vector<int> &g, std::vector<float> h, const Shape &i,
                 const std::vector<std::string> &j) {
  std::ostringstream text;
  text << a << ' ' << b << ' ' << c << ' ' << d << ' ' << e << ' ' << f << ' ' << g.at(1) << ' '
       << h.at(0) << ' ' << i.size() << ' ' << j.at(1);
  Tensor out = paddle::empty({text.str().size()}, DataType::UINT8);
  std::memcpy(out.data(), text.str().data(), out.numel());
  return {out};
}
std::vector<Shape> SomeAttrs(const Shape &, int b, const std::vector<std::string> &j) {
  return {{b, int64_t(j.size())}};
}
UNARY(describe, Describe)
    .Attrs({"a: bool", "b: int", "c: float", "d: double", "e: int64_t", "f: std::string",
            "g: std::vector<int>", "h: std::vector<float>", "i: std::vector<int64_t>",
            "j: std::vector<std::string>"})
    .SetInferShapeFn(PD_INFER_SHAPE(SomeAttrs));
std::vector<Shape> OnlyAttr(std::string name) { return {{int64_t(name.size())}}; }
UNARY(skips_input, Habit).Attrs({"name: std::string"}).SetInferShapeFn(PD_INFER_SHAPE(OnlyAttr));
UNARY(lacks_attr, Habit);
UNARY(mistypes_attr, Habit).Attrs({"name: int"});

void Pointers(const Tensor &x, Tensor *count, Tensor *same) {
  count->reshape({1});
  *count->mutable_data<int64_t>(x.place()) = x.numel();
  *same = *count;
}
PD_BUILD_OP(pointers).Inputs({"X"}).Outputs({"Count", "Same"}).SetKernelFn(PD_KERNEL(Pointers));

Tensors Rows(const Tensor &x) {
  Tensors rows;
  for (int64_t k = 0; k < x.shape()[0]; ++k) rows.push_back(x.slice(k, k + 1));
  return rows;
}
std::vector<Shape> RowShapes(const Shape &x) { return std::vector<Shape>(x[0], {1}); }
PD_BUILD_OP(rows)
    .Inputs({"X"})
    .Outputs({paddle::Vec("Rows")})
    .SetKernelFn(PD_KERNEL(Rows))
    .SetInferShapeFn(PD_INFER_SHAPE(RowShapes));

// Returns the old x, and assigns to its in-place inputs.
Tensors Update(Tensor &x, paddle::optional<Tensors> &more) {
  Tensor old = std::exchange(x, x * 2);
  for (size_t k = 0; more && k < more->size(); ++k) paddle::experimental::fill_(more.get()[k], k);
  return {old};
}
std::vector<Shape> OldShape(const Shape &x, const paddle::optional<std::vector<Shape>> &) {
  return {x};
}
PD_BUILD_OP(update)
    .Inputs({"X", paddle::Optional(paddle::Vec("More"))})
    .Outputs({"XOut", "Old", paddle::Optional(paddle::Vec("MoreOut"))})
    .SetInplaceMap({{"X", "XOut"},
                    {paddle::Optional(paddle::Vec("More")),
                     paddle::Optional(paddle::Vec("MoreOut"))}})
    .SetKernelFn(PD_KERNEL(Update))
    .SetInferShapeFn(PD_INFER_SHAPE(OldShape));

void Grow(Tensor &x) { x = paddle::concat({x, x}); }
UNARY(grow, Grow).SetInplaceMap({{"X", "Out"}});

Tensors Count(int n) { return {paddle::full({n}, n)}; }
PD_BUILD_STATIC_OP(count).Outputs({"Out"}).Attrs({"n: int"}).SetKernelFn(PD_KERNEL(Count));

Tensors Names(const Tensor &a, const Tensor &b, float c) { return {(a - b) * c}; }
PD_BUILD_OP(odd_names)
    .Inputs({"in", "2-d X"})
    .Outputs({"in"})
    .Attrs({"lambda: float"})
    .SetKernelFn(PD_KERNEL(Names));
