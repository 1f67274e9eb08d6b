"""Plots of a hierarchy. Each draws a bounded number of shapes, however many rows there are."""

import math
from typing import Any

import numpy as np

from spanlink.fitted import Fitted
from spanlink.runtime.buckets import buckets
from spanlink.runtime.compile import Array
from spanlink.tree.condensed import Condensed
from spanlink.tree.cuts import NOISE
from spanlink.tree.dendrogram import components, merges
from spanlink.tree.fold import Edges
from spanlink.tree.outline import Stem, outline
from spanlink.tree.selection import Selection, chosen_clusters

try:
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection, PolyCollection
except ImportError as error:
    raise ImportError("plots need matplotlib: install spanlink with its plot extra") from error

_PALETTE = [colormaps["tab10"](index) for index in range(10) if index != 7]  # without its grey
_INK, _GREY = "0.25", "0.72"
_STEPS = 256  # heights that are told apart along one shape
_MOST_CLUSTERS = 1000  # of a condensed tree; the others would be thinner than a pixel
_LONGEST_NAME = 24


def dendrogram(tree: Fitted, ax: Any, merged: int | None, cut: float | None, max_leaves: int) -> Any:
    """The first ``merged`` edges lie under the cut. Without a height, it is drawn halfway to the next edge."""
    top, size = _top(tree), tree.n_rows
    stems, heights = outline(Edges(tree.edges, tree.heights), size, max_leaves, size - 1 - (merged or size - 1))
    if merged is not None and cut is None:
        cut = (heights[merged - 1] if merged else 0.0) / 2 + min(heights[merged], top) / 2
    level = -math.inf if cut is None else min(cut, top)
    labels = components(tree.edges[: merged or 0], size)
    leaves = sorted((stem for stem in stems if stem.lower < 0), key=lambda stem: stem.x)
    shown = dict.fromkeys(labels[stem.row] for stem in leaves)
    colours = {label: _PALETTE[number % len(_PALETTE)] for number, label in enumerate(shown)}

    lines: list[tuple[Any, Any]] = []
    wedges: list[tuple[Any, Any]] = []
    for stem in stems:
        colour = colours[labels[stem.row]]
        low, high = heights[stem.lower] if stem.lower >= 0 else 0.0, heights[stem.upper]
        if low == math.inf:
            continue
        lines.append(([(stem.x, low), (stem.x, min(high, top))], _INK))
        if merged is not None and stem.lower < merged:
            lines.append(([(stem.x, low), (stem.x, min(high, level))], colour))
        if high < math.inf:
            lines.append(([(stem.x, high), (stem.upper_x, high)], colour if stem.upper < (merged or 0) else _INK))
        joins = heights[stem.twigs]
        joins = joins[joins < math.inf]
        if len(joins) and stem.lower < 0:
            wedges.append((_wedge(stem, joins, min(high, top)), _GREY))
            if level > joins[0]:
                wedges.append((_wedge(stem, joins, min(high, level)), colour))
        elif len(joins):
            ticks = joins[np.unique(np.floor(joins / top * _STEPS), return_index=True)[1]]
            lines[:0] = [([(stem.x, y), (stem.x + 0.3, y)], colour if y <= level else _GREY) for y in ticks]

    ax = _axes(ax)
    ax.add_collection(PolyCollection([shape for shape, _ in wedges], facecolors=[colour for _, colour in wedges]))
    ax.add_collection(LineCollection([line for line, _ in lines], colors=[c for _, c in lines], linewidths=1))
    names = [_leaf_name(tree, stem, heights) for stem in leaves]
    ax.set_xticks(range(len(leaves)), names, rotation=90, fontsize="x-small", parse_math=False, usetex=False)
    ax.tick_params(axis="x", length=0)
    ax.set(xlim=(-1, len(leaves)), ylim=(0, top))
    ax.set_xlabel(_what_is_folded(tree, stems, heights), fontsize="small")
    if merged is not None:
        ax.axhline(level, color=_INK, linestyle="--", linewidth=0.8, label=f"cut: {size - merged:,} clusters")
    return _finish(tree, ax, "y")


def _wedge(stem: Stem, joins: Array, high: float) -> Array:
    """A folded branch, as wide at each height as the share of its rows that have joined."""
    heights = np.linspace(joins[0], high, _STEPS)
    return _shape(stem.x, 0.8 * stem.sizes[np.searchsorted(joins, heights, "right")] / stem.sizes[len(joins)], heights)


def _shape(middle: float, widths: Array, heights: Array) -> Array:
    sides = np.append(middle - widths / 2, middle + widths[::-1] / 2)
    return np.column_stack([sides, np.append(heights, heights[::-1])])


def _rows_at_top(stem: Stem, heights: Array) -> int:
    """Other components are not counted."""
    return int(stem.sizes[np.count_nonzero(heights[stem.twigs] < math.inf)])


def _what_is_folded(tree: Fitted, stems: list[Stem], heights: Array) -> str:
    along = sum(_rows_at_top(stem, heights) - stem.sizes[0] for stem in stems if stem.lower >= 0)
    hidden = tree.n_components - 1 - sum(heights[stem.upper] == math.inf for stem in stems[:-1]) // 2
    notes = {
        "(rows in a folded branch)": any(stem.lower < 0 and _rows_at_top(stem, heights) > 1 for stem in stems),
        f"{along:,} rows join at the ticks": along,
        f"{hidden:,} smaller components are not drawn": hidden,
    }
    return "; ".join(note for note, applies in notes.items() if applies)


def _leaf_name(tree: Fitted, stem: Stem, heights: Array) -> str:
    rows = _rows_at_top(stem, heights)
    if rows > 1:
        return f"({rows:,})"
    name = str(stem.row) if tree.ids is None else " ".join(tree.ids[stem.row].split())
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def condensed_tree(tree: Fitted, ax: Any, condensed: Condensed, selection: Selection) -> Any:
    """Each cluster is as wide as the rows that it holds at each height, and stands on its children."""
    top, (parents, births, sizes, homes, exits) = _top(tree), condensed
    owners = chosen_clusters(condensed, selection)
    drawn = np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]  # so each comes after its parent
    rows, starts = buckets(homes, len(parents))
    passed_on = np.bincount(parents[1:], sizes[1:], len(parents))
    splits = np.full(len(parents), np.inf)
    splits[parents[1:]] = births[1:]

    free: dict[int, float] = {}  # where each cluster's next child starts
    colours: dict[int, Any] = {NOISE: _GREY}
    shapes, faces = [], []
    for cluster in drawn.tolist():
        middle = free.get(parents[cluster], 0) + sizes[cluster] / 2
        free[parents[cluster]] = middle + sizes[cluster] / 2
        free[cluster] = middle - passed_on[cluster] / 2
        shed = np.sort(exits[rows[starts[cluster] : starts[cluster + 1]]])
        low = min(splits[cluster], shed.min(initial=top))
        heights = np.linspace(low, min(births[cluster], top), _STEPS)
        shapes.append(_shape(middle, passed_on[cluster] + np.searchsorted(shed, heights, "right"), heights))
        faces.append(colours.setdefault(owners[cluster], _PALETTE[(len(colours) - 1) % len(_PALETTE)]))

    ax = _axes(ax)
    ax.add_collection(PolyCollection(shapes, facecolors=faces, edgecolors=faces, linewidths=0.4))
    chosen = np.count_nonzero(owners == np.arange(len(owners)))
    ax.set(xlim=(0, tree.n_rows), ylim=(0, top), xlabel=f"rows; chosen clusters ({chosen:,}) in colour")
    return _finish(tree, ax, "y")


def cluster_counts(tree: Fitted, ax: Any, least_sizes: list[int]) -> Any:
    ax, top, size = _axes(ax), _top(tree), tree.n_rows
    children, sizes = merges(tree.edges, size)
    end = min(top, tree.max_distance)
    heights = tree.heights if len(tree.heights) <= 16 * _STEPS else np.linspace(0, end, 16 * _STEPS)
    heights = np.concatenate([[0], heights, [end]])
    merged = np.searchsorted(tree.heights, heights, "right")
    for least in least_sizes:
        is_large = (sizes >= least).astype(np.int8)
        changes = is_large[size:] - is_large[children[:, 0]] - is_large[children[:, 1]]
        counts = np.cumsum(np.append(size * (least == 1), changes))[merged]
        if counts.any():
            label = "all clusters" if least == 1 else f"of {least:,} rows or more"
            ax.step(heights, np.where(counts > 0, counts, np.nan), where="post", label=label)
    ax.set(xlim=(0, top), ylim=(0.8, 1.5 * size), yscale="log", ylabel="clusters")
    return _finish(tree, ax, "x")


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(9, 4.5), layout="constrained")[1]


def _top(tree: Fitted) -> float:
    """Where the axis of heights ends."""
    return 1.05 * float(tree.heights.max(initial=0)) or 1.0


def _finish(tree: Fitted, ax: Any, axis: str) -> Any:
    """Name the axis of heights, and shade those at which an approximate tree is not proven."""
    name = f"{tree.metric} distance" if tree.min_samples == 1 else f"mutual reachability ({tree.metric})"
    getattr(ax, f"set_{axis}label")(name, parse_math=False, usetex=False)
    if not tree.is_exact:
        top, shade = _top(tree), ax.axhspan if axis == "y" else ax.axvspan
        low, high = min(max(tree.exact_below, 0), top), min(tree.exact_above, top)
        shade(low, high, color="#fbf3df", zorder=0, label=f"approximate: not proven from {low:.4g} to {high:.4g}")
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize="small")
    return ax
