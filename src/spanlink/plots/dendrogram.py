"""The dendrogram, folded to a few branches."""

import math
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from spanlink.plots.canvas import Band, HeightAxis, View, add_bands, add_names, axes, bands, running_counts
from spanlink.plots.groups import GREY, INK, OTHER, PALETTE, PLAIN_TEXT, Groups, row_name
from spanlink.runtime.compile import Array
from spanlink.tree.cuts import NOISE
from spanlink.tree.dendrogram import components
from spanlink.tree.fold import Edges
from spanlink.tree.outline import Outline, Stem, outline

Line = tuple[list[tuple[float, float]], Any]  # its two ends, and its colour

_NARROWEST, _WIDEST = 0.08, 0.9  # of the space between two leaves
_TICK = 0.3


def dendrogram(view: View, ax: Any, merged: int | None, cut: float | None, max_leaves: int) -> Any:
    """The first ``merged`` edges lie under the cut. Without a height, it is drawn halfway to the next edge."""
    tree, size = view.tree, view.tree.n_rows
    labels = np.full(size, NOISE) if merged is None else components(tree.edges[:merged], size)
    clusters = Groups(labels, np.arange(labels.max() + 1))
    colours = view.colours(clusters)
    if merged is not None and cut is None:
        around = np.concatenate([[0], tree.heights, tree.heights[-1:], [0]])
        cut = around[merged] / 2 + around[merged + 1] / 2

    # What joins above max_height stands side by side, as in a forest, and what joins below min_height stays folded.
    edges = Edges(tree.edges, tree.heights).pick(slice(np.searchsorted(tree.heights, view.ceiling, "right")))
    below_cut = len(edges.weights) if merged is None else min(merged, len(edges.weights))
    folded = outline(edges, size, max_leaves, below_cut, int(np.searchsorted(edges.weights, view.low)))
    leaves = sorted((stem for stem in folded.stems if stem.lower < 0), key=lambda stem: stem.x)
    sizes = [_rows_at_top(stem, folded) for stem in leaves]

    ax = axes(ax)
    axis = HeightAxis(view, ax, "y", cut)
    level = math.inf if cut is None else min(cut, axis.top)
    in_order = colours.of_rows[folded.rows]
    add_bands(ax, [band for stem in leaves for band in _wedge(stem, folded, in_order, axis, max(sizes))])
    coloured_to = level if view.color_by is None else math.inf
    lines = [line for stem in folded.stems for line in _lines(stem, folded, in_order, axis, coloured_to)]
    ax.add_collection(LineCollection([ends for ends, _ in lines], colors=[colour for _, colour in lines], linewidths=1))

    names = [f"({n:,})" if n > 1 else row_name(tree, stem.row) for stem, n in zip(leaves, sizes, strict=True)]
    ax.set_xticks(range(len(leaves)), names, rotation=90, fontsize="x-small", **PLAIN_TEXT)
    ax.tick_params(axis="x", length=0)
    ax.set_xlim(-1, len(leaves))
    ax.set_xlabel(_what_is_folded(folded, sizes, size - len(edges.weights)), fontsize="small")
    legend = [] if view.color_by is None else colours.legend()
    if merged is not None:
        # Going up, the last stem of a cluster that starts under the cut is the one that crosses it.
        places = {labels[stem.row]: (stem.x, level) for stem in folded.stems if stem.lower < below_cut}
        legend += add_names(ax, view, clusters, places)
        label = f"cut: {size - merged:,} clusters"
        legend.insert(0, ax.axhline(level, color=INK, linestyle="--", linewidth=0.8, label=label))
    return axis.finish(legend)


def _joins(stem: Stem, folded: Outline) -> Array:
    """The heights of a stem's twigs. Other components are no twigs here."""
    heights = folded.heights[stem.twigs]
    return heights[heights < math.inf]


def _rows_at_top(stem: Stem, folded: Outline) -> int:
    return int(stem.sizes[len(_joins(stem, folded))])


def _wedge(stem: Stem, folded: Outline, colours: Array, axis: HeightAxis, most_rows: int) -> list[Band]:
    """A folded leaf. All share one scale, on which the width grows as the square root of the rows that have joined."""
    joins = _joins(stem, folded)
    if not len(joins):
        return []
    steps = axis.steps(joins)
    rows = stem.sizes[steps + 1]
    whole = _NARROWEST + (_WIDEST - _NARROWEST) * np.sqrt(rows / most_rows)
    widths = running_counts(colours[stem.start :], rows) * (whole / rows)[:, None]
    heights = np.concatenate([joins[:1], joins[steps[1:]], [min(folded.heights[stem.upper], axis.top)]])
    return list(bands(stem.x, heights, widths))


def _lines(stem: Stem, folded: Outline, colours: Array, axis: HeightAxis, coloured_to: float) -> list[Line]:
    """A line has a colour for as long as all its rows share it."""
    low, high = folded.heights[stem.lower] if stem.lower >= 0 else 0.0, folded.heights[stem.upper]
    if low == math.inf:
        return []
    joins, own = _joins(stem, folded), colours[stem.start]
    alike = np.append(colours[stem.start : stem.start + stem.sizes[len(joins)]] == own, False).argmin()
    mixed_from = np.concatenate([[low], joins, [math.inf]])[
        np.searchsorted(stem.sizes[: len(joins) + 1], alike, "right")
    ]
    turn = low if own == OTHER else max(low, min(mixed_from, coloured_to))
    # A leaf's wedge takes the place of its line.
    end = min(joins[0] if len(joins) and stem.lower < 0 else high, axis.top)

    lines: list[Line] = []
    if stem.lower >= 0:
        for step in axis.steps(joins):
            y, twig = joins[step], colours[stem.start + stem.sizes[step] : stem.start + stem.sizes[step + 1]]
            is_coloured = y <= coloured_to and (twig == twig[0]).all()
            lines.append(([(stem.x, y), (stem.x + _TICK, y)], PALETTE[twig[0]] if is_coloured else GREY))
    if turn > low:
        lines.append(([(stem.x, low), (stem.x, min(turn, end))], PALETTE[own]))
    if turn < end:
        lines.append(([(stem.x, turn), (stem.x, end)], INK))
    if high < math.inf:
        is_coloured = own != OTHER and high < mixed_from and high <= coloured_to
        lines.append(([(stem.x, high), (stem.upper_x, high)], PALETTE[own] if is_coloured else INK))
    return lines


def _what_is_folded(folded: Outline, leaf_sizes: list[int], n_components: int) -> str:
    along = sum(_rows_at_top(stem, folded) - stem.sizes[0] for stem in folded.stems if stem.lower >= 0)
    hidden = n_components - 1 - sum(folded.heights[stem.upper] == math.inf for stem in folded.stems[:-1]) // 2
    notes = {
        "(rows in a folded branch)": max(leaf_sizes) > 1,
        f"{along:,} rows join at the ticks": along,
        f"{hidden:,} smaller components are not drawn": hidden,
    }
    return "; ".join(note for note, applies in notes.items() if applies)
