"""The builder: Paddle's PD_BUILD_OP."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NoReturn, Self, TypeVar

from opsdk.call.op import Op
from opsdk.declare.attrs import parse_attr
from opsdk.declare.declaration import Declaration
from opsdk.declare.derivation import with_derived_grad
from opsdk.declare.function import Function
from opsdk.declare.gradient import connect
from opsdk.declare.inference import Inference, infer_fn
from opsdk.declare.kernel import Kernel, Layout, Registration, tie
from opsdk.declare.python_kernel import register
from opsdk.declare.rows import RowSignature
from opsdk.declare.schema import Schema, check_names, check_slots, is_identifier, require_slot
from opsdk.declare.slots import Slot, as_slot
from opsdk.dtypes import as_dtype
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.runtime.call_site import call_site

T = TypeVar("T")

SlotMap = Mapping[str | Slot, str | Slot]


class OpBuilder:
    """Collects an op's declaration. `opsdk.build_op` makes one, and `Build` ends it."""

    def __init__(self, name: str, *, doc: str | None = None) -> None:
        self._name = name
        self._doc = doc
        self._inputs: Iterable[str | Slot] = ()
        self._outputs: Iterable[str | Slot] = ()
        self._attrs: Iterable[str] = ()
        self._kernels: list[tuple[object, str | None, Layout, str]] = []
        self._dispatch_input: str | Slot | None = None
        self._input_dtypes: Mapping[str | Slot, object] = {}
        self._promotes = False
        self._non_differentiable: Iterable[str | Slot] = ()
        self._shape_fn: Function | None = None
        self._dtype_fn: Function | None = None
        self._share_lod: SlotMap = {}
        self._inplace: SlotMap = {}
        self._grad_op: Op | None = None
        self._derives_grad = False
        self._derived_inputs: Iterable[str | Slot] | None = None
        self._reference: Function | None = None
        self._examples: Function | None = None
        self._varies_examples = True

    def Inputs(self, slots: Iterable[str | Slot]) -> Self:
        """Name the inputs: `["X", Vec("Ys"), Optional("Bias"), Grad("Out"), LoD("X")]`."""
        self._inputs = slots
        return self

    def Outputs(self, slots: Iterable[str | Slot]) -> Self:
        """Name the outputs."""
        self._outputs = slots
        return self

    def Attrs(self, attrs: Iterable[str]) -> Self:
        """Declare the other parameters: `["axes: list[int]", "alpha: float = 0.01"]`."""
        self._attrs = attrs
        return self

    def SetKernelFn(
        self,
        kernel: Kernel | Function,
        device: str | None = None,
        *,
        layout: Layout = "contiguous",
    ) -> Self:
        """Add a kernel. Repeat it for other devices or dtypes.

        By default a Python kernel serves the host, and a C kernel every device that runs C. With
        `layout="strided"`, inputs are passed as they are. `"elementwise"` also lets an output be
        strided, or be an input, for a kernel that reads each position before it writes it.
        """
        self._kernels.append((kernel, device, layout, str(call_site())))
        return self

    def SetDispatchInput(self, slot: str | Slot) -> Self:
        """Choose the input that gives the dispatch dtype, in place of the first tensor present."""
        self._dispatch_input = slot
        return self

    def SetInputDtypes(self, dtypes: Mapping[str | Slot, object]) -> Self:
        """With `{"Seed": "int64"}`, a number takes that dtype, and an array of another is refused.

        Such an input is not promoted, and gives the dispatch dtype only if no other can.
        """
        self._input_dtypes = dtypes
        return self

    def PromoteInputs(self) -> Self:
        """Convert the inputs to their common dtype before the kernel runs, as a ufunc does."""
        self._promotes = True
        return self

    def SetInferShapeFn(self, fn: Function) -> Self:
        """`fn(*input_shapes, **attrs)` returns a shape, or a list with one for each output.

        It gets only the attrs that it names. -1 marks a size that depends on the data.
        """
        self._shape_fn = fn
        return self

    def SetInferDtypeFn(self, fn: Function) -> Self:
        """`fn(*input_dtypes, **attrs)` returns a dtype, or a list with one for each output."""
        self._dtype_fn = fn
        return self

    def SetNonDifferentiable(self, outputs: Iterable[str | Slot]) -> Self:
        """Name the outputs that are meant to be constants to autograd, such as a saved mean."""
        self._non_differentiable = outputs
        return self

    def SetShareLoD(self, pairs: SlotMap) -> Self:
        """With `{"X": "Out"}`, Out takes X's LoD where the first dimension is unchanged."""
        self._share_lod = pairs
        return self

    def SetInplaceMap(self, pairs: SlotMap) -> Self:
        """With `{"X": "Out"}`, both slots name one buffer, which the call updates and returns."""
        self._inplace = pairs
        return self

    def SetGradOp(self, op: Op) -> Self:
        """Give an op whose slots are named after this one's inputs, outputs and their `Grad`s."""
        self._grad_op = op
        return self

    def DeriveGrad(self, inputs: Iterable[str | Slot] | None = None) -> Self:
        """Work the grad op out from an `elementwise` or a `rowwise` kernel, to any order.

        It gives the gradients of the named inputs, or else of all the floating ones.
        """
        self._derives_grad, self._derived_inputs = True, inputs
        return self

    def SetReferenceFn(self, fn: Function) -> Self:
        """Give the checker a plain NumPy function with the op's signature."""
        self._reference = fn
        return self

    def SetExamplesFn(self, fn: Function, *, vary: bool = True) -> Self:
        """Give the checker `fn(rng, dtype)`, which yields `(args, kwargs)`.

        The checker keeps their shapes, and also tries other values and attrs. Say `vary=False` if
        the inputs have a precondition that the op does not check.
        """
        self._examples, self._varies_examples = fn, bool(vary)
        return self

    def Build(self) -> Op:
        """Validate the whole declaration and return the op. Nothing is registered."""
        with named_errors(f"cannot build the op {self._name!r}"):
            return Op(self._declaration(), self._grad_op)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise InvalidTypeError(f"{self._name} is not an op yet; end its declaration with .Build()")

    def _declaration(self) -> Declaration:
        schema = self._schema()
        kernels = tuple(register(*arguments) for arguments in self._kernels)
        for each in kernels:
            each.kernel.check(schema)
        _check_ties(kernels)
        inference = Inference(
            schema,
            None if self._shape_fn is None else infer_fn(self._shape_fn, schema, "SetInferShapeFn"),
            None if self._dtype_fn is None else infer_fn(self._dtype_fn, schema, "SetInferDtypeFn"),
            broadcasts=any(each.kernel.is_elementwise for each in kernels),
            rows=_row_signature(kernels),
        )
        inference.check()
        for fn, method in (self._reference, "SetReferenceFn"), (self._examples, "SetExamplesFn"):
            if fn is not None and not callable(fn):
                raise InvalidTypeError(f"{method} needs a function, received {fn!r}")
        if not isinstance(self._grad_op, Op | None):
            raise InvalidTypeError(
                f"SetGradOp needs an op that Build() returned, received {self._grad_op!r}"
            )
        if not isinstance(self._doc, str | None):
            raise InvalidTypeError(f"doc must be a str, received {self._doc!r:.60}")
        gradient = None if self._grad_op is None else connect(schema, self._grad_op.schema)
        declared = Declaration(
            *(schema, inference, kernels, gradient, self._reference, self._examples),
            doc=self._doc,
            varies_examples=self._varies_examples,
        )
        return self._with_derived_grad(declared) if self._derives_grad else declared

    def _with_derived_grad(self, declaration: Declaration) -> Declaration:
        if self._grad_op is not None:
            raise InvalidArgumentError("it has both SetGradOp and DeriveGrad; keep one")
        if self._derived_inputs is None:
            return with_derived_grad(declaration, None)
        inputs, named = declaration.schema.inputs, _listed(self._derived_inputs, "DeriveGrad")
        wanted = {require_slot(inputs, slot, "DeriveGrad", "input") for slot in named}
        return with_derived_grad(declaration, sorted(wanted))

    def _schema(self) -> Schema:
        if not is_identifier(self._name):
            raise InvalidArgumentError(
                "its name is not valid; use ASCII letters, digits and underscores, "
                "and no Python keyword"
            )
        inputs = tuple(map(as_slot, _listed(self._inputs, "Inputs")))
        outputs = tuple(map(as_slot, _listed(self._outputs, "Outputs")))
        outputs = tuple(_renamed_if_taken(slot, inputs) for slot in outputs)
        attrs = tuple(map(parse_attr, _listed(self._attrs, "Attrs")))
        check_names(inputs, outputs, attrs)
        check_slots(inputs, outputs)

        inplace = _sources(self._inplace, inputs, outputs, "SetInplaceMap")
        for slot, source in zip(outputs, inplace, strict=True):
            if source is not None and (inputs[source].vec != slot.vec or inputs[source].lod):
                raise InvalidArgumentError(
                    f"{inputs[source]} and {slot} cannot be one buffer; "
                    "map a tensor to a tensor, or a Vec to a Vec"
                )
        lod_sources = _sources(self._share_lod, inputs, outputs, "SetShareLoD")
        dispatch = None
        if self._dispatch_input is not None:
            dispatch = require_slot(inputs, self._dispatch_input, "SetDispatchInput", "input")
        constants = {
            require_slot(outputs, slot, "SetNonDifferentiable", "output")
            for slot in _listed(self._non_differentiable, "SetNonDifferentiable")
        }
        return Schema(
            *(self._name, inputs, outputs, attrs, inplace, lod_sources, dispatch),
            input_dtypes=_input_dtypes(self._input_dtypes, inputs),
            promotes=self._promotes,
            non_differentiable=tuple(sorted(constants)),
        )


def _listed(items: Iterable[T], method: str) -> Iterable[T]:
    if isinstance(items, str | set | Mapping) or not isinstance(items, Iterable):
        raise InvalidTypeError(f"{method} needs a list, received {items!r}; write {method}([...])")
    return items


def _renamed_if_taken(output: Slot, inputs: tuple[Slot, ...]) -> Slot:
    """The second order of an op such as tanh both takes Grad("Out") and gives one."""
    is_taken = output.grad_order and any(slot.name == output.name for slot in inputs)
    return replace(output, is_new=True) if is_taken else output


def _sources(
    pairs: SlotMap, inputs: tuple[Slot, ...], outputs: tuple[Slot, ...], method: str
) -> tuple[int | None, ...]:
    """For each output, the index of the input that `pairs` maps to it."""
    if not isinstance(pairs, Mapping):
        raise InvalidTypeError(f'{method} needs a dict such as {{"X": "Out"}}, received {pairs!r}')
    sources: list[int | None] = [None] * len(outputs)
    for source, target in pairs.items():
        index = require_slot(inputs, source, method, "input")
        position = require_slot(outputs, target, method, "output")
        if sources[position] is not None or index in sources:
            raise InvalidArgumentError(
                f"{method} maps {inputs[index]} or {outputs[position]} twice; keep one pair"
            )
        sources[position] = index
    return tuple(sources)


def _input_dtypes(
    dtypes: Mapping[str | Slot, object], inputs: tuple[Slot, ...]
) -> tuple[tuple[int, str], ...]:
    if not isinstance(dtypes, Mapping):
        raise InvalidTypeError(
            f'SetInputDtypes needs a dict such as {{"Seed": "int64"}}, received {dtypes!r}'
        )
    names: dict[int, str] = {}
    for slot, dtype in dtypes.items():
        index = require_slot(inputs, slot, "SetInputDtypes", "input")
        if inputs[index].lod or index in names:
            raise InvalidArgumentError(f"{inputs[index]} has a dtype already; leave it out")
        with named_errors("SetInputDtypes"):
            names[index] = as_dtype(dtype).name
    return tuple(sorted(names.items()))


def _row_signature(kernels: tuple[Registration, ...]) -> RowSignature | None:
    found = list(dict.fromkeys(filter(None, (each.kernel.rows for each in kernels))))
    if len(found) > 1:
        raise InvalidArgumentError(
            f'its kernels have two signatures, "{found[0]}" and "{found[1]}"'
        )
    return found[0] if found else None


def _check_ties(kernels: tuple[Registration, ...]) -> None:
    for first, second in combinations(kernels, 2):
        rivals = first.device == second.device and first.precedence == second.precedence
        if first.kernel.formats and not set(first.kernel.formats) & set(second.kernel.formats):
            continue
        if rivals and (shared := first.dtypes & second.dtypes):
            where = f"{shared.names[0]} on {first.device or 'their default devices'}"
            raise InvalidArgumentError(tie(first, second, where))


def build_op(name: str, *, doc: str | None = None) -> OpBuilder:
    """Begin the declaration of an op. `help(op)` shows `doc` under the op's parameters.

    ```python
    double = opsdk.build_op("double").Inputs(["X"]).Outputs(["Out"])
    double = double.SetKernelFn(lambda x: x + x).Build()
    ```
    """
    return OpBuilder(name, doc=doc)
