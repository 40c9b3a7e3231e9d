"""What can be checked of a GPU without one: where rows go, and the code that is lowered for CUDA."""

import math
import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import lincls_jax as lc
from lincls_jax.backend import devices
from lincls_jax.rows import linear, sources
from lincls_jax.rows.block import MOST_BLOCK_CELLS, Rows, block_rows
from lincls_jax.rows.moments import moments
from lincls_jax.rows.objective import block_shape
from lincls_jax.rows.sources.dense import Dense
from lincls_jax.rows.sources.sharded import Sharded

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture
def card(monkeypatch):
    """Of 100 MB. It is the default device, unless `jax.default_device` chooses."""
    fake, real = (
        SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 1e8}),
        jax.local_devices,
    )
    monkeypatch.setattr(
        jax, "local_devices", lambda backend=None: real(backend="cpu") if backend else [fake]
    )


@pytest.mark.parametrize(("rows", "kind"), [(100, Dense), (100_000, Sharded), (300_000, Dense)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_rows_go_to_the_card_only_if_they_are_many_and_fit(card, rows, kind, order):
    assert type(sources.place(np.zeros((rows, 20), order=order))) is kind


def test_rows_that_do_not_fit_are_summed_on_the_host(card):
    X = np.ones((300_000, 20), order="F")
    used = sources.place(X).reduce(lambda block: (block.weight @ block.X, devices.on_accelerator()))
    assert (used[0] == 300_000).all() and not used[1]


def test_choosing_the_cpu_on_a_host_with_a_card_gives_a_cpus_blocks(card):
    assert block_rows(50) == 2**18
    with devices.on_cpu():
        assert block_rows(50) == 512
        assert type(sources.place(np.zeros((100_000, 20)))) is Dense


def hessian(rows):
    model = lc.models.softmax.model
    params = model.init(16, 26)
    return rows.reduce(linear.with_hessian, model, params, **block_shape(model, params, True))


@pytest.mark.parametrize(
    "f", [hessian, lambda rows: moments(rows, 26, "gram")], ids=["softmax", "qda"]
)
def test_a_cards_blocks_allow_for_the_number_of_classes(f):
    X, y, weight = (
        jax.ShapeDtypeStruct(*a) for a in [((2**21, 16), float), ((2**21,), int), ((2**21,), float)]
    )
    lowered = jax.jit(f).trace(Rows(X, y, weight, 2**18)).lower(lowering_platforms=("cuda",))
    shapes = re.findall(r"tensor<((?:\d+x)+)f64>", lowered.as_text())
    sizes = {math.prod(map(int, shape[:-1].split("x"))) for shape in shapes} - {X.size}
    assert max(sizes) <= 2 * MOST_BLOCK_CELLS
