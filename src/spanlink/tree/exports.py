"""A forest as Newick text."""

import numpy as np

from spanlink.tree.dendrogram import merges
from spanlink.tree.fold import Edges


def newick(edges: Edges, names: list[str]) -> str:
    """One line for each tree. A branch is as long as the difference in height of its two ends."""
    size = len(names)
    for row, name in enumerate(names):
        if "\n" in name or "\r" in name:
            raise ValueError(f"the name of row {row}, {name!r}, has a line break, which Newick cannot hold")
    children, _ = merges(edges.ends, size)
    heights = np.append(np.zeros(size), edges.weights)
    lengths = np.full(len(heights), -1.0)
    lengths[children] = edges.weights[:, None] - heights[children]

    texts = ["'" + name.replace("'", "''") + "'" for name in names] + [")"] * len(children)
    endings = [";\n" if length < 0 else f":{length!r}" for length in lengths.tolist()]
    firsts, seconds = children.T.tolist()
    for first in firsts:
        endings[first] += ","
    # A merge waits as its complement while its children are written.
    parts, waiting = [], np.flatnonzero(lengths < 0).tolist()
    while waiting:
        node = waiting.pop()
        while node >= size:
            parts.append("(")
            waiting += (~node, seconds[node - size])
            node = firsts[node - size]
        node = max(node, ~node)
        parts += (texts[node], endings[node])
    return "".join(parts)
