// Random tensors. The numbers are not Paddle's, and a seed of 0 gives new ones in each call.
#pragma once

#include <sys/random.h>

#include "arithmetic.h"

namespace paddle {
namespace detail {

// SplitMix64, because <random> takes long to compile.
class Random {
 public:
  explicit Random(int seed = 0) : state_(seed) {
    if (!seed && getentropy(&state_, sizeof state_))
      fail(OPSDK_EXTERNAL, "there is no source of random seeds");
  }

  uint64_t below(uint64_t limit) { return __extension__(unsigned __int128)(next()) * limit >> 64; }
  double uniform() { return double(next() >> 11) * 0x1p-53; }
  double normal() {
    double radius = std::sqrt(-2 * std::log1p(-uniform()));
    return radius * std::cos(2 * M_PI * uniform());
  }

 private:
  uint64_t next() {
    uint64_t word = state_ += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
  }

  uint64_t state_;
};

template <class Draw>
Tensor drawn(const IntArray &shape, DataType dtype, const Place &place, Draw draw) {
  Tensor out = experimental::empty(shape, dtype, place);
  for_each_row({out}, [&](const Row &row) {
    for (int64_t i = 0; i < row.count; ++i) store(dtype, row(0, i), draw());
  });
  return out;
}

}  // namespace detail

namespace experimental {

OPSDK_PD_LAZY Tensor randint(int64_t low, int64_t high, const IntArray &shape,
                             DataType dtype = DataType::INT64, const Place &place = {}) {
  detail::require(low < high, "randint needs low < high, received ", low, " and ", high);
  detail::Random random;
  return detail::drawn(shape, dtype, place,
                       [&] { return int64_t(low + random.below(uint64_t(high) - low)); });
}

OPSDK_PD_LAZY Tensor uniform(const IntArray &shape, DataType dtype, const Scalar &min,
                             const Scalar &max, int seed, const Place &place = {}) {
  detail::Random random(seed);
  double low = min.to<double>(), width = max.to<double>() - low;
  return detail::drawn(shape, dtype, place, [&] { return low + width * random.uniform(); });
}

OPSDK_PD_LAZY Tensor gaussian(const IntArray &shape, float mean, float deviation, int seed,
                              DataType dtype, const Place &place = {}) {
  detail::Random random(seed);
  return detail::drawn(shape, dtype, place, [&] { return mean + deviation * random.normal(); });
}

OPSDK_PD_LAZY Tensor bernoulli(const Tensor &chances) {
  Tensor draws = uniform(chances.shape(), DataType::FLOAT64, 0, 1, 0);
  return cast(less_than(draws, chances), chances.dtype());
}

OPSDK_PD_LAZY Tensor randperm(int count, DataType dtype, const Place &place = {}) {
  detail::AnyPlace unchecked;
  detail::Random random;
  Tensor order = arange(0, count, 1, DataType::INT64, place);
  int64_t *data = order.data<int64_t>();
  for (int i = 1; i < count; ++i) std::swap(data[i], data[random.below(i + 1)]);
  return detail::as_dtype(order, dtype);
}

}  // namespace experimental
}  // namespace paddle
