"""Messages that name options."""

import copy
import pickle
import warnings

import pytest
from ruamel.yaml import YAML

from lincls_jax.errors import InputError, Message, option, spell

ADVICE = "Set " + Message(" or ").join([option("l2", above=0), option("firth", True)]) + "."


def spellings(message):
    return str(message), spell(message, "terminal"), spell(message, "config")


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (option("max_iter"), ("max_iter", "--max-iter", "max_iter")),
        (option("firth", True), ("firth=True", "--firth", "firth: true")),
        (option("header_row", 0), ("header_row=0", "--header-row 0", "header_row: 0")),
        (option("l2", above=0), ("l2 > 0", "--l2 above 0", "l2 > 0")),
        (option("drop", ["a b"]), ("drop=['a b']", "--drop 'a b'", 'drop: ["a b"]')),
    ],
)
def test_each_audience_reads_an_option_as_it_would_type_it(named, expected):
    assert spellings(InputError(named)) == expected


@pytest.mark.parametrize("name", ["no", "a, b", "it's", "007", "größe: 1"])
def test_the_advice_for_a_config_reads_back_as_the_same_value(name):
    assert YAML(typ="safe").load(spell(option("drop", [name]), "config")) == {"drop": [name]}


@pytest.mark.parametrize("carry", [copy.deepcopy, lambda error: pickle.loads(pickle.dumps(error))])
def test_a_copied_and_wrapped_error_keeps_its_options_and_the_users_text(carry):
    wrapped = InputError("Column 'firth=True {0}': " + str(carry(InputError(ADVICE))))
    assert spell(wrapped, "terminal") == "Column 'firth=True {0}': Set --l2 above 0 or --firth."
    assert str(wrapped) == "Column 'firth=True {0}': Set l2 > 0 or firth=True."


def test_a_warning_keeps_its_options():
    with pytest.warns(UserWarning, match="firth=True") as caught:
        warnings.warn(ADVICE, UserWarning, stacklevel=1)
    assert spell(caught[0].message, "config") == "Set l2 > 0 or firth: true."
