"""All that depends on the machine or on JAX's version: compiling, threads, devices and hosts."""
