"""RMSNorm over the last axis. The squares are summed in double, where a float cannot overflow."""

import opsdk

FORWARD = """
    double squares = 0;
    for (int i = 0; i < n; ++i) squares += (double)x[i] * x[i];
    acc_t scale = 1 / sqrt(squares / n + epsilon);
    for (int i = 0; i < n; ++i) out[i] = x[i] * scale * weight[i];
"""

rms_norm = (
    opsdk.build_op("rms_norm")
    .Inputs(["X", "Weight"])
    .Outputs(["Out"])
    .Attrs(["epsilon: float = 1e-6"])
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(opsdk.rowwise("(n),(n)->(n)", FORWARD)))
    .DeriveGrad()
    .Build()
)
rms_norm_grad = rms_norm.grad_op

if __name__ == "__main__":
    print(rms_norm([[3.0, 4.0], [6.0, 8.0]], [1.0, 1.0]))
