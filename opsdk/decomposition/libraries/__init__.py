"""The array libraries: what the standard gives, and a small table for each that has more."""

from collections.abc import Sequence

import array_api_compat

from opsdk.decomposition.libraries.portable import Array, Library
from opsdk.errors import InvalidTypeError


def is_array(value: object) -> bool:
    return bool(array_api_compat.is_array_api_obj(value))


def library_of(arrays: Sequence[Array]) -> Library:
    """Return the library of a call's arrays. NumPy's may come with those of any other."""
    own = [each for each in arrays if not array_api_compat.is_numpy_array(each)]
    if not own:
        from opsdk.decomposition.libraries.numpy import NumPy

        return NumPy()
    try:
        xp = array_api_compat.array_namespace(*own)
    except TypeError:
        names = " and ".join(sorted({type(each).__module__.partition(".")[0] for each in own}))
        raise InvalidTypeError(
            f"received arrays of {names}; a call takes those of one library, and NumPy's"
        ) from None
    if array_api_compat.is_torch_namespace(xp):
        from opsdk.decomposition.libraries.torch import Torch

        return Torch(xp, own)
    if array_api_compat.is_jax_namespace(xp):
        from opsdk.decomposition.libraries.jax import Jax

        return Jax(xp, own)
    return Library(xp, array_api_compat.device(own[0]))
