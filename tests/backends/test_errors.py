"""`suggest_name` proposes a name only if it means the same as the unknown one."""

import pytest

from neurosim.backends.errors import suggest_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hiden", "hidden"),
        ("hiddden", "hidden"),
        ("wieght", "weight"),
        ("weigth", "weight"),
        ("normalized", "normalised"),
        ("Half-Even", "half_even"),
        ("halfeven", "half_even"),
        ("y.potentail", "y.potential"),
        ("flaot32", "float32"),
        ("yy", "y"),
        ("float64", "float"),
        ("learning_rate", "rate"),
        ("stdev", "std"),
    ],
)
def test_suggestion_for_misspelling_or_synonym(name, expected):
    assert suggest_name(name, ["unrelated", expected]) == f'did you mean "{expected}"?'


@pytest.mark.parametrize(
    ("name", "valid_names"),
    [
        ("bfloat16", ["float", "float32", "fixed"]),
        ("float16", ["float", "float32"]),
        ("leak", ["learn", "layers"]),
        ("decay", ["delay"]),
        ("gelu", ["relu"]),
        ("leaky_relu", ["relu"]),
        ("xnor", ["xor"]),
        ("half_odd", ["half_up", "half_down"]),
        ("hidden3", ["hidden1", "hidden"]),
        ("z.potential", ["y.potential"]),
        ("stdev", ["mean"]),
        ("", ["x"]),
        ("rale", ["rate", "rule"]),  # ambiguous
    ],
)
def test_no_suggestion_for_different_meaning(name, valid_names):
    assert suggest_name(name, valid_names) == "choose from " + ", ".join(valid_names)


def test_long_list_is_truncated():
    assert suggest_name("other", map(str, range(100))).endswith("28, 29, ...")
