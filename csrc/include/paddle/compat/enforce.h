// PADDLE_ENFORCE_* and PADDLE_THROW, whose errors have a kind and a printf-style message.
#pragma once

#include <cstring>

#include "errors.h"

namespace paddle::detail {

// Writes `format` up to its next conversion, and returns what follows that.
inline const char *write_literal(std::ostream &stream, const char *format) {
  for (; *format; stream << *format++) {
    if (*format != '%' || *++format == '%') continue;
    format += std::strspn(format, "-+ #0123456789.hlLjzt");
    return *format ? format + 1 : format;
  }
  return format;
}

struct ErrorKind {
  int32_t status;

  // Each value is streamed, whatever its conversion says.
  template <class... Values>
  [[gnu::cold]] Error operator()(const std::string &format = "", const Values &...values) const {
    std::ostringstream stream;
    const char *rest = format.c_str();
    ((rest = write_literal(stream, rest), stream << values), ...);
    while (*rest) rest = write_literal(stream, rest);
    return Error(status, stream.str());
  }
};

[[noreturn, gnu::cold]] inline void raise_at(Location where, const char *expected, Error error) {
  if (!expected) raise(error.status, where, error.what());
  raise(error.status, where, error.what(), " (expected ", expected, ")");
}

template <class... Values>
[[noreturn]] void raise_at(Location where, const char *expected, const std::string &format = "",
                           const Values &...values) {
  raise_at(where, expected, ErrorKind{OPSDK_INVALID_ARGUMENT}(format, values...));
}

}  // namespace paddle::detail

namespace common::errors {
inline constexpr paddle::detail::ErrorKind InvalidArgument{OPSDK_INVALID_ARGUMENT},
    InvalidType{OPSDK_INVALID_TYPE}, OutOfRange{OPSDK_OUT_OF_RANGE},
    ResourceExhausted{OPSDK_RESOURCE_EXHAUSTED}, Unimplemented{OPSDK_UNIMPLEMENTED},
    External{OPSDK_EXTERNAL}, Fatal{OPSDK_FATAL}, NotFound{OPSDK_FATAL}, AlreadyExists{OPSDK_FATAL},
    PreconditionNotMet{OPSDK_FATAL}, PermissionDenied{OPSDK_FATAL}, ExecutionTimeout{OPSDK_FATAL},
    Unavailable{OPSDK_FATAL};
}

namespace phi {
namespace errors = ::common::errors;
}

namespace paddle::platform {
namespace errors = ::common::errors;
}

#define OPSDK_PD_ENFORCE(condition, expected, ...)                        \
  do {                                                                    \
    if (__builtin_expect(!(condition), 0))                                \
      ::paddle::detail::raise_at(OPSDK_PD_HERE, expected, ##__VA_ARGS__); \
  } while (0)

#define PADDLE_THROW(...) ::paddle::detail::raise_at(OPSDK_PD_HERE, nullptr, __VA_ARGS__)
#define PADDLE_ENFORCE(condition, ...) OPSDK_PD_ENFORCE(condition, #condition, ##__VA_ARGS__)
#define PADDLE_ENFORCE_NOT_NULL(a, ...) OPSDK_PD_ENFORCE(a, #a " != nullptr", ##__VA_ARGS__)
#define PADDLE_ENFORCE_EQ(a, b, ...) OPSDK_PD_ENFORCE((a) == (b), #a " == " #b, ##__VA_ARGS__)
#define PADDLE_ENFORCE_NE(a, b, ...) OPSDK_PD_ENFORCE((a) != (b), #a " != " #b, ##__VA_ARGS__)
#define PADDLE_ENFORCE_LT(a, b, ...) OPSDK_PD_ENFORCE((a) < (b), #a " < " #b, ##__VA_ARGS__)
#define PADDLE_ENFORCE_LE(a, b, ...) OPSDK_PD_ENFORCE((a) <= (b), #a " <= " #b, ##__VA_ARGS__)
#define PADDLE_ENFORCE_GT(a, b, ...) OPSDK_PD_ENFORCE((a) > (b), #a " > " #b, ##__VA_ARGS__)
#define PADDLE_ENFORCE_GE(a, b, ...) OPSDK_PD_ENFORCE((a) >= (b), #a " >= " #b, ##__VA_ARGS__)
