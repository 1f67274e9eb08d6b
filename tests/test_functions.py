"""A user's own metric is compiled once for each state of what it reads. No tree mixes two metrics."""

import types

import numpy as np
import pytest

import spanlink
from spanlink.space.metrics.names import find_metric

SCALE = 1.0
TABLE = np.ones(200_000)  # so large that compiled code reads it in place
settings = types.ModuleType("settings")
settings.factor = 1.0


def scaled(a, b):
    return abs(a[0] - b[0]) * SCALE * TABLE[0] * settings.factor


def test_a_function_follows_the_values_that_it_reads(monkeypatch):
    first = find_metric(scaled).distance
    assert find_metric(scaled).distance is first
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert spanlink.fit([[0], [1]], scaled).heights.tolist() == [2]
    monkeypatch.setattr(settings, "factor", 3.0)
    assert find_metric(scaled).distance(np.zeros(1), np.ones(1)) == 6
    TABLE[0] = 5
    assert find_metric(scaled).distance(np.zeros(1), np.ones(1)) == 30
    monkeypatch.setitem(globals(), "TABLE", np.ones(200_000))
    assert find_metric(scaled).distance(np.zeros(1), np.ones(1)) == 6


def first_gap(a, b):
    return abs(a[0] - b[0])


def half_gap(a, b):
    return abs(a[0] - b[0]) / 2


@pytest.mark.parametrize("min_samples", [1, 4])
@pytest.mark.parametrize("check", ["verify", "audit"])
def test_a_tree_is_checked_under_its_own_metric_only(check, min_samples):
    X = np.random.default_rng(0).normal(size=(50, 2))
    named, own = (getattr(spanlink.fit(X, metric, min_samples=min_samples), check) for metric in ("l2", first_gap))
    assert repr(named(X, metric="euclidean")) == repr(named(X))
    own(X, metric=first_gap)
    for call, metric in (named, "cosine"), (named, first_gap), (own, "euclidean"), (own, half_gap):
        with pytest.raises(ValueError, match="tree was fitted with"):
            call(X, metric=metric)
