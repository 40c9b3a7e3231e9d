"""Our algorithms for logistic regression, written by hand in PyTorch, in float64.

They check no input and diagnose nothing. Each takes NumPy arrays or tensors, and returns NumPy,
which makes it wait for the device. `wrap` is `torch.compile`, or `eager`.
"""

from functools import cache

import torch
from torch.nn.functional import logsigmoid


def eager(f):
    return f


@cache
def compiled(f):
    return torch.compile(f, dynamic=False)


def seeded_bfgs(X, y, tol, device, wrap):
    """Newton's method on a subsample, whose Hessian then seeds BFGS on all rows."""
    X, signs = _on(device, X, y)
    stride = max(len(X) // 15_000, 1)
    theta, hessian = _newton(X[::stride].contiguous(), signs[::stride].contiguous(), 1e-3, eager)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(hessian))
    gradient = wrap(_gradient)(X, signs, theta)
    for _ in range(100):
        step = inverse @ gradient  # So near the optimum, a whole step needs no line search.
        theta = theta + step
        if step @ gradient < tol**2:
            break
        before, gradient = gradient, wrap(_gradient)(X, signs, theta)
        inverse = _bfgs_update(inverse, step, before - gradient)
    return theta.cpu().numpy()


def newton(X, y, tol, device, wrap):
    """Newton's method on all rows, which a card with fast float64 may prefer."""
    return _newton(*_on(device, X, y), tol, wrap)[0].cpu().numpy()


def ascents(X, y, rates, steps, device, wrap):
    """The trace of gradient ascent for every rate at once. No step waits for the host."""
    X, signs = _on(device, X, y)
    signed = torch.column_stack([torch.ones_like(signs), X]) * signs[:, None]
    lengths = torch.as_tensor(rates, device=device) / len(X)
    theta, trace = X.new_zeros(signed.shape[1], len(rates)), X.new_empty(steps + 1, len(rates))
    for t in range(steps + 1):
        trace[t], theta = wrap(_ascent_step)(signed, theta, lengths)
    return trace.T.cpu().numpy()


def _on(device, X, y):
    X, y = torch.as_tensor(X, device=device), torch.as_tensor(y, device=device)
    return X, 2 * y.to(X.dtype) - 1


def _newton(X, signs, tol, wrap):
    theta = X.new_zeros(1 + X.shape[1])
    for _ in range(100):
        gradient, hessian = wrap(_derivatives)(X, signs, theta)
        step = torch.cholesky_solve(gradient[:, None], torch.linalg.cholesky(hessian))[:, 0]
        theta = theta + step
        if step @ gradient < tol**2:
            break
    return theta, hessian


def _gradient(X, signs, theta):
    return _mean_row(X, signs * torch.sigmoid(-signs * (X @ theta[1:] + theta[0])))


def _derivatives(X, signs, theta):
    """The gradient, and minus the Hessian. The column of ones stays implicit, to save a copy."""
    miss = torch.sigmoid(-signs * (X @ theta[1:] + theta[0]))
    weights = miss * (1 - miss)
    edge, gram = _mean_row(X, weights), X.T @ (X * weights[:, None]) / len(X)
    return _mean_row(X, signs * miss), torch.vstack([edge, torch.column_stack([edge[1:], gram])])


def _mean_row(X, weights):
    return torch.cat([weights.sum()[None], weights @ X]) / len(X)


def _bfgs_update(inverse, step, change):
    rho, moved = 1 / (step @ change), inverse @ change
    cross = torch.outer(step, moved)
    return inverse + rho * ((1 + rho * change @ moved) * torch.outer(step, step) - cross - cross.T)


def _ascent_step(signed, theta, lengths):
    margins = signed @ theta
    return logsigmoid(margins).mean(0), theta + lengths * (signed.T @ torch.sigmoid(-margins))
