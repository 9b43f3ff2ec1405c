"""What PyTorch stores, in its caches and in exported programs, meets the right op."""

import json
import os

import pytest
import torch

import opsdk
from opsdk import elementwise
from opsdk.errors import OpError
from opsdk.frameworks.identity import declaration_digest
from opsdk.frameworks.torch import register
from support import make_op, require_runtime, run_python, values

pytestmark = pytest.mark.slow

PACK = """
import os
import opsdk
from opsdk import Grad

IS_NEW = os.environ["RELEASE"] == "new"

def declare(name, factor=1, dtype="float32", attrs=()):
    grad = opsdk.build_op(f"{name}_grad").Outputs([Grad("X")])
    if factor == 1:  # It saves nothing, so its backward graph is another.
        grad = grad.Inputs([Grad("Out")]).SetKernelFn(lambda g: g)
    else:
        grad = grad.Inputs(["X", Grad("Out")])
        grad = grad.SetKernelFn(lambda x, g: (factor * g).astype(x.dtype))
    op = opsdk.build_op(name).Inputs(["X"]).Outputs(["Out"]).Attrs(attrs).SetGradOp(grad.Build())
    op = op.SetKernelFn(lambda x, **attrs: (factor * x).astype(dtype))
    return op.SetInferDtypeFn(lambda x: dtype).Build()

def edited(name):
    return declare(name, 3, "float64") if IS_NEW else declare(name)

@opsdk.hookimpl
def opsdk_register(registry):
    registry.add_op(edited("published"))
    registry.add_op(declare("reshaped", attrs=["k: int = 0"] * IS_NEW))
    if not IS_NEW:
        registry.add_op(declare("withdrawn"))
"""

SCRIPT = """
import json, torch, opsdk
from torch._dynamo.utils import counters
from opsdk.frameworks.torch import register
from pack import IS_NEW, declare, edited

class Net(torch.nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op

    def forward(self, x):
        return self.op(x)

def outcome(function):
    x = torch.ones(1, requires_grad=True)
    y = function(x)
    y.sum().backward()
    return [str(y.dtype), y.item(), x.grad.item()]

def compiled(function):
    return outcome(torch.compile(lambda x: function(x) + 1, fullgraph=True))

def loaded(name):
    try:
        return outcome(torch.export.load(f"{name}.pt2").module())
    except opsdk.errors.OpError as error:
        return str(error)

first, second, local = declare("namesake", 2), declare("namesake", 5), edited("local")
for op in [second, first] if IS_NEW else [first, second]:
    register(op)
register(local)
found = {"unchanged": compiled(first), "hits": counters["inductor"]["fxgraph_cache_hit"]}
found["published operator"] = compiled(register(opsdk.ops.published))
found["published"], found["local"] = compiled(opsdk.ops.published), compiled(local)
found["local operator"] = compiled(torch.ops.opsdk.local)
register(declare("twin", 7))
if IS_NEW:
    names = "first second local published reshaped withdrawn unregistered several twin by_name"
    found |= {f"{name}.pt2": loaded(name) for name in names.split()}
else:
    ops = {name: getattr(opsdk.ops, name) for name in ("published", "reshaped", "withdrawn")}
    ops |= dict(first=first, second=second, local=local, by_name=torch.ops.opsdk.namesake)
    flat = declare("unregistered", attrs=["k: int = 0"])
    ops["unregistered"] = lambda x: register(flat).flat([x], '["tensor"]', 1)[0]
    ops["twin"] = declare("twin", 7)
    several = opsdk.build_op("several").Inputs(["X"]).Outputs(["A", "B"]).Build()
    ops["several"] = lambda x: several(x)[1] + several(2.0 * x)[0]
    for name, op in ops.items():
        torch.export.save(torch.export.export(Net(op), (torch.ones(1),)), f"{name}.pt2")
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """What a process finds once the ops have been edited since another compiled and exported."""
    require_runtime(os.environ.get("CXX", "g++"), "-fopenmp")
    folder = tmp_path_factory.mktemp("stored")
    (folder / "pack.py").write_text(PACK)
    (metadata := folder / "pack-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: pack\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[opsdk]\npack = pack\n")
    cache = tmp_path_factory.getbasetemp() / "inductor"
    for release in "old", "new":
        done = run_python(SCRIPT, cwd=folder, RELEASE=release, TORCHINDUCTOR_CACHE_DIR=cache)
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", ["local", "published", "local operator", "published operator"])
def test_the_compilers_cache_serves_no_old_inference_or_gradient(found, name):
    assert found[name] == ["torch.float64", 4, 3]


def test_the_compilers_cache_still_serves_an_op_that_has_not_changed(found):
    assert found["unchanged"] == ["torch.float32", 3, 2]
    assert found["hits"] > 0


@pytest.mark.parametrize(
    ("name", "factor"), [("first", 2), ("second", 5), ("by_name", 2), ("twin", 7)]
)
def test_a_program_finds_its_op_among_others_of_its_name(found, name, factor):
    assert found[f"{name}.pt2"] == ["torch.float32", factor, factor]


def test_a_program_follows_a_published_op_into_its_next_release(found):
    assert found["published.pt2"][1:] == [3, 3]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("local", "same declaration"),
        ("reshaped", "same slots and attrs"),
        ("withdrawn", "install its package"),
        ("unregistered", "not registered"),
        ("several", "not registered"),
    ],
)
def test_a_program_that_matches_no_op_says_which_and_why(found, name, cause):
    assert f"the op {name!r}" in found[f"{name}.pt2"]
    assert cause in found[f"{name}.pt2"]


def test_a_name_from_a_later_release_is_refused():
    with pytest.raises(OpError, match="'tile', but a later opsdk"):
        torch.ops.opsdk.tile__s2_0123456789abcdef()
    assert not hasattr(torch.ops.opsdk, "no_such_op")


def test_plain_names_go_by_order_in_python_and_in_torchscript():
    ops = [make_op(elementwise(f"out = {k} * x;"), name="plain") for k in (2, 3)]
    assert list(map(register, ops)) == [torch.ops.opsdk.plain, torch.ops.opsdk.plain_2]
    graph = torch.parse_ir("graph(%x : Tensor):\n %y : Tensor = opsdk::plain_2(%x)\n return (%y)")
    assert values(torch._C._create_function_from_graph("f", graph)(torch.ones(1))) == [3]


def test_ops_that_are_declared_alike_keep_their_own_state():
    def make(factors):
        return make_op(lambda x: x * factors[0], name="alike")

    states = [1], [1]
    operators = [register(make(each)) for each in states]
    states[1][0] = 5
    assert values([each(torch.ones(1)) for each in operators]) == [[1], [5]]


def test_a_kernel_that_holds_a_module_gets_one_name_whether_traced_or_registered():
    class Net(torch.nn.Module):
        def forward(self, x):
            return op(x)

    layer = torch.nn.Linear(1, 1)
    op = make_op(lambda x: layer(torch.tensor(x)).detach().numpy(), name="layered")
    graph = torch.export.export(Net(), (torch.ones(1),)).graph
    assert f"layered__d1_{declaration_digest(op)}.default" in str(graph)


def test_a_users_own_cache_tag_is_kept():
    with torch.compiler.config.patch(cache_key_tag="mine"):
        for op in opsdk.ops.size, make_op(abs), opsdk.ops.size:
            op(torch.ones(1, device="meta"))
        assert torch.compiler.config.cache_key_tag.count("opsdk") == 1
        assert torch.compiler.config.cache_key_tag.startswith("mine+")
