from lincls_jax.cli import main

main(prog_name="lincls")
