"""What the reproductions share: `python experiments/papers/NAME.py [KEY=VALUE ...]`."""

import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

import lincls_jax as lc

ROOT = Path(__file__).parents[2]
LOOK = {
    "axes.prop_cycle": matplotlib.cycler(color=["#0072B2", "#D55E00", "#009E73", "#CC79A7"]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 4,
    "errorbar.capsize": 2,
}


def sweep(name, *overrides):
    return lc.sweep(ROOT / "configs" / "papers" / f"{name}.yaml", overrides=overrides)


def reproduce(name, measure, draw, panels=1):
    """Print the table that `measure` makes of the sweep, and save `draw`'s figure in results/."""
    result = sweep(name, *sys.argv[1:])
    table = measure(result)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    with matplotlib.rc_context(LOOK):
        figure = Figure(figsize=(1.2 + 4 * panels, 3.8), layout="constrained")
        draw(result, table, *figure.subplots(1, panels, squeeze=False)[0])
        Path("results").mkdir(exist_ok=True)
        figure.savefig(f"results/paper_{name}.png", dpi=110)
