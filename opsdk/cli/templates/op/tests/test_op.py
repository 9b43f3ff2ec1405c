import opsdk
import opsdk.testing


def test_known_values(device):  # opsdk's pytest plugin runs this on each device.
    x = opsdk.to_tensor([-2, 0, 3], device, dtype="float32")
    assert opsdk.ops.my_name(x, alpha=0.5).numpy().tolist() == [-1, 0, 3]


def test_values_gradients_layouts_and_memory():
    opsdk.testing.check_op(opsdk.ops.my_name)
