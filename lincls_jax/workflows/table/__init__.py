"""Jobs on a user's table: `fit` a model, `predict` with a saved one, or `compare` the family.

A `choice` names a model and prepares its input, `scoring` cross-validates it, and `page` reports it.
"""

from collections.abc import Callable

Notify = Callable[[str], None]  # Hears, in one line each, what the user should know.
