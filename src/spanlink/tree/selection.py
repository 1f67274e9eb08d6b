"""HDBSCAN's flat clusters, membership strengths and GLOSH outlier scores (Campello and others, 2013 and 2015).

The options mean what they mean in scikit-learn. A density is the inverse of a height.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spanlink.runtime.arguments import real_number, whole_number
from spanlink.runtime.compile import Array, kernel
from spanlink.tree.condensed import Condensed
from spanlink.tree.cuts import NOISE, by_first_row

_TIE = 1 + 1e-10  # stabilities within this ratio are equal, whatever the order in which they were summed
_DENSEST = 2.0**960  # times the number of rows, still a float


@dataclass(frozen=True)
class Selection:
    """How clusters are chosen from a condensed tree."""

    method: str = "eom"
    epsilon: float = 0.0
    max_size: int | None = None
    allows_root: bool = False

    def __post_init__(self) -> None:
        if self.method not in ("eom", "leaf"):
            raise ValueError(f'cluster_selection_method must be "eom" or "leaf"; got {self.method!r}')
        real_number("cluster_selection_epsilon", self.epsilon)
        if self.max_size is not None:
            whole_number("max_cluster_size", self.max_size, 1)


class Details(NamedTuple):
    """The result of ``Hierarchy.hdbscan_details``, with one value for each row.

    Attributes
    ----------
    labels : int64
        The row's cluster, or -1 for noise.
    probabilities : float64
        The strength of membership, from 0 for noise to 1 for a cluster's densest rows.
    outlier_scores : float64
        GLOSH, from 0 for the densest rows nearby to 1.
    reaches : float64
        The height below which something that joins this row is in its cluster; 0 for noise.
    """

    labels: Array
    probabilities: Array
    outlier_scores: Array
    reaches: Array


def chosen_clusters(tree: Condensed, selection: Selection) -> Array:
    """For each cluster, the chosen one that holds it, or -1."""
    count = len(tree.parents)
    if selection.method == "leaf":
        is_wanted = np.bincount(tree.parents, minlength=count) == 0
    else:
        # The root only ever keeps the rows that reach its split.
        sizes = np.append(tree.sizes[1:][tree.parents[1:] == 0].sum(), tree.sizes[1:])
        is_wanted = sizes <= (selection.max_size or math.inf)
        is_wanted[0] &= bool(selection.allows_root)
        _keep_stable(tree.parents, _stabilities(tree), np.zeros(count), is_wanted)
    owners = np.empty(count, np.int64)
    _find_owners(tree.parents, is_wanted, owners)
    if selection.epsilon:
        is_wanted = owners == np.arange(count)
        is_final = (tree.births > selection.epsilon) | ((tree.parents == 0) & (not selection.allows_root))
        _climb(tree.parents, is_final, is_wanted & (tree.births < selection.epsilon), is_wanted)
        _find_owners(tree.parents, is_wanted, owners)
    return owners


def details(tree: Condensed, selection: Selection) -> Details:
    groups = chosen_clusters(tree, selection)[tree.homes]
    # Identical rows are infinitely dense, which would leave every other row a strength of 0 and a score of 1.
    deaths = np.full(len(tree.parents), np.inf)
    np.minimum.at(deaths, tree.homes, np.where(tree.exits > 0, tree.exits, np.inf))
    np.minimum.at(deaths, tree.parents, tree.births)
    reaches = tree.births[groups]
    if groups[0] == 0:
        lowest = min(deaths[0], tree.exits[tree.homes == 0].min(initial=np.inf))
        reaches[:] = np.nextafter(selection.epsilon or lowest, np.inf)
        groups[tree.exits >= reaches] = NOISE
    is_member = groups != NOISE
    probabilities = _share(deaths[groups], tree.exits) * is_member
    _take_lowest_below(tree.parents, deaths)
    scores = 1 - _share(deaths[tree.homes], tree.exits)
    return Details(by_first_row(groups), probabilities, scores, np.where(is_member, reaches, 0.0))


def _share(deaths: Array, exits: Array) -> Array:
    """Each row's density as a share of a greater one."""
    return np.divide(deaths, exits, out=np.ones(len(exits)), where=exits > deaths)


def _stabilities(tree: Condensed) -> Array:
    """For each cluster, the range of densities over which it holds each row, summed."""
    unit = math.sqrt(tree.exits.max(initial=0, where=tree.exits < np.inf)) or 1.0
    with np.errstate(divide="ignore", over="ignore"):
        born, left = (np.minimum(unit / heights, _DENSEST) for heights in (tree.births, tree.exits))
    shed = np.bincount(tree.homes, left - born[tree.homes], len(born))
    return shed + np.bincount(tree.parents, tree.sizes * (born - born[tree.parents]), len(born))


@kernel
def _keep_stable(parents: Array, stabilities: Array, below: Array, is_wanted: Array) -> None:
    """Excess of mass: a cluster stays wanted unless the best choice below it is more stable."""
    for cluster in range(len(parents) - 1, -1, -1):
        is_wanted[cluster] &= below[cluster] <= stabilities[cluster] * _TIE
        below[parents[cluster]] += stabilities[cluster] if is_wanted[cluster] else below[cluster]


@kernel
def _find_owners(parents: Array, is_wanted: Array, owners: Array) -> None:
    owners[0] = NOISE
    for cluster in range(len(parents)):
        above = owners[parents[cluster]]
        owners[cluster] = cluster if above == NOISE and is_wanted[cluster] else above


@kernel
def _climb(parents: Array, is_final: Array, is_climbing: Array, is_wanted: Array) -> None:
    """Want the nearest final ancestor of each climbing cluster."""
    for cluster in range(len(parents) - 1, -1, -1):
        if is_climbing[cluster] and is_final[cluster]:
            is_wanted[cluster] = True
        elif is_climbing[cluster]:
            is_climbing[parents[cluster]] = True


@kernel
def _take_lowest_below(parents: Array, heights: Array) -> None:
    for cluster in range(len(parents) - 1, 0, -1):
        heights[parents[cluster]] = min(heights[parents[cluster]], heights[cluster])
