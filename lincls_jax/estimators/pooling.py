"""What the processes of a `jax.distributed` job must agree on before they fit together."""

import hashlib
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from itertools import chain
from typing import Any, TypeVar

import jax
import numpy as np
import pandas as pd

from lincls_jax.backend.hosts import Hosts
from lincls_jax.data.arrays import encode_labels
from lincls_jax.data.matrices import is_sparse, stored
from lincls_jax.errors import InputError
from lincls_jax.estimators import storage, validation
from lincls_jax.fitting.problem import Problem

T = TypeVar("T")


def hosts() -> Hosts:
    return Hosts(jax.process_count())


def everyones(value: T) -> list[T]:
    """Each process's value, which is anything that can be saved."""
    if hosts().count == 1:
        return [value]
    return [storage.unpack(each) for each in hosts().exchange(storage.pack(value))]


def classes_and_codes(y: np.ndarray, known: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The classes, unless they are known already, and each label's index among them."""
    if known is None:
        own = validation.classes_and_codes(y)
        if hosts().count == 1:
            return own
        found = [labels for labels in everyones(own[0]) if len(labels)] or [own[0]]
        if len({isinstance(labels.tolist()[0], str) for labels in found if len(labels)}) > 1:
            raise InputError("y holds text in some processes and not in others. Use one type.")
        known = encode_labels(np.concatenate(found))[0]
    return known, validation.codes_among(y, known)


def declared_order(kind: Any, classes: np.ndarray) -> tuple[np.ndarray | None, bool]:
    """For a categorical y of this dtype: the classes' indices in its order, and whether it is ordered."""
    own = None
    if kind is not None:
        places = kind.categories.get_indexer(pd.Index(classes, tupleize_cols=False))
        own = [k for k in np.argsort(places).tolist() if places[k] >= 0], bool(kind.ordered)
    if not (shares := list(filter(None, everyones(own)))):
        return None, False
    orders = sorted((order for order, _ in shares), key=len, reverse=True)
    levels = list(dict.fromkeys(chain(*orders, range(len(classes)))))
    ordered = any(flag for _, flag in shares)
    if ordered and (
        len(orders[0]) < len(classes) or any(o != sorted(o, key=levels.index) for o in orders)
    ):
        raise InputError(
            "y is ordered, so its categories must list every class, in one order in every process."
        )
    return np.array(levels), ordered


def require_same_options(estimator: Any, classes: Any) -> None:
    if hosts().count > 1:
        options = estimator.get_params(deep=False) | {"random_state": None}
        require_same({"estimator": type(estimator).__name__, **options, "classes": classes})


def require_same(given: dict[str, Any]) -> None:
    if hosts().count == 1:
        return
    own = {name: _plain(value) for name, value in given.items()}
    first, *others = everyones(own)
    for i, other in enumerate(others, 1):
        for name in (name for name in first if first[name] != other.get(name)):
            raise InputError(
                f"Under jax.distributed, all processes make one fit. But process 0 has {name} = "
                f"{first[name]!r:.200}, and process {i} has {other.get(name)!r:.200}."
            )


def _plain(value: Any) -> Any:
    """In built-in types. A model or a solver is known only by the name of its type."""
    value = value.to_dict() if isinstance(value, pd.Series) else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str | int | float | None):
        return value
    return str(value) if isinstance(value, date | Decimal | bytes) else type(value).__name__


def require_own_rows(problem: Problem) -> None:
    """Counting the same rows in every process would shrink the standard errors."""
    if problem.hosts.count == 1 or not _all_same([problem.y]):
        return
    X = problem.X
    if _all_same([X.data, X.indices, X.indptr] if is_sparse(X) else stored(X)):
        raise InputError(
            "Every process passed the same rows. Under jax.distributed each passes its own, such as "
            "X[jax.process_index()::jax.process_count()]."
        )


def _all_same(arrays: Iterable[Any]) -> bool:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return len(set(hosts().exchange(digest.digest()))) == 1
