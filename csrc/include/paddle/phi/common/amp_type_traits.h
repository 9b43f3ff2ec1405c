// The type in which sums of each type are kept.
#pragma once

#include <paddle/extension.h>

namespace phi::dtype {

template <class T>
struct MPTypeTrait {
  using Type = T;
};

template <int MantissaBits>
struct MPTypeTrait<paddle::detail::Half<MantissaBits>> {
  using Type = float;
};

}  // namespace phi::dtype
