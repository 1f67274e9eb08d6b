"""What is done to flat labels: dropping small clusters, giving noise a cluster, and keeping earlier numbers."""

from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.runtime.sets import find, singletons, unite

NOISE = -1


def as_labels(name: str, values: Any) -> Array:
    labels = np.asarray(values)
    if labels.size and (labels.dtype.kind not in "iu" or labels.min() < NOISE or labels.max() >= 2**62):
        raise ValueError(f"{name} must hold whole numbers from 0 to 2**62, or -1 for noise")
    return labels.astype(np.int64)


def by_first_row(groups: Array) -> Array:
    """The same clusters, numbered from 0 in the order of their first rows."""
    labels = np.empty(len(groups), np.int64)
    _number(groups.astype(np.int64, copy=False), np.full(groups.max() + 1, NOISE), labels)
    return labels


def without_small(labels: Array, min_cluster_size: int) -> Array:
    if min_cluster_size == 1:
        return labels
    is_kept = np.bincount(labels) >= min_cluster_size
    return np.where(is_kept, np.cumsum(is_kept) - 1, NOISE)[labels]


def with_noise_assigned(labels: Array, ends: Array) -> Array:
    """Each noise row takes the cluster that the ascending edges join it to first, if there is one in its component."""
    assigned = labels.copy()
    _spread(np.require(ends, np.int32, ["C", "W"]), singletons(len(labels)), assigned)
    return assigned


def with_previous_numbers(labels: Array, previous: Array, next_label: int) -> Array:
    """Hand each earlier number to one cluster, the largest overlaps first. The rest count up from ``next_label``."""
    before, after, shared = _overlaps(previous, labels)
    order = np.argsort(-shared, kind="stable")
    known, ranks = np.unique(before, return_inverse=True)
    heirs = np.full(labels.max() + 1, NOISE)
    _inherit(ranks[order], after[order], np.zeros(len(known), bool), heirs)
    is_new = heirs == NOISE
    numbers = next_label + np.cumsum(is_new) - 1
    numbers[~is_new] = known[heirs[~is_new]]
    return np.append(numbers, NOISE)[labels]


def merged_clusters(previous: Array, labels: Array) -> dict[int, list[int]]:
    """For each cluster that holds rows of several earlier ones, their numbers, ascending."""
    before, after, _ = _overlaps(previous, labels)
    _, clusters, counts = np.unique(after, return_inverse=True, return_counts=True)
    merged: dict[int, list[int]] = {}
    for earlier, label in np.column_stack([before, after])[counts[clusters] > 1].tolist():
        merged.setdefault(label, []).append(earlier)
    return merged


def _overlaps(previous: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Each pair of an earlier and a present cluster that share rows, ascending, and how many they share."""
    labels = labels[: len(previous)]
    in_both = (previous != NOISE) & (labels != NOISE)
    (before, first), (after, second) = (np.unique(part[in_both], return_inverse=True) for part in (previous, labels))
    pairs, shared = np.unique(first * len(after) + second, return_counts=True)
    first, second = np.divmod(pairs, max(len(after), 1))
    return before[first], after[second], shared


@kernel
def _number(groups: Array, numbers: Array, labels: Array) -> None:
    count = 0
    for row in range(len(groups)):
        group = groups[row]
        if group != NOISE and numbers[group] == NOISE:
            numbers[group] = count
            count += 1
        labels[row] = NOISE if group == NOISE else numbers[group]


@kernel
def _spread(ends: Array, parents: Array, labels: Array) -> None:
    for edge in range(len(ends)):
        first, second = find(parents, as_int64(ends[edge, 0])), find(parents, as_int64(ends[edge, 1]))
        if labels[first] == NOISE or labels[second] == NOISE:
            label = max(labels[first], labels[second])
            labels[unite(parents, first, second)] = label
    for row in range(len(labels)):
        labels[row] = labels[find(parents, row)]


@kernel
def _inherit(before: Array, after: Array, is_taken: Array, heirs: Array) -> None:
    for pair in range(len(before)):
        if not is_taken[before[pair]] and heirs[after[pair]] == NOISE:
            is_taken[before[pair]], heirs[after[pair]] = True, before[pair]
