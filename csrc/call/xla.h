/* As much of the ABI of XLA's foreign function interface as the handler uses.
 *
 * Declaring it here lets opsdk build without JAX. XLA only appends to these structs within a major
 * version, so the handler can claim whichever minor version the installed XLA has. A test holds
 * each offset against jaxlib's own xla/ffi/api/c_api.h. */
#ifndef OPSDK_CALL_XLA_H
#define OPSDK_CALL_XLA_H

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR = 0, XLA_METADATA = 1, XLA_ARRAY_ATTR = 1, XLA_INT64 = 5 };

enum {
  XLA_INVALID_ARGUMENT = 3,
  XLA_RESOURCE_EXHAUSTED = 8,
  XLA_FAILED_PRECONDITION = 9,
  XLA_OUT_OF_RANGE = 11,
  XLA_UNIMPLEMENTED = 12,
  XLA_INTERNAL = 13
};

typedef struct {
  size_t size;
  void *extension;
} xla_head;

typedef struct {
  xla_head head;
  int major, minor;
} xla_version;

typedef struct {
  size_t size;
  xla_version version;
  uint32_t traits;
} xla_metadata;

typedef struct {
  size_t size;
  int type;
  void *next;
  xla_metadata *metadata; /* only if the type is XLA_METADATA */
} xla_extension;

typedef struct {
  xla_head head;
  const char *message;
  int code;
} xla_failure;

typedef struct {
  xla_head head;
  xla_version version;
  const void *internal;
  void *(*new_error)(xla_failure *failure);
} xla_api;

typedef struct {
  xla_head head;
  int dtype;
  void *data;
  int64_t rank;
  const int64_t *dims;
} xla_buffer;

typedef struct {
  xla_head head;
  int64_t count;
  const int *types;
  const xla_buffer *const *buffers;
} xla_buffers;

typedef struct {
  int dtype;
  size_t count;
  const void *data;
} xla_array;

typedef struct {
  const char *text;
  size_t length;
} xla_string;

typedef struct {
  xla_head head;
  int64_t count;
  const int *types;
  const void *names;
  const void *const *values;
} xla_attrs;

typedef struct {
  xla_head head;
  const xla_api *api;
  void *context;
  int stage;
  xla_buffers operands, results;
  xla_attrs attrs;
} xla_call;

#endif
