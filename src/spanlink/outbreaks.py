"""Nested cluster codes that stay stable while samples are added, as outbreak surveillance needs.

A code has one number for each threshold, the largest threshold first. Each threshold numbers its clusters by itself,
as in a SNP address. So a merge changes only that threshold's part of a code, and a new threshold only adds a part.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from spanlink.hierarchy import Hierarchy
from spanlink.runtime.arguments import real_number
from spanlink.runtime.compile import Array
from spanlink.runtime.errors import InputError, Parameter, Wording
from spanlink.tables.columns import listed
from spanlink.tree.cuts import NOISE, as_labels

_TEXT = np.dtypes.StringDType()
_HEADING = re.compile(r"distance_(\d+(?:\.\d+)?(?:e[-+]\d+)?)")

Table = dict[str, Array]


class OutbreakCodes(NamedTuple):
    """The result of ``outbreak_codes``.

    Attributes
    ----------
    table : dict of columns
        A line for each sample: ``id``, ``code``, its parts such as ``distance_5``, ``status``, ``previous_code``,
        ``nearest`` and ``nearest_distance``. Pass it whole as the next ``previous``.
    new_samples : dict of columns
        A line for each sample that had no code: ``id``, ``code``, ``nearest``, ``nearest_distance``, ``joined_at`` (the
        lowest threshold at which its cluster holds earlier samples, or inf) and ``earlier_samples`` (their number).
    merged : dict
        For each threshold, a dict from each cluster that joins earlier ones to their numbers.
    withdrawn : list of str
        The samples that had a code, and are not in the tree.
    thresholds : list of float
        In the order of a code's parts, the largest first.
    """

    table: Table
    new_samples: Table
    merged: dict[float, dict[int, list[int]]]
    withdrawn: list[str]
    thresholds: list[float]


class _Earlier(NamedTuple):
    labels: dict[float, Array]  # by threshold, for each row of the tree; -1 where there was none
    next_labels: dict[float, int]
    withdrawn: list[str]


def outbreak_codes(
    tree: Hierarchy, distance: Any = (), *, previous: Any = None, allow_withdrawn: bool = False
) -> OutbreakCodes:
    """Give each sample a code such as 3.1.2, keep the earlier numbers, and say what has changed.

    Parameters
    ----------
    tree : Hierarchy
        The exact tree of all samples, earlier and new, in any order. It needs their ids.
    distance : float or sequence
        The thresholds. Those of ``previous`` always stay, so only new ones need to be given.
    previous : dict or data frame, optional
        The ``table`` of the last round. Only its columns ``id``, ``distance_*`` and ``next_distance_*`` are read.
    allow_withdrawn : bool
        Whether samples of ``previous`` may be missing from the tree. By default that is an error, since a batch may
        have been forgotten.

    Returns
    -------
    OutbreakCodes
    """
    ids = _distinct_ids(tree)
    earlier = _Earlier({}, {}, []) if previous is None else _read_previous(previous, ids)
    if earlier.withdrawn and not allow_withdrawn:
        raise InputError(
            f"{len(earlier.withdrawn):,} of the samples that had a code are missing: {listed(earlier.withdrawn)}. "
            "Give every earlier sample with the new ones, or if these were withdrawn on purpose, pass ",
            Parameter("allow_withdrawn", True),
        )
    asked = [real_number("distance", value, 0, 1e15) for value in np.ravel(distance).tolist()]
    thresholds = sorted({*asked, *earlier.labels}, reverse=True)
    if not thresholds:
        raise InputError(
            "give the thresholds with ", Parameter("distance"), ", or earlier codes with ", Parameter("previous")
        )

    labels, counters, merged = {}, {}, {}
    for threshold in thresholds:
        before, unused = earlier.labels.get(threshold, np.empty(0, np.int64)), earlier.next_labels.get(threshold, 1)
        labels[threshold] = np.asarray(tree.cut(distance=threshold, previous=before, next_label=unused))
        merged[threshold] = tree.merged(before, labels[threshold])
        if unused > labels[threshold].max() + 1:  # a retired number, which the labels do not show to have been used
            counters[f"next_{heading(threshold)}"] = np.full(len(ids), unused)

    is_new, is_changed = np.ones(len(ids), bool), np.zeros(len(ids), bool)
    for threshold, before in earlier.labels.items():
        is_new &= before == NOISE
        is_changed |= before != labels[threshold]
    nearest, distances = _nearest(tree)
    table = {
        "id": ids,
        "code": _codes(labels.values()),
        **{heading(threshold): column for threshold, column in labels.items()},
        "status": np.select([is_new, is_changed], ["new", "changed"], "unchanged").astype(_TEXT),
        "previous_code": np.where(is_new, "", _codes(earlier.labels.values())).astype(_TEXT),
        "nearest": np.where(nearest < 0, "", ids[nearest]),
        "nearest_distance": distances,
    }
    new_samples = {name: table[name][is_new] for name in ("id", "code", "nearest", "nearest_distance")}
    return OutbreakCodes(table | counters, new_samples | _joins(labels, is_new), merged, earlier.withdrawn, thresholds)


def heading(threshold: float) -> str:
    """Of the column that holds a threshold's numbers."""
    return f"distance_{threshold}".removesuffix(".0")


def thresholds_in(headings: Iterable[Any]) -> dict[float, str]:
    """The columns of numbers among these, by descending threshold."""
    found = {float(match[1]): match[0] for name in headings if (match := _HEADING.fullmatch(str(name)))}
    return dict(sorted(found.items(), reverse=True))


def _distinct_ids(tree: Hierarchy) -> Array:
    if not tree.is_exact or tree.min_samples > 1:
        raise ValueError(f"outbreak codes need an exact tree with min_samples=1; got {tree!r}")
    if tree.ids is None:
        way = Wording("pass ids to fit", "name their column with --id-column")
        raise InputError("the samples have no ids, by which to know them in the next round; ", way)
    _refuse_repeats(tree.ids.tolist(), "the samples")
    return tree.ids


def _refuse_repeats(ids: list[str], place: str) -> None:
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise ValueError(f"each sample needs an id of its own, but {place} repeat {listed(repeated)}")


def _read_previous(previous: Any, ids: Array) -> _Earlier:
    names = list(previous if isinstance(previous, Mapping) else getattr(previous, "columns", ()))
    headings = thresholds_in(names)
    if not headings or "id" not in names:
        raise InputError(
            Parameter("previous"), " must be a table of earlier codes, with columns such as id and distance_5"
        )
    keys, position = list(map(str, previous["id"])), {name: row for row, name in enumerate(ids.tolist())}
    _refuse_repeats(keys, "the earlier codes")
    rows = np.array([position.get(key, -1) for key in keys], np.int64)

    labels, next_labels, had_code = {}, {}, np.zeros(len(keys), bool)
    for threshold, name in headings.items():
        known = as_labels(f"the column {name}", previous[name])
        counter = as_labels(f"the column next_{name}", previous[f"next_{name}"] if f"next_{name}" in names else [])
        labels[threshold] = np.full(len(ids), NOISE)
        labels[threshold][rows[rows >= 0]] = known[rows >= 0]
        next_labels[threshold] = int(max(known.max(initial=0) + 1, counter.max(initial=0)))
        had_code |= known != NOISE
    return _Earlier(labels, next_labels, [keys[at] for at in np.flatnonzero(had_code & (rows < 0))])


def _codes(columns: Iterable[Array]) -> Array:
    parts = [column.astype(_TEXT) for column in columns] or [np.array("", _TEXT)]
    return functools.reduce(lambda code, part: code + "." + part, parts)


def _nearest(tree: Hierarchy) -> tuple[Array, Array]:
    """A row's shortest edge leads to a nearest other row. In a forest, a row without edges gets -1 and inf."""
    rows, firsts = np.unique(tree.edges.ravel(), return_index=True)
    nearest, distances = np.full(tree.n_rows, -1), np.full(tree.n_rows, np.inf)
    nearest[rows], distances[rows] = tree.edges.ravel()[firsts ^ 1], tree.heights[firsts // 2]
    return nearest, distances


def _joins(labels: dict[float, Array], is_new: Array) -> Table:
    """For each new sample, the least threshold at which its cluster holds earlier samples, and how many."""
    joined_at, counts = np.full(np.count_nonzero(is_new), np.inf), np.zeros(np.count_nonzero(is_new), np.int64)
    for threshold, column in labels.items():
        clusters = np.unique(column, return_inverse=True)[1]
        beside = np.bincount(clusters[~is_new], minlength=len(clusters))[clusters[is_new]]
        joined_at[beside > 0], counts[beside > 0] = threshold, beside[beside > 0]
    return {"joined_at": joined_at, "earlier_samples": counts}
