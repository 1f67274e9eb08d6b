"""A forest as Newick text."""

import re

import numpy as np

from spanlink.runtime.compile import Array, kernel
from spanlink.tree.dendrogram import merges
from spanlink.tree.fold import Edges

# Anything but white space and the punctuation of Newick and NEXUS. An underscore stays bare: sample names are full of
# them, Biopython and ete3 read them unchanged, and ete3 would keep the quotes as part of the name.
_BARE_NAME = re.compile(r"""[^\s()\[\]{}:;,='"\\]+""")


def newick(edges: Edges, names: list[str]) -> str:
    """One line for each tree. A branch is as long as the difference in height of its two ends.

    A merge at the same height as its parent is no node of its own, so tied merges become one node with many children.
    """
    size = len(names)
    children, sizes = merges(edges.ends, size)
    lengths = np.full(len(sizes), -1.0)  # a root has none
    lengths[children] = edges.weights[:, None] - np.append(np.zeros(size), edges.weights)[children]
    is_tied = (lengths == 0) & (sizes > 1)
    places, brackets = np.full(len(sizes), -1), np.zeros(len(sizes), np.int64)
    _place(children, sizes, is_tied, places, brackets)

    # A node has four parts: its name or closing bracket, a colon, its length, and a comma if it is a first child.
    parts = np.empty((len(sizes), 4), object)
    parts[:] = np.array([")", ":", "", ""], object)
    nodes = np.empty_like(places)  # in the order of the text
    nodes[places] = np.arange(len(places))
    rows = nodes[nodes < size]
    leaves = zip(brackets[rows].tolist(), np.array(list(map(_quoted, range(size), names)), object)[rows], strict=True)
    parts[nodes < size, 0] = ["(" * count + name for count, name in leaves]
    parts[:, 2] = list(map(repr, lengths[nodes].tolist()))
    parts[places[children[:, 0]], 3] = ","
    parts[places[lengths < 0], 1:3] = ";", "\n"
    parts[places[is_tied], :3] = ""
    return "".join(parts.ravel().tolist())


def _quoted(row: int, name: str) -> str:
    if _BARE_NAME.fullmatch(name):
        return name
    if "\n" in name or "\r" in name:
        raise ValueError(f"the name of row {row}, {name!r}, has a line break, which Newick cannot hold")
    return "'" + name.replace("'", "''") + "'"


@kernel
def _place(children: Array, sizes: Array, is_tied: Array, places: Array, brackets: Array) -> None:
    """Each node's place in the text, which is after its children, and the brackets that open just before it."""
    rows, placed = len(sizes) - len(children), 0
    for node in range(len(sizes) - 1, -1, -1):
        if places[node] < 0:  # a root
            placed += 2 * sizes[node] - 1
            places[node] = placed - 1
        if node >= rows:
            first, second = children[node - rows, 0], children[node - rows, 1]
            places[first], places[second] = places[node] - 2 * sizes[second], places[node] - 1
            brackets[first] = brackets[node] + (not is_tied[node])
