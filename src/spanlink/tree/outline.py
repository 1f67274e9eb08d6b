"""A dendrogram folded to a few branches, for drawing.

Only the merges with the largest smaller sides stay forks. Every other merge is a *twig*: a small branch that joins a
stem. A fork never lies inside a twig, as whatever merges in there has a smaller side still.
"""

from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, kernel
from spanlink.tree.condensed import joined
from spanlink.tree.dendrogram import merges
from spanlink.tree.fold import Edges


class Stem(NamedTuple):
    """An upright line, from a leaf or a fork up to the next fork. Merges are numbered as the edges are."""

    row: int  # one that it holds all the way up
    x: float
    lower: int  # the fork below, or -1
    upper: int  # the fork above, or the number of merges
    upper_x: float
    twigs: Array  # the merges in between
    sizes: Array  # its rows at the bottom, and after each twig


class Outline(NamedTuple):
    stems: list[Stem]
    heights: Array  # of each merge; inf between components, and as a last one above the root


def outline(edges: Edges, size: int, max_leaves: int, top: int) -> Outline:
    """The leaves stand at 0, 1, 2 and so on. The ``top`` merges stay forks, if they need at most half of the leaves."""
    ends, heights = joined(edges, size)
    children, sizes = merges(ends, size)
    rank = sizes[children[:, 1]] * np.int64(size) + np.arange(size - 1)
    if 2 * top <= max_leaves:
        rank[size - 1 - top :] += size * size
    count = min(max_leaves, size) - 1
    forks = np.sort(np.argpartition(-rank, count - 1)[:count]).tolist() if count else []

    heads = np.arange(len(sizes))
    _follow_larger(children, heads)
    leaves = [int(heads[-1])]
    for fork in reversed(forks):
        first, second = heads[children[fork]].tolist()
        leaves.insert(leaves.index(first) + 1, second)
    on_stems = np.flatnonzero(np.isin(heads[size:], leaves))
    stem_heads = heads[size + on_stems]
    paths = {row: on_stems[stem_heads == row] for row in leaves}
    tips = {row: (float(x), -1) for x, row in enumerate(leaves)}

    def stem(row: int, upper: int, upper_x: float) -> Stem:
        (x, lower), path = tips[row], paths[row]
        twigs = path[np.searchsorted(path, lower, "right") : np.searchsorted(path, upper)]
        return Stem(
            row, x, lower, upper, upper_x, twigs, sizes[np.append(row if lower < 0 else size + lower, size + twigs)]
        )

    stems = []
    for fork in forks:
        first, second = heads[children[fork]].tolist()
        x = (tips[first][0] + tips[second][0]) / 2
        stems += [stem(first, fork, x), stem(second, fork, x)]
        tips[first] = x, fork
    return Outline([*stems, stem(leaves[0], size - 1, tips[leaves[0]][0])], np.append(heights, np.inf))


@kernel
def _follow_larger(children: Array, heads: Array) -> None:
    """Each node's head is the leaf that is reached through larger children."""
    for merge in range(len(children)):
        heads[len(children) + 1 + merge] = heads[children[merge, 0]]
