"""A forest as Newick text."""

import numpy as np

from spanlink.runtime.compile import Array, kernel
from spanlink.tree.dendrogram import merges
from spanlink.tree.fold import Edges


def newick(edges: Edges, names: list[str]) -> str:
    """One line for each tree. A branch is as long as the difference in height of its two ends."""
    size = len(names)
    for row, name in enumerate(names):
        if "\n" in name or "\r" in name:
            raise ValueError(f"the name of row {row}, {name!r}, has a line break, which Newick cannot hold")
    children, sizes = merges(edges.ends, size)
    places, brackets = np.full(len(sizes), -1), np.zeros(len(sizes), np.int64)
    _place(children, sizes, places, brackets)
    lengths = np.full(len(sizes), -1.0)
    lengths[places[children]] = edges.weights[:, None] - np.append(np.zeros(size), edges.weights)[children]

    # A node has four parts: its name or closing bracket, a colon, its length, and a comma if it is a first child.
    parts = np.empty((len(sizes), 4), object)
    parts[:] = np.array([")", ":", "", ""], object)
    rows = np.argsort(places[:size])
    leaves = zip(brackets[rows].tolist(), np.array(names, object)[rows].tolist(), strict=True)
    parts[places[rows], 0] = ["(" * count + "'" + name.replace("'", "''") + "'" for count, name in leaves]
    parts[:, 2] = list(map(repr, lengths.tolist()))
    parts[places[children[:, 0]], 3] = ","
    parts[lengths < 0, 1:3] = ";", "\n"
    return "".join(parts.ravel().tolist())


@kernel
def _place(children: Array, sizes: Array, places: Array, brackets: Array) -> None:
    """Each node's place in the text, which is after its children, and the brackets that open just before it."""
    rows, placed = len(sizes) - len(children), 0
    for node in range(len(sizes) - 1, -1, -1):
        if places[node] < 0:  # a root
            placed += 2 * sizes[node] - 1
            places[node] = placed - 1
        if node >= rows:
            first, second = children[node - rows, 0], children[node - rows, 1]
            places[first], places[second] = places[node] - 2 * sizes[second], places[node] - 1
            brackets[first] = brackets[node] + 1
