import ctypes as c

import numpy as np
import pytest

import opsdk
from support import assert_same_bits, declare, make_op, values

DELETER = c.CFUNCTYPE(None, c.c_void_p)
AXES = c.POINTER(c.c_int64)


class DLTensor(c.Structure):
    _fields_ = (
        *[("data", c.c_void_p), ("device", c.c_int32 * 2), ("ndim", c.c_int32)],
        *[("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16)],
        *[("shape", AXES), ("strides", AXES), ("byte_offset", c.c_uint64)],
    )


class Legacy(c.Structure):
    _fields_ = ("tensor", DLTensor), ("context", c.c_void_p), ("deleter", DELETER)


class Versioned(c.Structure):
    _fields_ = (
        *[("version", c.c_uint32 * 2), ("context", c.c_void_p), ("deleter", DELETER)],
        *[("flags", c.c_uint64), ("tensor", DLTensor)],
    )


new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
is_named = c.PYFUNCTYPE(c.c_int, c.py_object, c.c_char_p)(("PyCapsule_IsValid", c.pythonapi))
pointer_of = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)
IS_COPIED = 2


class Producer:
    """A producer written from the standard, which counts the calls of each export's deleter."""

    def __init__(self, memory, shape, strides=None, offset=0, *, flags=0, code=2, device=1):
        self.memory, self.flags, self.device, self.exports = memory, flags, device, []
        axes = [each and (c.c_int64 * len(each))(*each) for each in (shape, strides)]
        layout = len(shape), code, memory.itemsize * 8, 1, *axes, offset
        self.tensor = DLTensor(memory.ctypes.data, (device, 0), *layout)

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, max_version=None, **options):
        managed = Versioned((1, 0), flags=self.flags, tensor=self.tensor)
        return self._export(managed, b"dltensor_versioned")

    def _export(self, managed, name):
        calls = []
        managed.deleter = deleter = DELETER(calls.append)
        capsule = new_capsule(c.addressof(managed), name, None)
        self.exports.append((calls, capsule, name, managed, deleter))
        return capsule

    def deletions(self):
        """A capsule that was never consumed counts once, as its destructor would delete it."""

        return {len(calls) + is_named(capsule, name) for calls, capsule, name, *_ in self.exports}


class LegacyProducer(Producer):
    def __dlpack__(self, stream=None):
        return self._export(Legacy(self.tensor), b"dltensor")


c_double = make_op(opsdk.elementwise("out = 2 * x;"))
py_double = make_op(lambda x: 2 * x)
double_ = declare(opsdk.elementwise("out = 2 * x;")).SetInplaceMap({"X": "Out"}).Build()
failing = make_op(opsdk.c_kernel('OPSDK_CHECK(0, "refused");'))


@pytest.mark.parametrize("op", [c_double, py_double])
@pytest.mark.parametrize("kind", [Producer, LegacyProducer])
@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (((2, 3),), [[0, 2, 4], [6, 8, 10]]),
        (((2,), (1,), 16), [4, 6]),
        (((2, 2), (-3, -1), 40), [[10, 8], [4, 2]]),
        (((3,), (0,), 8), [2, 2, 2]),
        (((0, 2),), []),
    ],
    ids=["no strides", "offset", "reversed", "broadcast", "empty"],
)
def test_any_layout_is_read_and_then_released_once(op, kind, layout, expected):
    producer = kind(np.arange(6.0), *layout)
    out = op(producer)
    assert (type(out), values(out)) == (np.ndarray, expected)
    assert producer.deletions() == {1}


def test_an_offset_need_not_be_aligned():
    memory = np.frombuffer(bytes(3) + np.array([1.5, 2.5]).tobytes() + bytes(5))
    assert values(c_double(Producer(memory, (2,), None, 3))) == [3, 5]


def test_bfloat16_is_read_though_numpy_refuses_it():
    array = np.array([1, -2.5], opsdk.dtypes.as_dtype("bfloat16"))
    producer = Producer(array, (2,), code=4)
    assert_same_bits(c_double(producer), array + array)
    assert producer.deletions() == {1}


def test_only_a_writable_producer_is_written_to():
    writable, read_only = (Producer(np.ones(2), (2,), flags=flags) for flags in (0, 1))
    assert double_(writable) is writable
    assert c_double(read_only, out=writable) is writable
    assert double_(writable) is writable
    for write in double_, lambda target: c_double(np.ones(2), out=target):
        with pytest.raises(ValueError, match="read-only"):
            write(read_only)
    assert values([writable.memory, read_only.memory]) == [[4, 4], [1, 1]]
    assert writable.deletions() == read_only.deletions() == {1}


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        (failing, {}, "refused"),
        (make_op(lambda x: int("refused")), {}, "refused"),
        (declare(py_double).SetInferShapeFn(lambda x: int("refused")).Build(), {}, "refused"),
        (c_double, {"code": 3}, "cannot read the Producer through DLPack"),
    ],
    ids=["c kernel", "python kernel", "inference", "dtype"],
)
def test_a_call_that_raises_releases_once(op, options, message):
    producer = Producer(np.ones(2), (2,), **options)
    with pytest.raises(ValueError, match=message):
        op(producer)
    assert producer.deletions() == {1}


def test_a_shared_tensor_holds_the_memory_until_it_goes():
    producer = Producer(np.ones(2), (2,))
    tensor = opsdk.from_dlpack(producer)
    producer.memory[0] = 5
    assert (values(tensor), producer.deletions()) == ([5, 1], {0})
    del tensor
    assert producer.deletions() == {1}


class Copier:
    """A producer that has only copies to give, and may not heed being told to make none."""

    def __init__(self, heeds):
        self.memory, self.heeds = np.ones(2), heeds

    def __dlpack__(self, *, copy=None, **options):
        if copy is False and self.heeds:
            raise BufferError("it cannot share")
        self.copy = Producer(self.memory.copy(), (2,), flags=IS_COPIED)
        return self.copy.__dlpack__(**options)


@pytest.mark.parametrize("heeds", [True, False])
@pytest.mark.parametrize(
    "share",
    [
        double_,
        opsdk.from_dlpack,
        lambda target: c_double(np.ones(2), out=target),
        lambda target: py_double(target, out=target),
        lambda target: opsdk.ops.sum([np.ones(2)], target),
        lambda target: make_op(lambda x: (x, x), outputs=["A", "B"])(
            np.ones(2), out=(None, target)
        ),
    ],
    ids=["in place", "from_dlpack", "out", "out and input", "positional", "one of two"],
)
def test_a_copy_is_refused_where_a_write_would_be_lost(share, heeds):
    with pytest.raises(ValueError, match=r"cannot share the Copier through DLPack: .*to_tensor"):
        share(producer := Copier(heeds))
    assert heeds or producer.copy.deletions() == {1}


@pytest.mark.parametrize("heeds", [True, False])
def test_a_copy_will_do_for_reading(heeds):
    assert values([c_double(Copier(heeds)), opsdk.to_tensor(Copier(heeds))]) == [[2, 2], [1, 1]]


def test_a_producer_that_copies_by_default_is_asked_not_to():
    class Cautious:
        memory = np.zeros(2)

        def __dlpack__(self, *, copy=None, **options):
            self.given = Producer(self.memory if copy is False else self.memory.copy(), (2,))
            return self.given.__dlpack__(**options)

    target = Cautious()
    c_double(np.ones(2), out=target)
    assert values(target.memory) == [2, 2]


def test_a_capsule_from_before_version_1_is_not_written_to():
    with pytest.raises(ValueError, match="read-only"):
        double_(LegacyProducer(np.ones(2), (2,)))


def test_a_later_major_version_is_left_unread():
    class Later(Producer):
        def __dlpack__(self, **options):
            return self._export(Versioned((2, 0), tensor=self.tensor), b"dltensor_versioned")

    with pytest.raises(ValueError, match="version 2"):
        c_double(producer := Later(np.ones(2), (2,)))
    assert producer.deletions() == {1}


@pytest.mark.skipif(np.__version__.startswith("2.0."), reason="it exports no flags")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("copy", [None, True])
def test_an_export_says_whether_it_is_a_copy(device, dtype, copy):
    tensor = opsdk.to_tensor([1, 2], device, dtype=dtype)
    capsule = tensor.__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=copy)
    managed = Versioned.from_address(pointer_of(capsule, b"dltensor_versioned"))
    assert managed.flags == (IS_COPIED if copy or not device.is_host else 0)
    assert managed.tensor.code == {"float32": 2, "bfloat16": 4}[dtype]


def test_a_tensor_on_a_device_is_not_exported_without_a_copy(simulated):
    with pytest.raises(BufferError, match="cannot be shared"):
        opsdk.to_tensor([1], simulated).__dlpack__(dl_device=(1, 0), copy=False)


def test_a_device_with_no_backend_is_refused_before_any_export():
    producer = Producer(np.ones(2), (2,), device=2)
    with pytest.raises(ValueError, match=r"DLPack type 2\), for which opsdk has no backend"):
        c_double(producer)
    assert not producer.exports
