"""The library's messages, with their advice put as flags."""

import re

_REWRITES = {
    # The reader names each option twice: as a flag, and as a config's key.
    r"(--[a-z-]+) \([a-z_]+: true\)": r"\1",
    r"(--[a-z-]+ (.+?)) \([a-z_]+: \[?\2\]?\)": r"\1",
    r"\bSet l2 > 0 or firth=True": "Give --l2 with a value above 0, or --firth",
    r"\bSet (l2|alpha) > 0": r"Give --\1 with a value above 0",
    r"\bset l2 > 0": "give --l2",
    r"Set l2 to 0": "Leave out --l2",
    r"Drop those columns, or set shrinkage > 0 \(or 'auto'\)": (
        "Leave those columns out with --drop, or give --shrinkage auto"
    ),
    r"Drop any others": "Leave out any others with --drop",
    r"\b(firth|average)=True": r"--\1",
    r"solver='auto' takes no learning_rate or solver_options. Name a solver too": (
        "--learning-rate needs a --solver, such as gradient_ascent"
    ),
    r"solver='auto'": "--solver auto",
    r"Raise max_iter": "Raise --max-iter",
    r"(?<=^The option )\w+|^(l2|alpha|ddof|shrinkage|max_iter|learning_rate)(?=,? (must|unless))": (
        lambda name: "--" + name[0].replace("_", "-")
    ),
    r": lc\.load\(path, model=my_model\)": " with --model my_model.py:name",
    r"^model: ": "--model: ",
    r"\bX has (rows? .+) \(from 0\), impossible": r"Of the rows predicted, \1 (from 0): impossible",
}


def for_terminal(message: str) -> str:
    """One line, in which `firth=True` has become `--firth`."""
    message = " ".join(message.splitlines())
    for pattern, replacement in _REWRITES.items():
        message = re.sub(pattern, replacement, message)  # type: ignore[call-overload]
    return message
