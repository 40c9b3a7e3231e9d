"""Whether a claimed estimator is a stationary point, and a maximum."""

from collections.abc import Callable, Iterator

import numpy as np

from lincls_jax.derivations.layout import Layout
from lincls_jax.derivations.points import Neighbourhood, explore
from lincls_jax.derivations.report import Comparison, Fault
from lincls_jax.derivations.target import Target
from lincls_jax.derivations.tolerance import Precision

_MOST_FOR_DENSE_HESSIAN = 200
_LANCZOS_STEPS = 60


def judge_estimate(
    target: Target, layout: Layout, x: np.ndarray, precision: Precision, goal: str, seed: int
) -> Comparison:
    """The error is the largest gradient entry, as a fraction of its swing around the estimate."""
    if not np.isfinite(value := target.value(x)):
        fault = Fault((), slips=("nan",), detail=f"f is {value} there: it is outside the domain.")
        return Comparison("estimate", "WRONG", faults=(fault,))
    near = explore(target, layout, x, seed)
    rng = np.random.default_rng(seed)
    gradient = layout.symmetrize(target.gradient(x))
    if not np.isfinite(gradient).all():
        fault = Fault((), detail="Autodiff is not finite at the estimate.", blame="unknown")
        return Comparison("estimate", "UNDECIDED", faults=(fault,))

    excess, error = _steepness(target, layout, near, gradient, precision, rng)
    if faults := tuple(_slopes(layout, x, gradient, excess)):
        return Comparison("estimate", "WRONG: not a stationary point", error, faults)

    sign = 1 if goal == "maximum" else -1
    kind, notes = _classify(target, layout, near, precision, sign, rng)
    if kind == "best":
        return Comparison("estimate", f"ok: stationary, and a local {goal}", error, notes=notes)
    if kind == "worst":
        kind = "minimum" if sign > 0 else "maximum"
        notes += (f'If that is what you seek, pass goal="{kind}".',)
    fault = Fault((), slips=(kind,), detail=f"It is a {kind}, not a {goal}.")
    return Comparison("estimate", f"WRONG: stationary, but a {kind}", error, (fault,), notes)


def _steepness(
    target: Target,
    layout: Layout,
    near: Neighbourhood,
    gradient: np.ndarray,
    precision: Precision,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Each entry of the gradient in units of its tolerance, and the error to report."""
    x = near.points[0]
    # The estimate is itself rounded, which moves the gradient as far as these jitters do.
    jitters = [np.abs(x) * 4 * precision.eps * rng.normal(size=x.size) for _ in range(8)]
    jitters += [near.reach * 1e-12 * rng.normal(size=x.size) for _ in range(4)]
    moved = [layout.symmetrize(target.gradient(x + layout.symmetrize(j))) for j in jitters]
    noise = np.nan_to_num(np.abs(moved - gradient)).max(axis=0)
    tolerance = precision.rtol * near.swing + 4 * noise + np.finfo(float).tiny
    excess = np.abs(gradient) / tolerance
    error = float(excess.max() * precision.rtol)
    # Beside a mean of 1e9 a step of 1 looks like nothing, until it upsets the other parameters.
    step = np.where(near.swing > 0, gradient * near.reach / near.swing, 0)
    upset = np.abs(layout.symmetrize(target.gradient(x + layout.symmetrize(step))) - gradient)
    allowed = tolerance + 1e4 * precision.rtol * near.swing + 10 * noise
    if excess.max() <= 1 and (upset > allowed).any():
        excess = 2 * gradient * step / (gradient * step).max()
    return excess, error


def _slopes(
    layout: Layout, x: np.ndarray, gradient: np.ndarray, excess: np.ndarray
) -> Iterator[Fault]:
    """The leaves along which f still slopes, steepest first."""
    leaves = [leaf for leaf in layout.leaves if (excess[leaf.span] > 1).any()]
    for leaf in sorted(leaves, key=lambda leaf: -excess[leaf.span].max()):
        index = leaf.index(int(excess[leaf.span].argmax()))
        value, slope = leaf.of(x)[index], leaf.of(gradient)[index]
        yield Fault(
            (leaf.name,),
            (index,),
            wrong_entries=int((excess[leaf.span] > 1).sum()),
            entries=leaf.size,
            slips=("not stationary",),
            detail=f"At the estimate {value:.8g} the gradient is {slope:.6g}, not 0.",
        )


def _classify(
    target: Target,
    layout: Layout,
    near: Neighbourhood,
    precision: Precision,
    sign: int,
    rng: np.random.Generator,
) -> tuple[str, tuple[str, ...]]:
    """Whether x is the "best" or "worst" of sign · f, or a "saddle", with any notes.

    Curvature decides, and along a direction that has none, the slope a short way off.
    """
    x = near.points[0]
    curvatures, directions = _curvatures(target, layout, near, rng)
    curvatures = sign * curvatures
    flat = ~(np.abs(curvatures) > 1e3 * precision.eps * np.abs(curvatures).max())
    rises, falls = (curvatures[~flat] > 0).any(), (curvatures[~flat] < 0).any()
    level, reach = [], np.where(near.reach, near.reach, 1)
    for direction in directions[flat]:
        step = direction / np.abs(direction / reach).max() / 4
        slopes = np.array([sign * target.gradient(x + s) @ s for s in (step, -step)])
        # A straight step leaves a curved ridge, so falling off it says nothing about the ridge.
        clear = np.abs(slopes) > precision.rtol * (near.swing @ np.abs(step))
        rises |= (slopes[clear] > 0).any()
        falls |= (slopes[clear] < 0).any()
        level.append(int(np.abs(step / reach).argmax()))
    notes: tuple[str, ...] = ()
    if level and not rises:
        name = layout.name(level[0])
        notes = (f"f has no curvature in a direction that moves {name}: it may not be unique.",)
    if x.size > _MOST_FOR_DENSE_HESSIAN:
        notes += (f"Curvature was searched by {len(curvatures)} Lanczos steps, not in full.",)
    return ("saddle" if falls else "worst") if rises else "best", notes


def _curvatures(
    target: Target, layout: Layout, near: Neighbourhood, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and directions of the Hessian, in units that give it a diagonal near ±1."""
    x = near.points[0]
    units = np.where(near.swing > 0, np.sqrt(near.reach / near.swing), near.reach)
    units = layout.symmetrize(units)

    def times(v: np.ndarray) -> np.ndarray:
        return np.nan_to_num(units * layout.symmetrize(target.hessian_times(x, units * v)))

    if x.size <= _MOST_FOR_DENSE_HESSIAN:
        axes = [layout.axis(entry) for entry in range(x.size) if entry <= layout.mirror[entry]]
        basis = np.array([axis / np.linalg.norm(axis) for axis in axes])
        hessian = np.nan_to_num(layout.symmetrize(target.hessian(x)))
        images = units * ((units * basis) @ hessian.T)
    else:
        basis, images = _lanczos(times, layout.symmetrize(rng.normal(size=x.size)))
    values, vectors = np.linalg.eigh(basis @ images.T)
    return values, vectors.T @ basis * units


def _lanczos(
    times: Callable[[np.ndarray], np.ndarray], v: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of v, Hv, H²v and so on, and H times each of its rows."""
    basis, images = np.zeros((2, _LANCZOS_STEPS, v.size))
    for k in range(_LANCZOS_STEPS):
        length = np.linalg.norm(v)
        for _ in range(2):  # The second pass removes the first one's rounding.
            v = v - (basis[:k] @ v) @ basis[:k]
        if (left := np.linalg.norm(v)) <= 1e-8 * length:
            return basis[:k], images[:k]
        basis[k] = v / left
        images[k] = v = times(basis[k])
    return basis, images
