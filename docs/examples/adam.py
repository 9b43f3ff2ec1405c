"""One step of Adam, which updates the parameter and both moments in place, in a single pass."""

import numpy as np

import opsdk

STEP = """
    mean_out = beta1 * mean + (1 - beta1) * grad;
    variance_out = beta2 * variance + (1 - beta2) * grad * grad;
    acc_t spread = sqrt(variance_out / correction2) + epsilon;
    param_out = param - lr * (mean_out / correction1) / spread;
"""


def reference(
    param, grad, mean, variance, lr, correction1, correction2, beta1=0.9, beta2=0.999, epsilon=1e-8
):
    mean = beta1 * mean + (1 - beta1) * grad
    variance = beta2 * variance + (1 - beta2) * grad * grad
    param = param - lr * (mean / correction1) / (np.sqrt(variance / correction2) + epsilon)
    return param, mean, variance


def examples(rng, dtype):
    for shape in (), (5,), (3, 23), (100_003,):
        param, grad, mean, root = (np.array(rng.standard_normal(shape), dtype) for _ in range(4))
        yield (param, grad, mean, np.array(root * root + 0.1, dtype), 0.01, 0.9, 0.5), {}


adam = (
    opsdk.build_op("adam")
    .Inputs(["Param", "Grad", "Mean", "Variance"])
    .Outputs(["ParamOut", "MeanOut", "VarianceOut"])
    .Attrs(
        [
            "lr: float",
            "correction1: float",
            "correction2: float",
            "beta1: float = 0.9",
            "beta2: float = 0.999",
            "epsilon: float = 1e-8",
        ]
    )
    .SetInplaceMap({"Param": "ParamOut", "Mean": "MeanOut", "Variance": "VarianceOut"})
    .SetKernelFn(opsdk.dispatch_floating_types(opsdk.elementwise(STEP)))
    .SetReferenceFn(reference)
    .SetExamplesFn(examples)
    .Build()
)


def minimise(gradient, param, steps, lr=0.1):
    mean, variance = np.zeros_like(param), np.zeros_like(param)
    for step in range(1, steps + 1):
        adam(param, gradient(param), mean, variance, lr, 1 - 0.9**step, 1 - 0.999**step)
    return param


if __name__ == "__main__":
    print(minimise(lambda x: 2 * (x - [3, -1]), np.zeros(2), steps=300))
