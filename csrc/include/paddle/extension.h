// Paddle's custom-operator API, implemented over opsdk's C ABI. It needs C++17 and nothing to link.
// docs/paddle.md lists what is here, and where it behaves differently.
#pragma once

#if __cplusplus < 201703L
#error "opsdk's paddle/extension.h needs C++17"
#endif

// Sources count on these arriving with the header. Without the first two, a bare abs(float) would
// compile, and truncate.
#include <math.h>
#include <stdlib.h>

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

// These take long to compile, so opsdk.load asks for them only if a source seems to use one.
#ifdef OPSDK_PD_SLOW_HEADERS
#include <atomic>
#include <bitset>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <fstream>
#include <future>
#include <iomanip>
#include <list>
#include <mutex>
#include <queue>
#include <random>
#include <stack>
#include <thread>
#endif

#include "compat/aliases.h"
#include "compat/dispatch.h"
#include "compat/enforce.h"
#include "compat/methods.h"
#include "compat/registry.h"
