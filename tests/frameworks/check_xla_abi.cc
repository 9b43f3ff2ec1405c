// Holds csrc/call/xla.h against jaxlib's own header. It passes by compiling.
#include "call/xla.h"
#include "xla/ffi/api/c_api.h"

#define SAME_FIELD(ours, field, theirs, their_field)                                \
  static_assert(offsetof(ours, field) == offsetof(XLA_FFI_##theirs, their_field) && \
                sizeof(((ours *)0)->field) == sizeof(((XLA_FFI_##theirs *)0)->their_field))
#define SAME_VALUE(ours, theirs) static_assert(int(ours) == int(XLA_FFI_##theirs))

SAME_FIELD(xla_version, major, Api_Version, major_version);
SAME_FIELD(xla_version, minor, Api_Version, minor_version);
SAME_FIELD(xla_metadata, version, Metadata, api_version);
SAME_FIELD(xla_metadata, traits, Metadata, traits);
SAME_FIELD(xla_extension, type, Metadata_Extension, extension_base.type);
SAME_FIELD(xla_extension, metadata, Metadata_Extension, metadata);
SAME_FIELD(xla_failure, message, Error_Create_Args, message);
SAME_FIELD(xla_failure, code, Error_Create_Args, errc);
SAME_FIELD(xla_api, new_error, Api, XLA_FFI_Error_Create);
SAME_FIELD(xla_buffer, data, Buffer, data);
SAME_FIELD(xla_buffer, rank, Buffer, rank);
SAME_FIELD(xla_buffer, dims, Buffer, dims);
SAME_FIELD(xla_buffers, count, Args, size);
SAME_FIELD(xla_buffers, buffers, Args, args);
SAME_FIELD(xla_buffers, count, Rets, size);
SAME_FIELD(xla_buffers, buffers, Rets, rets);
SAME_FIELD(xla_array, dtype, Array, dtype);
SAME_FIELD(xla_array, count, Array, size);
SAME_FIELD(xla_array, data, Array, data);
SAME_FIELD(xla_string, text, ByteSpan, ptr);
SAME_FIELD(xla_string, length, ByteSpan, len);
SAME_FIELD(xla_attrs, count, Attrs, size);
SAME_FIELD(xla_attrs, types, Attrs, types);
SAME_FIELD(xla_attrs, values, Attrs, attrs);
SAME_FIELD(xla_call, head.extension, CallFrame, extension_start);
SAME_FIELD(xla_call, api, CallFrame, api);
SAME_FIELD(xla_call, operands, CallFrame, args);
SAME_FIELD(xla_call, results, CallFrame, rets);
SAME_FIELD(xla_call, attrs, CallFrame, attrs);

SAME_VALUE(XLA_MAJOR, API_MAJOR);
SAME_VALUE(XLA_METADATA, Extension_Metadata);
SAME_VALUE(XLA_ARRAY_ATTR, AttrType_ARRAY);
SAME_VALUE(XLA_INT64, DataType_S64);
SAME_VALUE(XLA_INVALID_ARGUMENT, Error_Code_INVALID_ARGUMENT);
SAME_VALUE(XLA_RESOURCE_EXHAUSTED, Error_Code_RESOURCE_EXHAUSTED);
SAME_VALUE(XLA_FAILED_PRECONDITION, Error_Code_FAILED_PRECONDITION);
SAME_VALUE(XLA_OUT_OF_RANGE, Error_Code_OUT_OF_RANGE);
SAME_VALUE(XLA_UNIMPLEMENTED, Error_Code_UNIMPLEMENTED);
SAME_VALUE(XLA_INTERNAL, Error_Code_INTERNAL);
