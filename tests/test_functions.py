"""A user's own metric is compiled once, and again whenever a value that it reads has changed."""

import types

import numpy as np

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
