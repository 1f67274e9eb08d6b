"""What the plots share: the range of heights, the axis that shows it, the legend, and shapes in bands of colour."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import FormatStrFormatter, SymmetricalLogLocator

from spanlink.fitted import Fitted
from spanlink.plots.groups import PALETTE, PLAIN_TEXT, Colours, Groups, cluster_names
from spanlink.runtime.arguments import real_number
from spanlink.runtime.compile import Array
from spanlink.runtime.errors import InputError, Parameter

_STEPS = 256  # heights that are told apart along the axis
_SQUEEZED = 0.1  # what lies in this share of a linear axis cannot be read
_LONGEST_MARK, _MOST_ENTRIES = 10, 30
BACKING = {"facecolor": "white", "alpha": 0.85, "edgecolor": "none", "pad": 0.5}  # of text that may lie on a line

Band = tuple[Array, int]  # a polygon, and its position in the palette


@dataclass(frozen=True)
class View:
    """The arguments that every plot takes."""

    tree: Fitted
    color_by: Any
    names: Any
    min_height: float | None
    max_height: float | None

    def __post_init__(self) -> None:
        for name in ("min_height", "max_height"):
            if getattr(self, name) is not None:
                real_number(name, getattr(self, name))
        if self.low > self.ceiling:
            low, high = Parameter("min_height"), Parameter("max_height")
            raise InputError(low, f", {self.min_height}, is above ", high, f", {self.max_height}")

    @property
    def low(self) -> float:
        return self.min_height or 0.0

    @property
    def ceiling(self) -> float:
        return math.inf if self.max_height is None else self.max_height

    def colours(self, clusters: Groups, rows: Any = slice(None)) -> Colours:
        """Of some rows, by ``color_by`` or else by their clusters."""
        groups = clusters if self.color_by is None else Groups.of("color_by", self.color_by, self.tree.n_rows)
        return Colours.of(groups._replace(labels=groups.labels[rows]))


class HeightAxis:
    """The x or y axis of a plot. It turns logarithmic above ``focus`` if what lies below would be too flat to read."""

    def __init__(self, view: View, ax: Any, direction: str, focus: float | None = None) -> None:
        self._tree, self._ax, self._direction = view.tree, ax, direction
        heights, self.low = view.tree.heights, view.low
        highest = view.ceiling if view.ceiling < math.inf else float(heights.max(initial=0))
        self.top = self.low + 1.03 * (highest - self.low) if highest > self.low else 2 * self.low or 1.0
        self._axis = getattr(ax, f"{direction}axis")
        positive = heights[np.searchsorted(heights, 0, "right") :]
        if len(positive) and view.min_height is None and view.max_height is None:
            focus = np.quantile(positive, 0.25) if focus is None else max(focus, positive[0])
            if focus < _SQUEEZED * self.top:
                getattr(ax, f"set_{direction}scale")("symlog", linthresh=focus)
                self._axis.set_major_locator(SymmetricalLogLocator(linthresh=focus, base=10, subs=[1, 3]))
                self._axis.set_major_formatter(FormatStrFormatter("%g"))

    def steps(self, heights: Array) -> Array:
        """Of some ascending heights, the positions of the last at each step of the axis."""
        scale = self._axis.get_transform().transform
        start, end = scale(np.array([self.low, self.top]))
        levels = np.ceil((scale(np.clip(heights, self.low, self.top)) - start) / (end - start) * _STEPS)
        return np.flatnonzero(np.diff(levels, append=math.inf))

    def finish(self, legend: list[Any]) -> Any:
        """Name the axis, shade the heights at which an approximate tree is not proven, and return the Axes."""
        tree, ax = self._tree, self._ax
        name = f"{tree.metric} distance" if tree.min_samples == 1 else f"mutual reachability ({tree.metric})"
        is_linear = self._axis.get_scale() == "linear"
        self._axis.set_label_text(name if is_linear else f"{name} (logarithmic scale)", **PLAIN_TEXT)
        low, high = min(max(tree.exact_below, 0), self.top), min(tree.exact_above, self.top)
        if not tree.is_exact and low < high:
            shade = ax.axhspan if self._direction == "y" else ax.axvspan
            label = f"approximate: not proven\nfrom {low:.4g} to {high:.4g}"
            legend = [*legend, shade(low, high, color="#fbf3df", zorder=0, label=label)]
        ax.set(**{f"{self._direction}lim": (self.low, self.top)})
        ax.spines[["top", "right"]].set_visible(False)
        add_legend(ax, legend)
        return ax


def axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(10, 6), layout="constrained")[1]


def add_legend(ax: Any, entries: list[Any]) -> None:
    if entries:
        legend = ax.legend(entries, [""] * len(entries), loc="upper left", bbox_to_anchor=(1, 1), fontsize="x-small")
        legend.set_frame_on(False)
        for text, entry in zip(legend.get_texts(), entries, strict=True):
            text.set(text=entry.get_label(), **PLAIN_TEXT)


def add_names(ax: Any, view: View, clusters: Groups, places: dict[int, tuple[float, float]]) -> list[Any]:
    """Write each cluster's name just below its place, and return entries for the legend.

    Long names would cover the picture, so those of the largest clusters go in the legend, under their numbers.
    """
    largest = clusters.by_size()
    labels = largest[np.isin(largest, list(places))].tolist()
    marks, legend = cluster_names(view.tree, clusters, view.names, labels), []
    if any(len(name) > _LONGEST_MARK for name in marks):
        entries = sorted(zip(labels[:_MOST_ENTRIES], marks, strict=False))
        legend = [Patch(color="none", label=f"{label}: {name}") for label, name in entries]
        marks = list(map(str, labels[:_MOST_ENTRIES]))
    style = {"rotation": 90 * any(len(mark) > 2 for mark in marks), "ha": "center", "va": "top", "size": "x-small"}
    for label, mark in zip(labels, marks, strict=False):
        ax.annotate(mark, places[label], (0, -2), textcoords="offset points", bbox=BACKING, **style, **PLAIN_TEXT)
    return legend


def running_counts(colours: Array, stops: Array) -> Array:
    """For each of some ascending stops, how many of ``colours[:stop]`` are of each colour."""
    steps = np.repeat(np.arange(len(stops)), np.diff(stops, prepend=0))
    counts = np.bincount(steps * len(PALETTE) + colours[: len(steps)], minlength=len(stops) * len(PALETTE))
    return counts.reshape(len(stops), -1).cumsum(axis=0)


def bands(middle: float, heights: Array, widths: Array) -> Iterator[Band]:
    """An upright shape in which each colour is ``widths[k, colour]`` wide, from ``heights[k]`` to the next height."""
    rights = middle + widths.cumsum(axis=1) - widths.sum(axis=1, keepdims=True) / 2
    ys = heights.repeat(2)[1:-1]
    for colour in np.flatnonzero(widths.any(axis=0)).tolist():
        right, width = rights[:, colour].repeat(2), widths[:, colour].repeat(2)
        yield np.column_stack([np.append(right - width, right[::-1]), np.append(ys, ys[::-1])]), colour


def add_bands(ax: Any, shapes: list[Band], **style: Any) -> None:
    faces = [PALETTE[colour] for _, colour in shapes]
    ax.add_collection(PolyCollection([shape for shape, _ in shapes], facecolors=faces, **style))
