"""What the tests need of JAX, and its releases keep in different places."""

import jax
import jax.experimental

enable_x64 = getattr(jax, "enable_x64", None) or jax.experimental.enable_x64
