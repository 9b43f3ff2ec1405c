"""Paddle's five dispatch tests: ops that copy their input, each for one set of dtypes."""

import numpy as np

import opsdk

assign = opsdk.c_kernel("for (int64_t i = 0; i < x_numel; ++i) out[i] = x[i];")


def copy_op(name, dispatch):
    return opsdk.build_op(name).Inputs(["X"]).Outputs(["Out"]).SetKernelFn(dispatch(assign)).Build()


dispatch_test_integer = copy_op("dispatch_test_integer", opsdk.dispatch_integral_types)
dispatch_test_complex = copy_op("dispatch_test_complex", opsdk.dispatch_complex_types)
dispatch_test_float_and_integer = copy_op(
    "dispatch_test_float_and_integer", opsdk.dispatch_floating_and_integral_types
)
dispatch_test_float_and_complex = copy_op(
    "dispatch_test_float_and_complex", opsdk.dispatch_floating_and_complex_types
)
dispatch_test_float_and_integer_and_complex = copy_op(
    "dispatch_test_float_and_integer_and_complex",
    opsdk.dispatch_floating_and_integral_and_complex_types,
)

if __name__ == "__main__":
    print(dispatch_test_integer(np.array([1, 2], np.int16)))
    try:
        dispatch_test_integer(np.array([1.0, 2.0]))
    except NotImplementedError as error:
        print(error)
