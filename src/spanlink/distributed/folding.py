"""Folding tasks' forests in a reduction tree, so that the client receives one."""

from typing import Any, NamedTuple

import numpy as np

from spanlink.methods.run import Run
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import spans
from spanlink.space.remote import RemoteSpace, task
from spanlink.tree.fold import Edges, Forest
from spanlink.tree.reachability import new_forest

_FAN_IN = 8


class Found(NamedTuple):
    """What a task has learnt: true distances among some points, numbered by their place in ``points``."""

    points: Array
    counts: Array
    edges: Edges

    @classmethod
    def of(cls, forest: Forest, points: Array, counts: Array) -> "Found":
        ends, lengths = forest.known()
        is_used = np.zeros(len(points), bool)
        is_used[ends] = True
        return cls(points[is_used], counts[is_used], Edges((np.cumsum(is_used, dtype=np.int32) - 1)[ends], lengths))


def fold_tasks(run: Run, space: RemoteSpace, tasks: list[Any]) -> None:
    """Run tasks that each give a Found, and fold them into the run's forest."""
    while len(tasks) > _FAN_IN:
        tasks = [task(_merge, tasks[part], run.min_samples) for part in spans(len(tasks), _FAN_IN)]
    for found in space.compute(tasks):
        run.forest.add(Edges(found.points[found.edges.ends], found.edges.weights))


def _merge(parts: list[Found], min_samples: int) -> Found:
    points, firsts, places = np.unique(np.concatenate([part.points for part in parts]), True, True)
    counts = np.concatenate([part.counts for part in parts])[firsts]
    forest, done = new_forest(counts, min_samples), 0
    for part in parts:
        forest.add(Edges(places[done + part.edges.ends], part.edges.weights))
        done += len(part.points)
    return Found.of(forest, points, counts)
