"""The minimum spanning tree of a few clusters, as outbreak laboratories draw it."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from spanlink.plots.canvas import BACKING, Band, View, add_bands, add_legend, axes
from spanlink.plots.groups import GREY, INK, PALETTE, PLAIN_TEXT, Groups, cluster_names, row_name
from spanlink.plots.layout import places
from spanlink.runtime.compile import Array
from spanlink.tree.dendrogram import components, merges
from spanlink.tree.fold import Edges

_MOST_NODES, _FOLDED_NODES = 150, 30  # more than the first could not be read, and are folded to the second
_USUAL_CLUSTERS, _USUAL_ROWS = 12, 60  # at most, where the user chooses none
_LEAST_RADIUS, _RADIUS, _GREATEST_RADIUS = 0.12, 0.2, 1.0  # the second is one row's; the shortest edge is 1 long
_NAME_WIDTH = 20  # letters in a line


def spanning_tree(view: View, ax: Any, labels: Any, wanted: Any) -> Any:
    tree = view.tree
    clusters = Groups.of("labels", components(tree.edges, tree.n_rows) if labels is None else labels, tree.n_rows)
    chosen = _largest(clusters) if wanted is None else _named(clusters, wanted)
    is_drawn = np.isin(clusters.labels, chosen)
    rows, colours = np.flatnonzero(is_drawn), view.colours(clusters, is_drawn)
    is_kept = is_drawn[tree.edges].all(axis=1) & (tree.heights <= view.ceiling)
    edges = Edges(np.searchsorted(rows, tree.edges[is_kept]), tree.heights[is_kept])
    is_inside, is_folded = _inside_nodes(edges, clusters.labels[rows], view.low)
    nodes = components(edges.ends[is_inside], len(rows))
    ends, heights = nodes[edges.ends[~is_inside]], edges.weights[~is_inside]
    _, firsts, sizes = np.unique(nodes, return_index=True, return_counts=True)
    node_clusters = clusters.labels[rows[firsts]]

    radii = np.maximum(np.sqrt(sizes) * min(_RADIUS, _GREATEST_RADIUS / math.sqrt(sizes.max())), _LEAST_RADIUS)
    centres = places(ends, _lengths(ends, heights, radii), radii)
    counts = np.zeros((len(sizes), len(PALETTE)))
    np.add.at(counts, (nodes, colours.of_rows), 1)

    ax = axes(ax)
    is_inner = node_clusters[ends[:, 0]] == node_clusters[ends[:, 1]]
    ax.add_collection(LineCollection(centres[ends[is_inner]], colors=[INK], linewidths=1, zorder=1))
    ax.add_collection(LineCollection(centres[ends[~is_inner]], colors=[GREY], linestyles="--", zorder=1))
    slices = [band for node in zip(centres, radii, counts, strict=True) for band in _pie(*node)]
    add_bands(ax, slices, edgecolors="white", linewidths=0.4, zorder=2)

    unit = np.min(ax.bbox.size * 72 / ax.figure.dpi / (np.ptp(centres, axis=0) + 4))  # in points
    size = float(np.clip(unit / 2.5, 5, 9))
    text = {"bbox": BACKING, "size": size, **PLAIN_TEXT}
    for (first, second), height in zip(ends, heights, strict=True):
        span = centres[second] - centres[first]
        middle = centres[first] + span * (0.5 + (radii[first] - radii[second]) / (2 * np.hypot(*span)))
        ax.text(*middle, _length(height), ha="center", va="center", color="firebrick", **text)
    titles = {}  # a cluster's name goes with that of its highest node among those with the fewest edges
    if labels is not None or view.names is not None:
        ranked = np.lexsort((-centres[:, 1], np.bincount(ends.ravel(), minlength=len(sizes))))
        for label, title in zip(chosen, cluster_names(tree, clusters, view.names, chosen), strict=True):
            titles[ranked[node_clusters[ranked] == label][0]] = title
    for node, (row, others) in enumerate(zip(rows[firsts], sizes - 1, strict=True)):
        name = textwrap.fill(row_name(tree, row) + (f" +{others:,}" if others else ""), _NAME_WIDTH)
        way = _free_direction(centres, ends, node)
        across, up = np.round(1.3 * way).astype(int)
        side, level = ("center", "left", "right")[across], ("center", "bottom", "top")[up]
        written = ax.text(*centres[node] + way * (radii[node] + 0.04), name, ha=side, va=level, **text)
        if node in titles:
            corner, level = ((1 - across) / 2, -0.2 if up < 0 else 1.2), "top" if up < 0 else "bottom"
            ax.annotate(titles[node], corner, xycoords=written, ha=side, va=level, weight="bold", **text | {"size": 9})

    notes = {
        f"{len(rows):,} of {tree.n_rows:,} rows; edges give the {tree.metric} distance": True,
        f"as mutual reachability with min_samples={tree.min_samples}": tree.min_samples > 1,
        "each node is a folded branch": is_folded,
        f"rows linked at {_length(view.low)} or less share a node": sizes.max() > 1 and not is_folded,
        f"the tree is {tree.guarantee}": not tree.is_exact,
    }
    ax.set_xlabel("; ".join(note for note, applies in notes.items() if applies), size="small", **PLAIN_TEXT)
    ax.update_datalim(np.concatenate([centres - radii[:, None] - 1, centres + radii[:, None] + 1]))
    ax.autoscale_view()
    ax.set(xticks=[], yticks=[], aspect="equal", adjustable="datalim", frame_on=False)
    add_legend(ax, [] if view.color_by is None else colours.legend())
    return ax


def _largest(clusters: Groups) -> Array:
    largest = clusters.by_size()[:_USUAL_CLUSTERS]
    if not len(largest):
        raise ValueError("there is no cluster to draw: all the labels are noise or empty")
    sizes = np.bincount(clusters.labels + 1)[largest + 1]
    return largest[: max(1, np.count_nonzero(np.cumsum(sizes) <= _USUAL_ROWS))]


def _named(clusters: Groups, wanted: Any) -> Array:
    known = {clusters.name(label): label for label in range(len(clusters.values))}
    names = list(dict.fromkeys(map(str, [wanted] if np.isscalar(wanted) else wanted)))
    if not names:
        raise ValueError("clusters is empty; leave it out to draw the largest ones")
    for name in names:
        if name not in known:
            some = ", ".join(map(clusters.name, clusters.by_size()[:5]))
            raise ValueError(f"no row has the label {name!r}; the largest clusters are {some}")
    return np.array([known[name] for name in names])


def _inside_nodes(edges: Edges, labels: Array, height: float) -> tuple[Array, bool]:
    """Which edges lie inside a node, and whether those are more than the ones up to this height.

    Where there would be too many nodes, only the merges with the largest smaller sides stay edges, as in a dendrogram.
    """
    is_inner = labels[edges.ends[:, 0]] == labels[edges.ends[:, 1]]
    is_inside = is_inner & (edges.weights <= height)
    if len(labels) - np.count_nonzero(is_inside) <= _MOST_NODES:
        return is_inside, False
    parts = len(labels) - np.count_nonzero(is_inner)
    if parts > _MOST_NODES:
        raise ValueError(
            f"these clusters fall into {parts:,} unlinked parts, and at most {_MOST_NODES} can be drawn; "
            "choose fewer or smaller clusters, or raise max_height"
        )
    children, sizes = merges(edges.ends[is_inner], len(labels))
    ranked = np.flatnonzero(is_inner)[np.argsort(sizes[children[:, 1]], kind="stable")[::-1]]
    is_inside[ranked[~is_inside[ranked]][max(_FOLDED_NODES - parts, 0) :]] = True
    return is_inside, True


def _lengths(ends: Array, heights: Array, radii: Array) -> Array:
    """From 1 to 2 with the logarithm of the height, and longer where many edges must fit around a node."""
    if not len(heights):
        return heights
    logarithms = np.log(np.maximum(heights, heights.min(where=heights > 0, initial=max(heights[-1], 1))))
    stretch = (logarithms - logarithms[0]) / max(logarithms[-1] - logarithms[0], 1)
    crowding = np.maximum(np.bincount(ends.ravel())[ends].max(axis=1) - 4, 0) / 8
    return 1 + stretch + crowding + radii[ends].sum(axis=1)


def _free_direction(centres: Array, ends: Array, node: int) -> Array:
    """The middle of the widest angle between a node's edges, which is where its name goes."""
    x, y = (centres[ends[:, ::-1][ends == node]] - centres[node]).T
    angles = np.sort(np.arctan2(y, x)) if len(x) else np.array([math.pi / 2])
    gaps = np.diff(angles, append=angles[0] + 2 * math.pi)
    angle = angles[gaps.argmax()] + gaps.max() / 2
    return np.array([math.cos(angle), math.sin(angle)])


def _pie(centre: Array, radius: float, counts: Array) -> Iterator[Band]:
    turns = 2 * math.pi * np.cumsum(np.append(0, counts)) / counts.sum()
    for colour in np.flatnonzero(counts).tolist():
        angles = np.linspace(turns[colour], turns[colour + 1], 40)
        arc = centre + radius * np.column_stack([np.sin(angles), np.cos(angles)])
        yield arc if counts[colour] == counts.sum() else np.vstack([centre, arc]), colour


def _length(height: float) -> str:
    return f"{height:.0f}" if 100 <= height < 1e7 else f"{height:.3g}"
