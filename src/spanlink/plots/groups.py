"""Users' values for each row, turned into colours and into names of clusters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from spanlink.fitted import Fitted
from spanlink.runtime.compile import Array
from spanlink.space.metrics.categories import is_empty
from spanlink.tree.cuts import NOISE
from spanlink.tree.fold import Edges
from spanlink.tree.summary import summary

INK, GREY = to_rgb("0.25"), to_rgb("0.75")
# The strong colours come first, and the greys of these tables are left out. Grey is last, for every other row.
PALETTE = [
    *(colormaps["tab20"](2 * hue + pale)[:3] for pale in (0, 1) for hue in range(10) if hue != 7),
    *(colormaps["tab20b"](4 * hue)[:3] for hue in range(5)),
    GREY,
]
OTHER = len(PALETTE) - 1
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a name such as $x$ stays as it is
_LONGEST_NAME = 40


class Groups(NamedTuple):
    """Rows that share a value."""

    labels: Array  # for each row, the position of its value; -1 if it has none
    values: Array  # ascending

    @classmethod
    def of(cls, name: str, given: Any, n_rows: int) -> "Groups":
        """None, NaN, an empty text and -1, which is noise, are no values. All but numbers are compared as text."""
        column = _column(name, given, n_rows)
        if column.dtype.kind in "iuf":
            has_value = (column == column) & (column != NOISE)
        else:
            column = np.array(["" if is_empty(value) else str(value) for value in column], np.dtypes.StringDType())
            has_value = (column != "") & (column != str(NOISE))
        labels = np.full(n_rows, NOISE)
        values, labels[has_value] = np.unique(column[has_value], return_inverse=True)
        return cls(labels, values)

    def name(self, label: int) -> str:
        value = self.values[label]
        return str(int(value) if isinstance(value, np.floating) and value.is_integer() else value)

    def by_size(self) -> Array:
        """The labels that some row has, the commonest first."""
        sizes = np.bincount(self.labels[self.labels != NOISE])
        return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]


class Colours(NamedTuple):
    of_rows: Array  # positions in the palette
    names: dict[int, str]  # of the colours in use, but for grey

    @classmethod
    def of(cls, groups: Groups) -> "Colours":
        """No colour stands for two values. If the palette holds all, each has the same colour in every picture."""
        coloured = groups.by_size()[:OTHER]
        colours = np.full(len(groups.values) + 1, OTHER, np.int8)
        colours[coloured] = coloured if len(groups.values) <= OTHER else np.arange(len(coloured))
        names = {int(colours[label]): shortened(groups.name(label)) for label in np.sort(coloured)}
        return cls(colours[groups.labels], names)

    def legend(self) -> list[Any]:
        names = self.names | ({OTHER: "other or none"} if OTHER in self.of_rows else {})
        return [Patch(color=PALETTE[colour], label=name) for colour, name in names.items()]


def cluster_names(tree: Fitted, clusters: Groups, names: Any, wanted: Any) -> list[str]:
    """For some labels. ``names`` maps a cluster's value to its name, or has a name for each row, or is None."""
    if names is None or isinstance(names, Mapping):
        return [shortened((names or {}).get(clusters.values[label], clusters.name(label))) for label in wanted]
    found = summary(Edges(tree.edges, tree.heights), clusters.labels)
    rows = found["representative"][np.searchsorted(found["label"], wanted)]
    return ["" if is_empty(name) else shortened(name) for name in _column("names", names, tree.n_rows)[rows]]


def row_name(tree: Fitted, row: int) -> str:
    return shortened(row if tree.ids is None else tree.ids[row])


def shortened(name: Any) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def _column(name: str, given: Any, n_rows: int) -> Array:
    column = np.asarray(given)
    if column.shape != (n_rows,):
        raise ValueError(f"{name} must have one value for each of the {n_rows:,} rows; got shape {column.shape}")
    # NumPy would turn a NaN in a list of texts into the text "nan".
    return np.asarray(given, object) if column.dtype.kind == "U" else column
