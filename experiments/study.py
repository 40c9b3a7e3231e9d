"""What the five studies share. Each sweeps one config; KEY=VALUE arguments override it."""

import sys
from pathlib import Path

import lincls_jax as lc


def sweep(name):
    config = Path(__file__).parents[1] / "configs" / "notes" / f"{name}.yaml"
    return lc.sweep(config, overrides=sys.argv[1:])


def save(ax, name):
    Path("results").mkdir(exist_ok=True)
    ax.figure.savefig(f"results/{name}.png", dpi=120)
    print(f"The figure is results/{name}.png")
