"""The digests that tell one op from another across processes."""

import os
import sys
import types

import numpy as np
import pytest

import opsdk
from opsdk import Grad, c_kernel, elementwise
from opsdk.frameworks.identity import declaration_digest, schema_digest
from support import ROOT, declare, make_op, run_python

pytestmark = pytest.mark.once

# Each defines `f`, with a hole that is filled in two ways.
FUNCTIONS = {
    "constant": "f = lambda x: x * {}",
    "default": "f = lambda x, k={}: x * k",
    "keyword default": "f = lambda x, *, k={}: x * k",
    "global": "K = {}\nf = lambda x: x * K",
    "closure": "f = (lambda k: lambda x: x * k)({})",
    "helper": "def g(x): return x * {}\nf = lambda x: g(x)",
    "recursion": "def f(x, n=1): return f(x, n - 1) if n else x * {}",
    "inner function": "K = {}\nf = lambda x: [K * each for each in x]",
    "dict": "C = dict(k=[{}])\nf = lambda x: x * C['k'][0]",
    "set": "f = lambda x: x * (x.dtype.name in {{'a', 'b', 'float{}'}})",
    "array": "import numpy as np\nW = np.eye(2000)\nW[999, 999] = {}\nf = lambda x: x @ W",
    "tensor": "import opsdk\nW = opsdk.to_tensor([{}], 'npu')\nf = lambda x: x * W.numpy()",
    "dtype": "import numpy as np\nT = np.dtype('i{}')\nf = lambda x: x.astype(T)",
    "ufunc": "import numpy as np\ng = [0, np.sin, np.cos][{}]\nf = lambda x: g(x)",
    "partial": "import functools\nf = functools.partial(lambda k, x: x * k, {})",
    "wrapper": "import functools, json\nf = functools.wraps(json.dumps)(lambda x: x * {})",
    "web": "N = [[{}] for _ in range(30)]\nfor n in N: n += N\nf = lambda x: x * N[0][0]",
    "long chain": "C = []\nfor _ in range(5000): C = [{}, C]\nf = lambda x: x * C[0]",
    "cached": "import functools\ng = functools.cache(lambda: {})\nf = lambda x: x * g()",
    "method": "class F:\n def g(self, x): return self.h(x)\n def h(self, x): return {}\nf = F().g",
    "static": "class F:\n @staticmethod\n def g(): return {}\nf = lambda x: x * F.g()",
    "property": "class F:\n k = property(lambda self: {})\nc = F()\nf = lambda x: x * c.k",
    "instance": "class F:\n def __call__(self, x): return x * self.k\nf = F()\nf.k = {}",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass C:\n k: int = 0\n"
    "c = C({})\nf = lambda x: x * c.k",
    "enum": "import enum\nclass E(enum.Enum):\n A = 1\n B = 2\ne = E({})\nf = lambda x: e.value",
    "module": "import types\nm = types.ModuleType('settings')\nm.K = {}\nf = lambda x: x * m.K",
    "beside a lock": "import threading\nC = threading.Lock(), {}\nf = lambda x: x * C[1]",
    "another op": "import opsdk\ng = opsdk.build_op('g').Inputs(['X']).Outputs(['Y'])\n"
    "g = g.SetKernelFn(opsdk.elementwise('y = {};')).Build()\nf = lambda x: g(x)",
}


def digest_of(source, filename="<first>"):
    names = {"__name__": __name__}
    exec(compile(source, filename, "exec"), names)
    return declaration_digest(make_op(names["f"]))


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    """A dataclass looks its module up."""
    monkeypatch.setitem(sys.modules, __name__, sys.modules.get(__name__, types.ModuleType("m")))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_counts_with_what_it_uses_and_not_with_its_place(name):
    one, two = map(FUNCTIONS[name].format, (1, 2))
    assert digest_of(one) == digest_of(f"# Moved.\n\n{one}", "<second>") != digest_of(two)


def test_digests_are_the_same_in_every_process():
    script = f"""
        import os, sys
        sys.path.insert(0, {str(ROOT / "tests")!r})
        from frameworks import test_identity as here, zoo
        import opsdk

        ops = [it for it in vars(zoo).values() if isinstance(it, opsdk.Op)]
        ops += [getattr(opsdk.ops, name) for name in dir(opsdk.ops)]
        if os.environ["PYTHONHASHSEED"] == "2":
            zoo.py_cube([1.0]), opsdk.ops.tile([1], [2]), ops.reverse()
        print(sorted(map(here.declaration_digest, ops)))
        print([here.digest_of(each.format(1)) for each in here.FUNCTIONS.values()])
    """
    first, second = (run_python(script, PYTHONHASHSEED=seed).stdout for seed in (1, 2))
    assert first == second


def gradient(kernel, second=None):
    builder = declare(kernel, [Grad("Out")], [Grad("X")], name="op_grad")
    if second:
        builder.SetGradOp(make_op(second, [Grad(Grad("X"))], [Grad(Grad("Out"))], name="op_grad2"))
    return builder.Build()


def test_each_part_of_a_declaration_counts():
    same = elementwise("out = x;")
    builders = [
        declare(same),
        declare(same, name="other"),
        declare(same, attrs=["k: int"]),
        declare(same, attrs=["k: float"]),
        declare(same, ["X", opsdk.Optional("Y")]),
        declare(same).SetInplaceMap({"X": "Out"}),
        declare(same).SetInferDtypeFn(lambda x: "float32"),
        declare(same).SetInferDtypeFn(lambda x: "float64"),
        declare(same).SetInferShapeFn(lambda x: x),
        declare(same).SetGradOp(gradient(abs)),
        declare(same).SetGradOp(gradient(np.negative)),
        declare(same).SetGradOp(gradient(abs, abs)),
        declare(same).SetGradOp(gradient(abs, np.negative)),
        declare(opsdk.dispatch_floating_types(same)),
        declare(opsdk.dispatch_integral_types(same)),
        declare(elementwise("out = -x;")),
        declare(elementwise("out = x;", preamble="#define x 1")),
        declare(elementwise("f(out, x);")),
        declare(c_kernel("f(out, x);")),
        declare().SetKernelFn(same, "npu"),
        declare().SetKernelFn(abs),
        declare().SetKernelFn(abs, layout="strided"),
    ]
    assert len({declaration_digest(each.Build()) for each in builders}) == len(builders)


def test_what_only_checks_or_describes_an_op_does_not_count():
    def described(x):
        """It has a docstring."""
        return x

    plain = make_op(lambda x: x)
    checked = declare(described).SetReferenceFn(abs).SetExamplesFn(list).Build()
    assert declaration_digest(plain) == declaration_digest(checked)


def test_c_sources_count_with_their_headers_and_not_with_their_folder(tmp_path):
    def digest(folder, value):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "k.h").write_text(f"#define VALUE {value}\n")
        (tmp_path / folder / "k.c").write_text('#include "k.h"\n')
        return declaration_digest(make_op(opsdk.c_source(tmp_path / folder / "k.c", "k")))

    assert digest("a", 1) == digest("b", 1) != digest("c", 2)


def test_an_installed_pack_counts_with_its_helpers_but_not_with_its_libraries(monkeypatch):
    def installed(name, source, **names):
        module = types.ModuleType(name)
        vars(module).update(names, __file__=os.path.join(os.sep, "site-packages", f"{name}.py"))
        monkeypatch.setitem(sys.modules, name, module)
        exec(source, vars(module))
        return module.f

    def digest(own, library):
        g = installed("pack.helpers", f"def f(x): return {own}")
        h = installed("library", f"def f(x): return {library}")
        return declaration_digest(make_op(installed("pack", "def f(x): return g(h(x))", g=g, h=h)))

    assert digest(1, 1) == digest(1, 2) != digest(2, 1)


def test_a_schema_counts_without_its_defaults():
    attrs = "k: int", "k: int = 1", "k: float"
    bare, default, other = (schema_digest(make_op(attrs=[it]).schema) for it in attrs)
    assert bare == default != other


def test_version_1_of_the_digests_does_not_change():
    """Exported programs hold them. A new field must leave them alone while it has its default."""
    grad = gradient(elementwise("x_grad = out_grad;"))
    op = declare(elementwise("out = x + k;"), attrs=["k: int = 1"]).SetGradOp(grad).Build()
    assert declaration_digest(op) == "5b71e6195ee94e3c"
    assert schema_digest(opsdk.ops.tile.schema) == "89c2b24b7799d7de"
