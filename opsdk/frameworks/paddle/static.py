"""Adding a call to the static program that Paddle is building."""

from typing import NoReturn

import paddle
from paddle import _C_ops
from paddle.base import core
from paddle.jit.dy2static.parameter_recorder import _global_inplace_map
from paddle.pir import Value

from opsdk.call.adapter import Adapter
from opsdk.call.op import Op
from opsdk.call.plugins import leaves
from opsdk.call.targets import check_fit, given_targets
from opsdk.declare.attrs import Attr, AttrValue
from opsdk.dtypes import ALL, DType, HostArray, as_dtype, traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.frameworks.functional import FunctionalAdapter
from opsdk.frameworks.paddle.operators import Operators
from opsdk.frameworks.paddle.wiring import StaticCall, is_inexact, stem
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Spec

_DTYPES = {name: getattr(core.DataType, name.upper()) for name in ALL.names}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


class StaticAdapter(FunctionalAdapter):
    """Its tensors are `Value`s. A dynamic tensor becomes one of the program's parameters."""

    name = "paddle"

    def __init__(self, dynamic: Adapter) -> None:
        self.operators = Operators(dynamic)

    def accepts(self, value: object) -> bool:
        return isinstance(value, Value | paddle.Tensor)

    def to_numpy(self, tensor: Value) -> NoReturn:
        raise InvalidTypeError("a tensor of a static program has no values until the program runs")

    def from_numpy(self, array: HostArray) -> Value:
        """A program holds constants of few dtypes, and passes integers through a double."""
        kind, name = traits(array.dtype).kind, array.dtype.name
        if kind == "int" and array.size and max(-int(array.min()), int(array.max())) > 2**53:
            raise InvalidArgumentError(
                "a static program would round a constant beyond 2**53; feed it as a tensor"
            )
        wide = array.astype({"int": "int64", "float": "float64"}.get(kind, name))
        return paddle.assign(wide).astype(_DTYPES[name])

    def dtype(self, tensor: Value) -> DType:
        if isinstance(tensor, Value) and (tensor.is_dist() or not tensor.is_dense_tensor_type()):
            raise InvalidArgumentError(f"expected a dense tensor, received a {tensor.type()}")
        if tensor.dtype not in _NAMES:
            raise InvalidTypeError(f"opsdk has no dtype for {tensor.dtype}")
        return as_dtype(_NAMES[tensor.dtype])

    def coerce(self, attr: Attr, value: object) -> AttrValue:
        if any(isinstance(each, Value) for each in leaves(value)):
            raise InvalidTypeError(
                f"attr '{attr.name}' is fixed when the program is built, and received a tensor or "
                "a size that is not known by then; pass a Python value, or declare an input"
            )
        return attr.coerce(value)

    def call(self, op: Op, inputs: list[object], attrs: list[object], out: object) -> object:
        call, tensors = self.split(op, inputs, attrs)
        with named_errors(op.name):
            targets = given_targets(op.schema, inputs, out)
            self._check_targets(op, targets, tensors)
        outputs = self.apply(call, tensors)
        if out is None:
            return outputs.result()
        with named_errors(op.name):
            check_fit(op.schema, targets.map(self._spec), outputs.map(self._spec))
        for index in (index for index, source in enumerate(op.schema.inplace) if source is None):
            for target, output in zip(targets.slot(index), outputs.slot(index), strict=False):
                _overwrite(_as_value(target), output)
        return outputs.result()

    def apply(self, call: PureCall, tensors: list[Value]) -> Flat[Value]:
        with named_errors(call.op.name):
            specs = list(map(self._spec, tensors))
        values = list(map(_as_value, tensors))
        static = StaticCall(call, specs, [not each.stop_gradient for each in values])
        inputs = dict(zip(static.xs, values, strict=True))
        outputs = self._append(static, inputs)
        for x, y in static.inplace.items():
            if static.is_scalar(x):  # The operator has had a reshaped copy.
                _overwrite(inputs[x], outputs[y])
            else:
                _redirect(inputs[x], outputs[y])
        if any(static.tracked):
            static.backward.warn_of_constants(static.outputs.tensors, is_inexact)
        return Flat(static.outputs.slots, list(outputs.values()))

    def _append(self, static: StaticCall, inputs: dict[str, Value]) -> dict[str, Value]:
        operands = []
        for name in static.operators[0].inputs:
            value = inputs[name] if name in inputs else _constant_copy(inputs[stem(name)])
            operands.append(_reshaped(value, [1]) if static.is_scalar(name) else value)
        operator, text = self.operators.add(static)
        results = _C_ops._run_custom_op(operator, *operands, text, _describe_outputs(static))
        outputs = {}
        for y, result in zip(static.ys, results, strict=True):
            if not (static.wrt and y in static.seeded and static.can_vary(y)):
                result.stop_gradient = True
            outputs[y] = _reshaped(result, []) if static.is_scalar(y) else result
        return outputs

    def _spec(self, tensor: Value) -> Spec:
        return Spec(self.dtype(tensor), tuple(tensor.shape))

    def _check_targets(self, op: Op, targets: Flat[object], tensors: list[Value]) -> None:
        for target, index in zip(targets.tensors, targets.owners(), strict=True):
            if not self.accepts(target):
                raise InvalidArgumentError(
                    "a static program can write only to paddle's tensors, "
                    f"and received a {type(target).__name__}"
                )
            source, value = op.schema.inplace[index], _as_value(target)
            if source is not None and sum(value.is_same(_as_value(it)) for it in tensors) > 1:
                raise InvalidArgumentError(
                    f"the in-place input '{op.schema.inputs[source].name}' overlaps another "
                    "argument; pass a copy"
                )


def _as_value(tensor: Value | paddle.Tensor) -> Value:
    return paddle.pir.core._convert_into_value(tensor)


def _reshaped(value: Value, shape: list[int]) -> Value:
    """Between copies, as `to_static` refuses a write to a view or to a tensor that has one."""
    return paddle.assign(paddle.assign(value).reshape(shape))


def _constant_copy(value: Value) -> Value:
    copy = paddle.assign(value)
    copy.stop_gradient = True
    return copy


def _overwrite(target: Value, value: Value) -> None:
    """Paddle would drop the gradient of what a write replaces, so an intermediate is spared it."""
    maker = target.get_defining_op()
    if target.stop_gradient or not (maker and maker.num_operands()):
        paddle.assign(value.detach(), target)
    _redirect(target, value)


def _redirect(target: Value, value: Value) -> None:
    """Have `to_static` read `value` where later code names `target`, as after `x[i] = y`."""
    _global_inplace_map.add(paddle.static.default_main_program(), target, value)


def _describe_outputs(static: StaticCall) -> str:
    """Return what `outputs_in` of program.h reads."""
    words: list[int] = []
    for y in static.ys:
        if y not in static.inplace.values():
            dtype, shape = static.specs[y]
            words += [int(_DTYPES[dtype.name]), len(shape or (1,)), *(shape or (1,))]
    return " ".join(map(str, words))
