import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opsdk
import strategies
from opsdk import TensorArray, to_tensor
from support import assert_same_bits, values

NAMES = ["cpu", "npu:0", "npu:1", "xpu:0", "xpu:1"]


@given(st.data(), strategies.dtypes(), strategies.shapes(), st.permutations(NAMES))
def test_data_survives_a_tour_of_the_devices(data, dtype, shape, tour):
    array = data.draw(strategies.arrays(dtype, shape))
    tensor = to_tensor(array, tour[0])
    for name in tour[1:]:
        tensor = tensor.to(name)
        assert (str(tensor.device), tensor.dtype, tensor.shape) == (name, dtype, shape)
    assert_same_bits(tensor, strategies.native(array))


def test_an_upload_has_consumed_its_data(device):
    array = np.array([1, 2])
    tensor = to_tensor(array, device)
    array[:] = 0
    assert values(tensor) == [1, 2]


def test_numpy_is_a_view_only_on_the_host(device):
    tensor = to_tensor([1], device)
    tensor.numpy()[0] = 5
    assert tensor.item() == (5 if device.is_host else 1)


def test_the_host_cannot_read_a_device(simulated):
    tensor = to_tensor([1], simulated)
    with pytest.raises(TypeError, match=r"\.numpy\(\)"):
        np.asarray(tensor)
    with pytest.raises(BufferError):
        np.from_dlpack(tensor)
    assert values(np.asarray(tensor.to("cpu"))) == [1]


def test_a_dtype_may_be_asked_for(device):
    assert values(to_tensor([2**63 + 1, 1], device, dtype="uint64")) == [2**63 + 1, 1]
    assert values(to_tensor(np.array([1.5]), device, dtype=np.int8)) == [1]
    assert float(to_tensor(257, device, dtype="bfloat16")) == 256
    with pytest.raises(ValueError, match="300"):
        to_tensor([300], device, dtype="uint8")


def test_rows_and_reshapes_are_views(device):
    tensor = to_tensor(np.arange(6).reshape(3, 2), device)
    device.current_stream().copy(tensor[-1:].reshape([2]), tensor.reshape([6])[1:3])
    assert values(tensor) == [[0, 1], [2, 3], [1, 2]]
    assert (len(tensor), len(tensor[1:])) == (3, 2)
    assert tensor[5:].shape == tensor[2:1].shape == (0, 2)
    with pytest.raises(ValueError, match="cannot reshape"):
        tensor.reshape([7])


def test_a_lod_travels_with_its_tensor(device):
    tensor = to_tensor(np.zeros(4), device, lod=[[0, 1, 3], np.array([0, 2, 2, 4])])
    copies = tensor.to("xpu:1"), to_tensor(tensor, "npu"), pickle.loads(pickle.dumps(tensor))
    assert {each.lod for each in copies} == {((0, 1, 3), (0, 2, 2, 4))}
    assert copies[2].device is device


@pytest.mark.parametrize(
    ("lod", "message"),
    [
        ([0, 4], "list of levels"),
        ([[0, 1.5, 4]], "integer offsets"),
        ([[2, 2]], "offsets, not lengths"),
        ([[]], "no offsets"),
        ([[0, 3, 2, 4]], "3 then 2"),
        ([[0, 5]], "must end at 4, the number of rows"),
        ([[0, 3], [0, 1, 4]], "level 0 must end at 2, the number of sequences in level 1"),
    ],
)
def test_an_invalid_lod_is_refused(lod, message):
    with pytest.raises(ValueError, match=message):
        to_tensor(np.zeros(4), lod=lod)


def test_a_tensor_array_is_a_list_with_unset_slots():
    tensor = to_tensor([1], "npu")
    array = TensorArray([tensor, None])
    array.append([2])
    array[1], array[0] = array[0], None
    assert (values(array), array[1], type(array[1:])) == ([None, [1], [2]], tensor, TensorArray)
    with pytest.raises(IndexError, match="no slot 3"):
        array[3]
    with pytest.raises(TypeError):
        array.append("text")


def test_devices_go_by_name():
    assert list(map(str, opsdk.devices()))[:5] == NAMES
    assert opsdk.device("npu") is opsdk.device("npu:0") is not opsdk.device("npu:1")
    for name in "npu:2", "cuda", "npu:-1", "NPU", "":
        with pytest.raises(ValueError, match="the devices are cpu, npu:0"):
            opsdk.device(name)
