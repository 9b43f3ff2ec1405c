// PD_CHECK and PD_THROW, and the wall that keeps exceptions on this side of the C ABI.
#pragma once

#include <cxxabi.h>
#include <opsdk/kernel.h>

#include <cstdlib>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>

// In place of `inline`: it makes a template, which is compiled only if a source calls it.
#define OPSDK_PD_LAZY template <class = void>

namespace paddle::detail {

struct Location {
  const char *file = nullptr;
  int line = 0;
};

struct Error : std::runtime_error {
  Error(int32_t status, const std::string &message, Location where = {})
      : std::runtime_error(message), status(status), where(where) {}

  int32_t status;
  Location where;
};

// A string stream whose code is compiled once, and not again for each message.
struct Message {
  [[gnu::cold, gnu::noinline]] Message() {}
  [[gnu::cold, gnu::noinline]] ~Message() {}
  [[noreturn, gnu::cold, gnu::noinline]] void raise(int32_t status, Location where) const {
    throw Error(status, stream.str(), where);
  }

  std::ostringstream stream;
};

template <class... Parts>
std::string text(const Parts &...parts) {
  Message message;
  (message.stream << ... << parts);
  return message.stream.str();
}

// String literals decay, so that each length does not cost an instance of the template.
template <class T>
using Part = std::conditional_t<std::is_array_v<T>, const std::remove_extent_t<T> *, const T &>;

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void raise(int32_t status, Location where, Parts... parts) {
  Message message;
  (message.stream << ... << parts);
  message.raise(status, where);
}

template <class... Parts>
[[noreturn, gnu::always_inline]] inline void fail(int32_t status, const Parts &...parts) {
  raise<Part<Parts>...>(status, {}, parts...);
}

template <class... Parts>
[[gnu::always_inline]] inline void require(bool condition, const Parts &...parts) {
  if (!condition) fail(OPSDK_INVALID_ARGUMENT, parts...);
}

// Raises what it is called with, or else `fallback`.
struct Thrower {
  int32_t status;
  Location where;
  const char *fallback;

  template <class... Parts>
  [[noreturn, gnu::always_inline]] void operator()(const Parts &...parts) const {
    if constexpr (sizeof...(parts) == 0) {
      raise(status, where, fallback);
    } else {
      raise<Part<Parts>...>(status, where, parts...);
    }
  }
};

// Turns the exception in flight into a status. A long message is cut short to keep its location.
[[gnu::cold, gnu::noinline]] inline int32_t report_exception(opsdk_call *call) noexcept {
  try {
    throw;
  } catch (const Error &error) {
    if (!error.where.file) return opsdk_fail(call, error.status, "%s", error.what());
    return opsdk_fail(call, error.status, "%.*s [%s:%d]", call->error_size * 2 / 3, error.what(),
                      error.where.file, error.where.line);
  } catch (const std::bad_alloc &) {
    return opsdk_fail(call, OPSDK_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception &error) {
    return opsdk_fail(call, OPSDK_FATAL, "%s", error.what());
  } catch (const char *message) {
    return opsdk_fail(call, OPSDK_FATAL, "%s", message);
  } catch (...) {
    return opsdk_fail(call, OPSDK_FATAL, "the kernel threw something that is no std::exception");
  }
}

}  // namespace paddle::detail

// opsdk.load points here each function that the sources call and never define.
extern "C" [[noreturn, gnu::used, gnu::cold, gnu::visibility("hidden")]] inline void
opsdk_undefined_function(const char *symbol) {
  char *name = abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
  std::unique_ptr<char, void (*)(void *)> owner(name, std::free);
  paddle::detail::fail(OPSDK_FATAL, "the kernel called ", name ? name : symbol,
                       ", which none of the sources defines (.cu files are built only for gpu)");
}

#define OPSDK_PD_HERE (::paddle::detail::Location{__FILE__, __LINE__})

#define PD_CHECK(condition, ...)                                       \
  do {                                                                 \
    if (__builtin_expect(!(condition), 0))                             \
      ::paddle::detail::Thrower{OPSDK_INVALID_ARGUMENT, OPSDK_PD_HERE, \
                                "expected " #condition}(__VA_ARGS__);  \
  } while (0)

#define PD_THROW(...) \
  (::paddle::detail::Thrower{OPSDK_FATAL, OPSDK_PD_HERE, "PD_THROW was reached"}(__VA_ARGS__))
