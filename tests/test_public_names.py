"""The public names are exported, listed in the manual, and documented down to each argument."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import spanlink
from spanlink.algorithms import ALGORITHMS
from spanlink.space.metrics.names import METRIC_OPTIONS, METRICS


def words(thing):
    return set(re.findall(r"[\w-]+", inspect.getdoc(thing) or ""))


def public_members(name):
    """The object itself, and the methods and properties that spanlink gives it."""
    thing = getattr(spanlink, name)
    yield name, thing
    for parent in getattr(thing, "__mro__", ()):
        if parent.__module__.startswith("spanlink"):
            for key, member in vars(parent).items():
                member = getattr(member, "fn", member)  # behind scikit-learn's available_if
                is_own = inspect.isfunction(member) and member.__module__.startswith("spanlink")
                if not key.startswith("_") and (is_own or isinstance(member, property)):
                    yield f"{name}.{key}", member


@pytest.mark.parametrize("name", spanlink.__all__)
def test_docstrings_name_every_argument(name):
    for place, member in public_members(name):
        assert member.__doc__, place
        if callable(member) and not issubclass(member if inspect.isclass(member) else object, (Exception, np.ndarray)):
            assert set(inspect.signature(member).parameters) - {"self"} <= words(member), place


def test_fit_names_every_algorithm_metric_and_option():
    options = {option for build in ALGORITHMS.values() for option in list(inspect.signature(build).parameters)[1:]}
    assert {*ALGORITHMS, *METRICS, *METRIC_OPTIONS, *options} <= words(spanlink.fit)


def test_the_manual_lists_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(spanlink.__all__) <= set(re.findall(r"`(\w+)", page))


def test_results_and_errors_have_exported_types():
    X = np.random.default_rng(0).normal(size=(30, 20))
    tree = spanlink.fit(X, ids=range(30))
    level = tree.preview()[-1]
    results = [tree, tree.audit(X), tree.condensed(), tree.hdbscan_details(), level, level.pairs[0]]
    results += [tree.cut(2, previous=tree.cut(3)), spanlink.outbreak_codes(tree, 5)]
    for result in results:
        assert getattr(spanlink, type(result).__name__) is type(result)

    X[7] = 0
    with pytest.raises(spanlink.RowError) as raised:
        spanlink.fit(X, "cosine")
    assert raised.value.rows == [7]
    assert isinstance(raised.value, spanlink.InputError)
