"""The command that prints a kernel's C: `show`."""

from argparse import Namespace

from opsdk.call.op import Op
from opsdk.cli.checks import chosen_ops
from opsdk.cli.output import stdout_reserved
from opsdk.debug.source import source_of
from opsdk.declare.kernel import supported_dtypes
from opsdk.dtypes import DType, as_dtype
from opsdk.errors import NotFoundError, named_errors
from opsdk.plugin.discovery import catalog
from opsdk.prebuild import likely_plans
from opsdk.runtime import lookup


def show_source(options: Namespace) -> int:
    """Print the C that opsdk generates for an op, or for its grad op."""
    with stdout_reserved():
        published = catalog().ops.get(options.target)
        ops = [published] if published else chosen_ops([options.target], options.op)
    for first in ops:
        dtype = as_dtype(options.dtype) if options.dtype else _usual_dtype(first)
        chain = list(likely_plans(first, dtype, options.grad))
        if len(chain) <= options.grad:
            raise NotFoundError(f"{chain[-1][0].name} has no grad op")
        op, plans = chain[options.grad]
        with named_errors(op.name):
            if not plans:
                raise NotFoundError(f"no call of it is known for {dtype}")
            print(f"/* {op.name}, for {plans[0].dtype} */\n{source_of(op, plans[0])}")
    return 0


def _usual_dtype(op: Op) -> DType:
    single, supported = as_dtype("float32"), supported_dtypes(op.kernels, lookup.host())
    return single if single in supported else next(iter(supported), single)
