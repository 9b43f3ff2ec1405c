// Paddle's custom-operator API, implemented over opsdk's C ABI. It needs C++17 and nothing to link.
// docs/paddle.md lists what is here, and where it behaves differently.
#pragma once

#if __cplusplus < 201703L
#error "opsdk's paddle/extension.h needs C++17"
#endif

// Sources count on these arriving with the header.
#include <algorithm>
#include <array>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "compat/aliases.h"
#include "compat/dispatch.h"
#include "compat/enforce.h"
#include "compat/methods.h"
#include "compat/registry.h"
