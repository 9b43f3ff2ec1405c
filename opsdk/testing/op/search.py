"""Which cases to try. What an op accepts early on decides what is varied later."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from opsdk.debug.tolerance import is_inexact
from opsdk.dtypes import HostArray, traits
from opsdk.testing.op import choices
from opsdk.testing.op.cases import Case, Cases
from opsdk.testing.op.names import Name
from opsdk.testing.op.values import COMPLEX_FLAVOURS, INTEGER_FLAVOURS

_SHAPES = [
    *("scalar", "1", "0", "2x0", "0x3", "2", "8"),
    *("3x5", "18", "5x5", "2x3x5", "67", "1024", "1030"),
]
_MORE_SHAPES = [
    *("3", "16", "5x1", "1x5", "8x9", "4x3x5", "2x3x2x3", "2x2x3x2x2", "2x1x2x3x1x2x2x2"),
    *("33x33", "64x64", "3x1031", "8192 positive"),
]
_THREADED = ["131x521", "70001"]
# A row kernel's sums go in blocks of 32 and in stretches of 2048.
_ROW_SHAPES = ["1", "2x0", "0x3", "2", "8", "3x5", "2x3x5", "33", "3x67", "2x2051"]
_MORE_ROW_SHAPES = ["8x9", "2x64", "2x3x2x2x3", "2048 positive"]
_THREADED_ROWS = ["521x131"]
_UNEQUAL_ROWS = ["3x5,5", "5,3x5", "3x1x5,4x5"]
# Those that broadcast, and then those of a product, a concatenation and a convolution.
_UNEQUAL = [
    *("3x5,5", "5,3x5", "3x5,3x1", "3x1,3x5", "3x1,1x5", "3x5,scalar", "scalar,3x5", "7,1", "1,7"),
    *(
        "2x3x5,3x5",
        "3x5,5x4",
        "3x5,4x5",
        "3x5,3x4",
        "3x5,5x3",
        "3x5,3",
        "2x3x5,2x5x4",
        "9,4",
        "4,9",
    ),
]
_UNEQUAL_THIRD = ["3x5,3x5,5", "3x5,5,3x5", "3x5,5x4,4", "3x5,4x5,4", "3x5,5x4,3x4", "2x5,3x5,4x5"]

_FIRST_FLAVOURS = {"float": ("positive", "wide", "special", "infinite", "nan"), "bool": ()}
_FLAVOURS = {
    "bool": ("zero", "equal"),
    "int": INTEGER_FLAVOURS,
    "complex": COMPLEX_FLAVOURS,
    "float": (
        *("special", "nan", "halves", "thresholds", "negative", "zeros", "zero", "holes", "equal"),
        *("masked", "hundreds", "hundreds positive", "sunken", "offset", "large", "large negative"),
        *("small", "tiny", "tiny positive", "huge", "vanishing"),
    ),
}
_FOR_EXAMPLES = ("signed", "wide", "infinite")
_FOR_ONE_INPUT = ("zeros", "negative", "hundreds", "sunken", "offset", "tiny", "nan")
_WITH_A_SETTING = ("thresholds", "halves", "zeros", "sunken", "hundreds", "nan")

_IGNORED = -100  # The label that PyTorch and Paddle pass over.
_BEST_SIZE = 72
_SMALL = 1 << 11
_MOST_STARTS = 4
_MOST_COMBINATIONS = 24
_MOST_FLAVOURED_SETTINGS = 8
_LARGEST_SIZE = 1 << 20


class Search:
    def __init__(self, cases: Cases, attempt: Callable[[Case], bool]) -> None:
        """`attempt` tries a case, and says whether the op took it."""
        self._cases, self._attempt = cases, attempt
        self._schema, self._rows = cases.op.schema, cases.op.declaration.inference.rows
        self._kind = traits(cases.dtype).kind
        self._verdicts: dict[Name, bool] = {}
        self._accepted: list[Case] = []

    def basics(self) -> None:
        """The author's examples, or else a few shapes and values. Small cases come first."""
        if self._cases.op.declaration.examples:
            for number in self._cases.examples:
                self._try_shape(Name(example=number))
            return
        schema, inference = self._schema, self._cases.op.declaration.inference
        names = list(_ROW_SHAPES if self._rows else _SHAPES) if schema.inputs else ["scalar"]
        names += ["3x5 attrs"] * any(attr.scalar is not str for attr in schema.attrs)
        names += ["3x5 absent"] * any(slot.optional for slot in schema.inputs)
        if (inference.broadcasts or self._rows) and len(schema.inputs) > 1:
            names.append("2x3x5 broadcast")
        if schema.inputs:
            names += [f"67 {each}" for each in _FIRST_FLAVOURS.get(self._kind, ["special"])]
        for name in names:
            self._try_shape(Name.parse(name))

    def widely(self) -> None:
        """More shapes, and then other attrs, values and indices in shapes that the op took."""
        if self._schema.inputs and not self._cases.op.declaration.examples:
            for name in self._more_shapes():
                self._try_shape(Name.parse(name))
        for number in list(self._cases.examples)[-1:]:  # Its sums grow, and do not cancel.
            self._try(Name(example=number, words=("positive",)))
        settings = self._settings()
        for start in self._starts(lambda case: (str(case.attrs), case.inputs.slots)):
            self._values(start)
            self._indices(start)
        for setting in settings[:_MOST_FLAVOURED_SETTINGS]:
            for flavour in self._fitting(_WITH_A_SETTING):
                self._try(setting.plus(flavour))

    def at_scale(self) -> None:
        """Large enough for threads. These come last, since a kernel may take quadratic time."""
        if self._schema.inputs and not self._cases.op.declaration.examples:
            for name in _THREADED_ROWS if self._rows else _THREADED:
                self._try_shape(Name.parse(name))

    def past_its_sizes(self) -> None:
        """At and just past each size that the source names, as those of tiles and buffers are."""
        if not self._schema.inputs or self._cases.op.declaration.examples:
            return
        most = 1 << 13 if self._rows else _LARGEST_SIZE
        sizes = [each for each in self._cases.constants.integers if 3 < each <= most]
        for size in sorted(sizes[:4]):
            for each in size, size + 1, *[2 * size] * (size <= 1 << 14):
                self._try_shape(Name(((each,),))) or self._try_shape(Name(((2, each),)))

    def _try(self, name: Name) -> bool:
        if name not in self._verdicts:
            case = self._cases.named(name)
            attrs = dict(zip(self._schema.attr_names, case.attrs, strict=True))
            is_meant = not name.attrs or choices.bounds_are_ordered(attrs)
            self._verdicts[name] = is_meant and self._attempt(case)
            is_plain = (
                name.example is None and not name.settings and set(name.words) <= {"positive"}
            )
            if self._verdicts[name] and (case.is_authors or (is_plain and case.size <= _SMALL)):
                self._accepted.append(case)
        return self._verdicts[name]

    def _try_shape(self, name: Name) -> bool:
        """An op that turns down negative numbers is still tried at every size."""
        if self._try(name):
            return True
        return name.may_be_made_positive and self._try(name.plus("positive"))

    def _more_shapes(self) -> Iterator[str]:
        count = sum(1 + 2 * slot.vec for slot in self._schema.inputs if not slot.lod)
        yield from _MORE_ROW_SHAPES if self._rows else _MORE_SHAPES
        if count > 1:
            yield from _UNEQUAL_ROWS if self._rows else _UNEQUAL
        if count > 2:
            yield from _UNEQUAL_THIRD[: 2 if self._rows else None]

    def _starts(self, kind: Callable[[Case], object]) -> list[Case]:
        """Of each kind of case that the op took, the one best suited to being varied.

        A large one is dear, so it serves only if there is no other.
        """

        def unfitness(case: Case) -> tuple[bool, bool, float]:
            assert case.name is not None
            distance = abs(math.log((case.size + 0.01) / _BEST_SIZE))
            is_vector = len(case.shape) < 2
            return (
                case.size < 4,
                len(case.name.shapes) > 1,
                distance + is_vector + len(case.name.words),
            )

        best: dict[object, Case] = {}
        for case in sorted(self._accepted, key=unfitness):
            best.setdefault(kind(case), case)
        ranked = list(best.values())[:_MOST_STARTS]
        return ranked[:1] + [case for case in ranked[1:] if case.size <= _SMALL]

    def _settings(self) -> list[Name]:
        """Try each setting alone, and then those that were taken together. Return the cases that
        are worth trying with awkward values too."""
        starts = self._starts(lambda case: min(len(case.shape), 4))
        starts.sort(key=lambda case: (len(case.shape) != 3, case.size < 4))
        if not starts:  # The usual attrs may be what it refused.
            is_generated = not self._cases.op.declaration.examples
            starts = [
                self._cases.named(Name.parse(it)) for it in ["4x3x5", "8x9", "18"] * is_generated
            ]

        def first_taken(parts: Sequence[str]) -> Name | None:
            names = (start.name.plus(*parts) for start in starts if start.name)
            return next(filter(self._try, names), None)

        taken = [
            {setting: name for setting in settings if (name := first_taken([setting]))}
            for settings in (self._choices(starts[0]) if starts else ())
        ]
        for parts in choices.combinations(list(map(list, taken)), _MOST_COMBINATIONS):
            first_taken(parts)
        # Each string may select another formula, while one other number is as good as the next.
        worthy = ([*it.values()][: None if '="' in "".join(it) else 1] for it in taken)
        return [name for row in itertools.zip_longest(*worthy) for name in row if name]

    def _choices(self, start: Case) -> Iterator[list[str]]:
        for attr, usual in zip(self._schema.attrs, start.attrs, strict=True):
            if attr.name not in self._cases.fixed:
                yield choices.attr_choices(attr, usual, self._cases.constants)
        has_examples = self._cases.op.declaration.examples is not None
        yield from choices.slot_choices(self._schema, has_examples=has_examples)

    def _fitting(self, flavours: Iterable[str]) -> list[str]:
        return [each for each in flavours if each in _FLAVOURS[self._kind] and self._schema.inputs]

    def _slots(self, case: Case, test: Callable[[int, HostArray], bool]) -> list[str]:
        pairs = zip(case.inputs.owners(), case.inputs.tensors, strict=True)
        return list(dict.fromkeys(self._schema.inputs[at].name for at, x in pairs if test(at, x)))

    def _values(self, start: Case) -> None:
        name, data = start.name, self._slots(start, self._cases.is_data)
        assert name is not None
        extra = _FOR_EXAMPLES if name.example and self._kind == "float" else ()
        for flavour in (*extra, *_FLAVOURS[self._kind]) if data else ():
            is_taken = self._try(name.plus(flavour))
            if len(data) > 1 and (flavour in _FOR_ONE_INPUT or not is_taken):
                for slot in data[:3]:
                    self._try(name.plus(flavour, f"only:{slot}"))
            elif not (is_taken or flavour.endswith(("positive", "negative"))):
                self._try(name.plus(flavour, "positive"))
        for slot in self._slots(start, lambda _, x: x.dtype.kind == "b" and self._kind != "bool"):
            for flavour in _FLAVOURS["bool"]:
                self._try(name.plus(flavour, f"only:{slot}"))

    def _indices(self, start: Case) -> None:
        """An input of integers may index any axis, so it gets the numbers at each one's ends."""

        def may_index(at: int, x: HostArray) -> bool:
            if is_inexact(x) or x.dtype.kind == "b" or self._schema.inputs[at].lod:
                return False
            is_valid = bool(x.size and x.min() >= 0 and x.max() < start.size)
            is_second = at not in self._schema.dispatch_order[:1]
            return not self._cases.is_data(at, x) or (start.is_authors and is_second and is_valid)

        assert start.name is not None
        sizes = [size for x in start.inputs.tensors for size in x.shape]
        sizes += [each for each in start.attrs if type(each) is int and 0 < each < _LARGEST_SIZE]
        sizes = list(dict.fromkeys(sizes))[:4]
        named = [-each for each in self._cases.constants.integers if each < 1 << 16][:3]
        ends = (end for size in sizes for end in (size - 1, size, -size, -size - 1))
        values = list(dict.fromkeys([-1, 0, _IGNORED, *ends, max(sizes, default=0) + 100, *named]))
        for slot in self._slots(start, may_index):
            self._try(start.name.plus("equal", f"only:{slot}"))
            for value in values:
                self._try(start.name.plus(f"{slot}:{value}"))
