"""Opening what was saved: an estimator's file, or a sweep's folder."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from lincls_jax.errors import InputError
from lincls_jax.models import Model


def load(path: str | os.PathLike[str], model: Model | None = None) -> Any:
    """The estimator that `save` wrote to a file, or the result that a sweep wrote to a folder.

    No code is run from the file. An estimator of your own `Model` needs that model again.
    """
    if Path(path).is_dir():
        from lincls_jax.sweeps.folder import Folder

        return Folder(Path(path)).load()
    from lincls_jax import estimators
    from lincls_jax.estimators import storage
    from lincls_jax.estimators.base import Classifier

    kind, options, state = storage.read(path)
    try:
        made = getattr(estimators, kind)
        if not issubclass(made, Classifier):
            raise TypeError(f"{kind} is no estimator")
        estimator = made(**options)
        estimator._restore(state, model)
        if not (estimator.__sklearn_is_fitted__() and np.size(estimator.classes_) > 1):
            raise ValueError("it holds no fitted state")
    except InputError:
        raise
    except storage.DAMAGE as error:
        raise storage.damaged(path, error) from None
    return estimator
