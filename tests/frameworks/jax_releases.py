"""What the tests need of JAX, and its releases keep in different places."""

import jax
import jax.experimental

enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
