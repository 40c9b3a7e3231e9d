"""What makes two sweeps the same one, and what a sweep ran on."""

import hashlib
import json
import platform
from importlib.metadata import version
from typing import Any

from lincls_jax.backend.devices import default_devices
from lincls_jax.fitting.names import MODEL_NAMES
from lincls_jax.sweeps import custom
from lincls_jax.sweeps.plan import Plan


def identity(plan: Plan) -> dict[str, Any]:
    """Everything that decides a sweep's results, as it reads back from JSON."""
    own = {group.model_name: group for group in plan.groups if group.model_name not in MODEL_NAMES}
    return {
        "config": plan.config.plain(),
        "data_hashes": [source.digest for source in plan.sources],
        "model_hashes": {
            name: custom.digest(group.model, group.n_features, group.n_classes)
            for name, group in own.items()
        },
    }


def short_name(plan: Plan) -> str:
    return hashlib.sha256(json.dumps(identity(plan)).encode()).hexdigest()[:8]


def difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    """How two identities differ, in words. Empty if they do not."""
    old, new = stored["config"], wanted["config"]
    # Compared as text, because the order of solvers and of their options is that of the runs.
    if changed := [key for key in new if json.dumps(old.get(key)) != json.dumps(new[key])]:
        return f"a different config ({', '.join(changed)})"
    if stored["data_hashes"] != wanted["data_hashes"]:
        return "different data"
    return "a different model" if stored["model_hashes"] != wanted["model_hashes"] else ""


def environment() -> dict[str, str]:
    libraries = ("lincls_jax", "jax", "jaxlib", "numpy", "optax", "scikit-learn")
    device = default_devices()[0]
    return {
        "python": platform.python_version(),
        **{name: version(name) for name in libraries},
        "device": f"{device.platform} ({device.device_kind}, {platform.machine()})",
    }
