"""Linear classification on JAX."""
