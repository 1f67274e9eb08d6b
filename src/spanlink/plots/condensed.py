"""HDBSCAN's condensed tree. Each cluster is as wide as the rows that it holds at each height."""

from typing import Any

import numpy as np

from spanlink.plots.canvas import Band, HeightAxis, View, add_bands, add_names, axes, bands, running_counts
from spanlink.plots.groups import OTHER, PALETTE, Groups
from spanlink.runtime.buckets import buckets
from spanlink.runtime.compile import Array
from spanlink.tree.condensed import Condensed
from spanlink.tree.cuts import NOISE
from spanlink.tree.selection import Selection, chosen_clusters, details

_MOST_CLUSTERS = 1000  # the others would be thinner than a pixel
_NAMES_ACROSS = 50  # that fit side by side


def condensed_tree(view: View, ax: Any, condensed: Condensed, selection: Selection) -> Any:
    tree, (parents, births, sizes, homes, exits) = view.tree, condensed
    labels, owners = details(condensed, selection).labels, chosen_clusters(condensed, selection)
    clusters = Groups(labels, np.arange(labels.max() + 1))
    colours = view.colours(clusters)
    members = np.flatnonzero(labels != NOISE)
    a_member = np.zeros(len(parents), np.int64)  # of each chosen cluster
    a_member[owners[homes[members]]] = members

    drawn = np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]  # so each comes after its parent
    rows, starts = buckets(homes, len(parents))
    passed_on = np.bincount(parents[1:], sizes[1:], len(parents))
    splits = np.full(len(parents), np.inf)
    splits[parents[1:]] = births[1:]
    totals = _colour_totals(condensed, drawn, colours.of_rows)

    ax = axes(ax)
    axis = HeightAxis(view, ax, "y")
    free: dict[int, float] = {}  # where each cluster's next child starts
    shapes: list[Band] = []
    places: dict[int, tuple[float, float]] = {}
    for cluster, total in zip(drawn.tolist(), totals, strict=True):
        middle = free.get(parents[cluster], 0) + sizes[cluster] / 2
        free[parents[cluster]] = middle + sizes[cluster] / 2
        free[cluster] = middle - passed_on[cluster] / 2
        shed = rows[starts[cluster] : starts[cluster + 1]]
        shed = shed[np.argsort(exits[shed])]
        steps = axis.steps(exits[shed])
        counts = running_counts(colours.of_rows[shed], np.append(0, steps + 1))
        widths = counts + (total - counts[-1])
        if view.color_by is None:  # above a chosen cluster, its rows are not in it yet
            own = OTHER if owners[cluster] == NOISE else colours.of_rows[a_member[owners[cluster]]]
            widths = widths.sum(axis=1, keepdims=True) * (np.arange(len(PALETTE)) == own)
        low = min(splits[cluster], exits[shed].min(initial=np.inf))
        heights = np.minimum(np.concatenate([[low], exits[shed[steps]], [births[cluster]]]), axis.top)
        shapes += bands(middle, heights, widths)
        has_room = all(abs(middle - x) * _NAMES_ACROSS > tree.n_rows for x, _ in places.values())
        if owners[cluster] == cluster and has_room and low < axis.top:
            places[labels[a_member[cluster]]] = middle, heights[-1]

    add_bands(ax, shapes, edgecolors="face", linewidths=0.4 if view.color_by is None else 0)
    names = add_names(ax, view, clusters, places)
    ax.set(xlim=(0, tree.n_rows), xlabel=f"rows; {len(clusters.values):,} clusters are chosen")
    return axis.finish(names if view.color_by is None else colours.legend() + names)


def _colour_totals(condensed: Condensed, drawn: Array, colours: Array) -> Array:
    """For each drawn cluster, how many of all its rows have each colour."""
    nearest = condensed.parents.copy()  # becomes the nearest drawn cluster at or above each
    nearest[drawn] = drawn
    while not np.array_equal(nearest, further := nearest[nearest]):
        nearest = further
    places = np.zeros(len(nearest), np.int64)
    places[drawn] = np.arange(len(drawn))
    cells = places[nearest[condensed.homes]] * len(PALETTE) + colours
    totals = np.bincount(cells, minlength=len(drawn) * len(PALETTE)).reshape(len(drawn), -1)
    for place in range(len(drawn) - 1, 0, -1):
        totals[places[condensed.parents[drawn[place]]]] += totals[place]
    return totals
