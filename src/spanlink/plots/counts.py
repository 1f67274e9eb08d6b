"""The number of clusters against the height of the cut."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from spanlink.fitted import Fitted
from spanlink.plots.canvas import HeightAxis, View, axes
from spanlink.plots.groups import PALETTE, Colours, Groups
from spanlink.runtime.compile import Array
from spanlink.tree.dendrogram import leaf_order, merges
from spanlink.tree.fold import Edges

Curve = tuple[int, str, Array]  # its position in the palette, its name, and its count at each height


def cluster_counts(view: View, ax: Any, least_sizes: list[int]) -> Any:
    tree = view.tree
    colours = None if view.color_by is None else Colours.of(Groups.of("color_by", view.color_by, tree.n_rows))
    ax = axes(ax)
    axis = HeightAxis(view, ax, "x")
    end = min(axis.top, tree.max_distance)
    heights = np.concatenate([[0], tree.heights[tree.heights < end], [end]])
    heights = np.append(0, heights[axis.steps(heights)])
    curves = _by_size(tree, heights, least_sizes) if colours is None else _by_colour(tree, heights, colours)
    lines = [
        ax.step(heights, np.where(counts > 0, counts, np.nan), where="post", label=name, color=PALETTE[colour])[0]
        for colour, name, counts in curves
        if counts.any()
    ]
    name = "clusters" if colours is None else "clusters that hold rows of each label"
    ax.set(ylim=(0.8, 1.5 * tree.n_rows), yscale="log", ylabel=name)
    return axis.finish(lines)


def _by_size(tree: Fitted, heights: Array, least_sizes: list[int]) -> Iterator[Curve]:
    children, sizes = merges(tree.edges, tree.n_rows)
    merged = np.searchsorted(tree.heights, heights, "right")
    for place, least in enumerate(least_sizes):
        is_large = (sizes >= least).astype(np.int8)
        changes = is_large[tree.n_rows :] - is_large[children[:, 0]] - is_large[children[:, 1]]
        counts = np.cumsum(np.append(tree.n_rows * (least == 1), changes))[merged]
        yield place % len(PALETTE), "all clusters" if least == 1 else f"of {least:,} rows or more", counts


def _by_colour(tree: Fitted, heights: Array, colours: Colours) -> Iterator[Curve]:
    """Along the leaf order of one colour's rows, a cluster starts at each gap that is higher than the cut."""
    order = leaf_order(Edges(tree.edges, tree.heights), tree.n_rows)
    in_order = colours.of_rows[order.leaves]
    for colour, name in colours.names.items():
        gaps = np.sort(order.gaps_among(np.flatnonzero(in_order == colour)))
        yield colour, name, len(gaps) - np.searchsorted(gaps, heights, "right")
