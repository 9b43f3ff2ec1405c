"""The checker catches a bug that ordinary calls do not show."""

import numpy as np

import opsdk


def leaky_relu_with(condition):
    kernel = opsdk.c_kernel(f"""
        for (int64_t i = 0; {condition}; ++i) out[i] = x[i] > 0 ? x[i] : alpha * x[i];
    """)
    return (
        opsdk.build_op("leaky_relu")
        .Inputs(["X"])
        .Outputs(["Out"])
        .Attrs(["alpha: float = 0.01"])
        .SetKernelFn(opsdk.dispatch_types("float32")(kernel))
        .SetReferenceFn(lambda x, alpha: np.where(x > 0, x, alpha * x))
        .Build()
    )


def main():
    broken = leaky_relu_with("i <= x_numel")
    x = opsdk.to_tensor([-1, 2], "npu", dtype="float32")
    print("A loop that goes one element too far gives the right answer:", broken(x).numpy())
    try:
        opsdk.testing.check_op(broken)
    except opsdk.testing.CheckError as error:
        print(f"\nBut check_op says:\n\n{error.findings[0]}")
    else:
        raise SystemExit("the checker missed the bug")
    print(f"\nWith < in place of <=:\n\n{opsdk.testing.check_op(leaky_relu_with('i < x_numel'))}")


if __name__ == "__main__":
    main()
