"""A dendrogram folded to a few branches, for drawing.

A branch weighs as much as its largest cluster under the cut. Only the merges whose lighter sides weigh most stay forks,
so the largest clusters get leaves of their own. Every other merge is a *twig*: a branch that joins a stem. A fork never
lies inside a twig, as whatever merges in there has a lighter side still.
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
    start: int  # where its rows start in the outline's order
    x: float
    lower: int  # the fork below, or -1
    upper: int  # the fork above, or the number of merges
    upper_x: float
    twigs: Array  # the merges in between
    sizes: Array  # its rows at the bottom, and after each twig


class Outline(NamedTuple):
    stems: list[Stem]  # each after those below it
    heights: Array  # of each merge; inf between components, and as a last one above the root
    rows: Array  # ordered so that each stem's rows stand together, in the order in which they join it


def outline(edges: Edges, size: int, max_leaves: int, below_cut: int, hidden: int) -> Outline:
    """The leaves stand at 0, 1, 2 and so on, and none of the first ``hidden`` merges is a fork.

    All merges above the first ``below_cut`` stay forks, if they need at most half of the leaves.
    """
    ends, heights = joined(edges, size)
    children, sizes = merges(ends, size)
    weights, heads, starts = sizes.copy(), np.arange(len(sizes)), np.zeros(len(sizes), np.int64)
    _lead_with_heavier(children, sizes, below_cut, weights, heads, starts)
    numbers = np.arange(size - 1)
    rank = (2 * weights[children[:, 1]] + (numbers < below_cut)) * np.int64(size) + numbers
    if 2 * (size - 1 - below_cut) <= max_leaves:
        rank[below_cut:] += size * (size + 2)
    count = min(max_leaves, size - hidden) - 1
    forks = np.sort(hidden + np.argpartition(-rank[hidden:], count - 1)[:count]).tolist() if count else []

    leaves = sorted(heads[[-1, *children[forks, 1]]].tolist(), key=lambda row: starts[row])
    on_stems = np.flatnonzero(np.isin(heads[size:], leaves))
    stem_heads = heads[size + on_stems]
    paths = {row: on_stems[stem_heads == row] for row in leaves}
    tips = {row: (float(x), -1) for x, row in enumerate(leaves)}

    def stem(row: int, upper: int, upper_x: float) -> Stem:
        (x, lower), path = tips[row], paths[row]
        twigs = path[np.searchsorted(path, lower, "right") : np.searchsorted(path, upper)]
        nodes = np.append(row if lower < 0 else size + lower, size + twigs)
        return Stem(row, int(starts[row]), x, lower, upper, upper_x, twigs, sizes[nodes])

    stems = []
    for fork in forks:
        first, second = heads[children[fork]].tolist()
        x = (tips[first][0] + tips[second][0]) / 2
        stems += [stem(first, fork, x), stem(second, fork, x)]
        tips[first] = x, fork
    stems.append(stem(leaves[0], size - 1, tips[leaves[0]][0]))
    rows = np.empty(size, np.int64)
    rows[starts[:size]] = np.arange(size)
    return Outline(stems, np.append(heights, np.inf), rows)


@kernel
def _lead_with_heavier(
    children: Array, sizes: Array, below_cut: int, weights: Array, heads: Array, starts: Array
) -> None:
    """Put each merge's heavier child first. A node's head is then its first leaf, and its start that leaf's place."""
    rows = len(children) + 1
    for merge in range(len(children)):
        first, second = children[merge, 0], children[merge, 1]
        if weights[second] > weights[first]:
            children[merge, 0], children[merge, 1] = second, first
        heads[rows + merge] = heads[children[merge, 0]]
        if merge >= below_cut:
            weights[rows + merge] = weights[children[merge, 0]]
    for merge in range(len(children) - 1, -1, -1):
        starts[children[merge, 0]] = starts[rows + merge]
        starts[children[merge, 1]] = starts[rows + merge] + sizes[children[merge, 0]]
