import numpy as np
import pytest

import opsdk


@pytest.fixture
def on_device():
    """Uploads an array as a view that starts part of the way into its buffer."""

    def upload(array):
        array = np.asarray(array)
        padded = np.concatenate([np.zeros(3, array.dtype), array.ravel()])
        return opsdk.to_tensor(padded, "opencl")[3:].reshape(array.shape)

    return upload


@pytest.fixture
def assert_same_bits():
    """Compares a tensor with an array, but for the payloads of NaNs."""

    def canonical(array):
        flat = array.flatten()
        with np.errstate(invalid="ignore"):
            if (is_nan := flat != flat).any():
                flat[is_nan] = np.nan
        return flat.view(f"u{flat.itemsize}")

    def compare(tensor, expected):
        assert (tensor.dtype, tensor.shape) == (expected.dtype, expected.shape)
        np.testing.assert_array_equal(canonical(tensor.numpy()), canonical(expected))

    return compare
