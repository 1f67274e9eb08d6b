"""The result of a fit, and the clusters that can be read from it."""

import functools
import os
from typing import Any

import numpy as np

from spanlink.fitted import Fitted
from spanlink.runtime.arguments import real_number, whole_number
from spanlink.runtime.compile import Array
from spanlink.runtime.errors import InputError, Parameter
from spanlink.runtime.workers import Workers
from spanlink.space.pairs import row_distances
from spanlink.space.validation import is_sparse
from spanlink.storage import read_tree, write_tree
from spanlink.tree.condensed import Condensed, condense
from spanlink.tree.cuts import (
    NOISE,
    as_labels,
    merged_clusters,
    with_noise_assigned,
    with_previous_numbers,
    without_small,
)
from spanlink.tree.dendrogram import components
from spanlink.tree.exports import newick
from spanlink.tree.genie import genie
from spanlink.tree.levels import Level, levels, usual_heights
from spanlink.tree.membership import membership_vectors
from spanlink.tree.numbering import first_unused, remembering
from spanlink.tree.selection import Details, Selection, details
from spanlink.tree.similarity import ROUNDING, checked_distance, height_of
from spanlink.tree.summary import summary


class Hierarchy(Fitted):
    """A single-linkage tree or forest, as ``fit`` and ``load`` return it. It is read-only, and does not hold the rows.

    ``cut``, ``hdbscan`` and ``genie`` give labels. These are int64: clusters are numbered from 0 in the order of their
    first rows, and -1 is noise.

    Attributes
    ----------
    edges : (n_rows - n_components, 2) int64
        Pairs of rows, i < j, in the order in which they merge.
    heights : (n_rows - n_components,) float64
        Ascending. Each is the true distance of its edge, or with ``min_samples`` its mutual reachability.
    n_rows, metric, min_samples, algorithm
        As fitted.
    checksum : str
        Of the rows' values and order, whatever their dtype.
    exact_above : float
        Every cut at this height or higher, up to ``max_distance``, is proven to equal the exact tree's. 0.0 if the
        tree is exact; inf if nothing is proven.
    exact_below : float
        Every cut at this height or lower is proven likewise. ``max_distance`` if the tree is exact; -inf if nothing
        is proven.
    max_distance : float
        The forest was only built up to and including this height. inf if it was built to the top.
    metric_options : dict
        The metric's keywords, as plain JSON values.
    ids : (n_rows,) str, or None
        The rows' names.
    """

    def cut(
        self,
        n_clusters: Any = None,
        *,
        distance: Any = None,
        similarity: Any = None,
        min_cluster_size: int = 1,
        assign_noise: bool = False,
        previous: Any = None,
        next_label: int | None = None,
    ) -> Array:
        """Labels from one level of the tree, or an (n_rows, k) array of them from a sequence of k levels.

        Parameters
        ----------
        n_clusters : int or sequence
            Exactly this many clusters, counted before small ones become noise.
        distance : float or sequence
            Join what is at this distance or less.
        similarity : float or sequence
            Join what is this similar or more, under jaccard, dice, cosine or correlation.
        min_cluster_size : int
            Smaller clusters become noise.
        assign_noise : bool
            Give each noise row the cluster that the tree joins it to first. The clusters keep their numbers.
        previous : array, optional
            Earlier labels of the first rows, with a column for each level. Their numbers are kept: where clusters
            have merged, that of the largest. ``merged`` lists those. A retired number is not used again.
        next_label : int, optional
            With ``previous``, new clusters are numbered from here, or from above all of its labels if that is higher.
            Labels that were cut with ``previous`` carry it as an attribute; for others it is their number of rows.
        """
        name, values = _one_of(n_clusters=n_clusters, distance=distance, similarity=similarity)
        is_single = np.ndim(values) == 0
        counts = [self.merges_at(**{name: level}) for level in ([values] if is_single else values)]
        if not counts:
            raise ValueError(f"{name} is an empty sequence")
        min_cluster_size = whole_number("min_cluster_size", min_cluster_size, 1)
        unused = 0 if next_label is None else whole_number("next_label", next_label, 0, 2**62)
        if previous is not None:
            earlier = self._earlier(previous, () if is_single else (len(counts),)).reshape(-1, len(counts))
            unused = first_unused(previous) if next_label is None else unused

        columns = np.empty((len(counts), self.n_rows), np.int64)
        for column, count in enumerate(counts):
            labels = without_small(components(self.edges[:count], self.n_rows), min_cluster_size)
            if assign_noise:
                labels = with_noise_assigned(labels, self.edges)
            if previous is not None:
                before = earlier[:, column]
                labels = with_previous_numbers(labels, before, max(unused, before.max(initial=-1) + 1))
            columns[column] = labels
        labels = columns[0] if is_single else columns.T
        return labels if previous is None else remembering(labels, max(unused, int(earlier.max(initial=-1)) + 1))

    def merges_at(self, n_clusters: Any = None, *, distance: Any = None, similarity: Any = None) -> int:
        """How many of the edges, from the first, lie inside the clusters of one cut.

        Give one of ``n_clusters``, ``distance`` and ``similarity``, as in ``cut``, but as a single number.
        """
        name, level = _one_of(n_clusters=n_clusters, distance=distance, similarity=similarity)
        if name == "n_clusters":
            if whole_number(name, level, 1, self.n_rows) < self.n_components:
                problem = f" is {level}, but this is a forest of {self.n_components:,} components"
                raise InputError(Parameter(name), problem)
            return self.n_rows - int(level)
        if name == "distance":
            height = needed = checked_distance(name, level, self.metric)
        else:
            height = height_of(name, level, self.metric, "distance")
            # A saved forest may have no margin. Built up to 0.2 it holds the pairs at 4/5, but not up to 1 - 0.8.
            height, needed = height + ROUNDING, round(height, 15)
        if needed > self.max_distance:
            limit = Parameter("max_distance", self.max_distance)
            raise InputError(f"cannot cut at {name} {level}: the tree was built up to ", limit)
        return int(np.searchsorted(self.heights, height, "right"))

    def preview(self, *, distance: Any = None, similarity: Any = None, n_pairs: int = 3) -> list[Level]:
        """Show what cuts at several thresholds would give, to help in choosing one.

        Parameters
        ----------
        distance, similarity : float or sequence, optional
            The thresholds, as in ``cut``. By default, up to nine distances, most of them near the bottom of the tree.
        n_pairs : int
            How many of the longest links that each cut accepts to report.

        Returns
        -------
        list of Level
            One for each threshold.
        """
        if distance is not None and similarity is not None:
            raise ValueError("give distance or similarity, not both")
        name, values = ("distance", distance) if similarity is None else ("similarity", similarity)
        thresholds = usual_heights(self.heights, self.max_distance) if values is None else np.ravel(values).tolist()
        counts = [self.merges_at(**{name: threshold}) for threshold in thresholds]
        return levels(self._forest, self.n_rows, thresholds, counts, whole_number("n_pairs", n_pairs, 0))

    def merged(self, previous: Any, labels: Any) -> dict[int, list[int]]:
        """For each cluster of ``labels`` that holds rows of several ``previous`` clusters, the numbers of those."""
        return merged_clusters(self._earlier(previous, ()), self._labels(labels))

    def hdbscan(
        self,
        min_cluster_size: int = 5,
        *,
        cluster_selection_method: str = "eom",
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool = False,
        assign_noise: bool = False,
    ) -> Array:
        """HDBSCAN's labels, with the ``min_samples`` of the fit.

        Parameters
        ----------
        min_cluster_size : int
            Smaller branches are not clusters. At least 2.
        cluster_selection_method : "eom" or "leaf"
            The most stable clusters (excess of mass), or the finest.
        cluster_selection_epsilon : float
            Clusters that split below this height stay together.
        max_cluster_size : int, optional
            "eom" chooses no larger cluster, though ``cluster_selection_epsilon`` may still join some.
        allow_single_cluster : bool
            Whether the root may be chosen.
        assign_noise : bool
            As in ``cut``.
        """
        return self.hdbscan_details(
            min_cluster_size,
            cluster_selection_method=cluster_selection_method,
            cluster_selection_epsilon=cluster_selection_epsilon,
            max_cluster_size=max_cluster_size,
            allow_single_cluster=allow_single_cluster,
            assign_noise=assign_noise,
        ).labels

    def hdbscan_details(
        self,
        min_cluster_size: int = 5,
        *,
        cluster_selection_method: str = "eom",
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool = False,
        assign_noise: bool = False,
    ) -> Details:
        """HDBSCAN's labels, with each row's probability and outlier score, as ``Details``.

        ``min_cluster_size``, ``cluster_selection_method``, ``cluster_selection_epsilon``, ``max_cluster_size``,
        ``allow_single_cluster`` and ``assign_noise`` are as in ``hdbscan``. Assigned noise keeps a probability of 0.
        """
        selection = Selection(
            cluster_selection_method, cluster_selection_epsilon, max_cluster_size, allow_single_cluster
        )
        found = details(self.condensed(min_cluster_size), selection)
        return found._replace(labels=with_noise_assigned(found.labels, self.edges)) if assign_noise else found

    def membership_vectors(self, X: Any, details: Details, *, metric: Any = None, n_jobs: int | None = None) -> Array:
        """An (n_rows, n_clusters) array of each row's shares in the clusters of ``hdbscan_details``. They sum to 1.

        ``details`` is the result of that method. ``X`` is the fitted data; ``metric`` and ``n_jobs`` are as in
        ``verify``.
        """
        if self.metric == "precomputed" and is_sparse(X):
            raise ValueError("membership vectors need each row's distance to every cluster, which a sparse graph lacks")
        labels = np.where(details.reaches > 0, self._labels(details.labels), NOISE)
        with Workers(n_jobs) as workers:
            measure = functools.partial(row_distances, self._space(X, workers, metric), workers=workers)
            return membership_vectors(self._forest, labels, labels, details.probabilities, measure)

    def condensed(self, min_cluster_size: int = 5) -> Condensed:
        """HDBSCAN's condensed tree, whose clusters have at least ``min_cluster_size`` rows.

        The components of a forest split from its root at an infinite height.
        """
        return condense(self._forest, self.n_rows, whole_number("min_cluster_size", min_cluster_size, 2))

    def genie(self, n_clusters: int, *, gini_threshold: float = 0.3) -> Array:
        """Genie's labels: clusters of more even sizes than a cut gives, with no noise.

        Parameters
        ----------
        n_clusters : int
            Exactly this many clusters.
        gini_threshold : float
            From 0 to 1. A lower value makes the sizes more even, and 1 is a plain cut.
        """
        threshold = real_number("gini_threshold", gini_threshold, 0, 1)
        return genie(self._forest, self.n_rows, self.n_rows - self.merges_at(n_clusters), threshold)

    def summary(self, labels: Any, X: Any = None, *, metric: Any = None, n_jobs: int | None = None) -> dict[str, Array]:
        """Describe each cluster. Noise is left out.

        Parameters
        ----------
        labels : (n_rows,) int
            Each row's cluster, or -1.
        X, metric, n_jobs : optional
            As in ``verify``. The fitted data is needed only for ``radius``.

        Returns
        -------
        dict of columns, with an entry for each cluster
            ``label``, ``size``, ``representative`` (the row at the centre of the cluster's part of the tree) and
            ``longest_link`` (the longest edge inside it, or 0). Given ``X``, also ``radius`` (the distance from the
            representative to the farthest member).
        """
        labels = self._labels(labels)
        table = summary(self._forest, labels)
        if X is not None:
            rows = np.flatnonzero(labels != NOISE)
            clusters, table["radius"] = np.searchsorted(table["label"], labels[rows]), np.zeros(len(table["label"]))
            centres = table["representative"][clusters]
            with Workers(n_jobs) as workers:
                distances = row_distances(self._space(X, workers, metric), rows, centres, workers)
            np.maximum.at(table["radius"], clusters, distances * (rows != centres))
        return table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file for ``spanlink.load``. If that fails, whatever was at ``path`` stays as it was."""
        write_tree(self, path)

    def to_newick(self, names: Any = None) -> str:
        """Newick text, with a line for each component. Leaves are named by ``names``, the ids or the row numbers."""
        if names is None:
            names = range(self.n_rows) if self.ids is None else self.ids.tolist()
        names = [str(name) for name in names]
        if len(names) != self.n_rows:
            raise ValueError(f"there are {len(names):,} names for {self.n_rows:,} rows")
        return newick(self._forest, names)

    def to_table(self) -> dict[str, Array]:
        """The edges as columns: ``source``, ``target``, ``height`` and, with ids, ``source_id`` and ``target_id``."""
        source, target = self.edges.T.copy()
        names = {} if self.ids is None else {"source_id": self.ids[source], "target_id": self.ids[target]}
        return {"source": source, "target": target, "height": self.heights.copy(), **names}

    def to_sparse(self) -> Any:
        """The edges as an upper-triangular SciPy CSR array. An edge of height 0 is a stored zero."""
        from scipy.sparse import csr_array

        return csr_array((self.heights, tuple(self.edges.T.astype(np.int32))), shape=(self.n_rows, self.n_rows))

    def plot(
        self,
        ax: Any = None,
        *,
        n_clusters: int | None = None,
        distance: float | None = None,
        similarity: float | None = None,
        max_leaves: int = 48,
        color_by: Any = None,
        names: Any = None,
        min_height: float | None = None,
        max_height: float | None = None,
    ) -> Any:
        """Draw the dendrogram, folded to ``max_leaves`` branches, with a cut in colour. Returns the Axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.
        n_clusters, distance, similarity : optional
            The cut to show, as in ``cut``, but as a single number.
        max_leaves : int
            The most leaves to draw. A leaf that stands for a branch shows its number of rows.
        color_by : sequence, optional
            A label for each row, such as its country or its cluster. None, NaN, "" and -1 are grey.
        names : mapping or sequence, optional
            The clusters' names by their labels. Or a name for each row: a cluster takes that of its representative.
        min_height, max_height : float, optional
            Draw only this range of heights.
        """
        from spanlink.plots.canvas import View
        from spanlink.plots.dendrogram import dendrogram

        merged = None
        if any(level is not None for level in (n_clusters, distance, similarity)):
            merged = self.merges_at(n_clusters, distance=distance, similarity=similarity)
        height = distance if similarity is None else 1 - similarity
        view = View(self, color_by, names, min_height, max_height)
        return dendrogram(view, ax, merged, height, whole_number("max_leaves", max_leaves, 1, 10_000))

    def plot_condensed(
        self,
        min_cluster_size: int = 5,
        ax: Any = None,
        *,
        cluster_selection_method: str = "eom",
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool = False,
        color_by: Any = None,
        names: Any = None,
        min_height: float | None = None,
        max_height: float | None = None,
    ) -> Any:
        """Draw the condensed tree, with the clusters that ``hdbscan`` chooses in colour. Returns the Axes.

        Parameters
        ----------
        min_cluster_size, cluster_selection_method, cluster_selection_epsilon, max_cluster_size, allow_single_cluster
            As in ``hdbscan``.
        ax, color_by, names, min_height, max_height
            As in ``plot``.
        """
        from spanlink.plots.canvas import View
        from spanlink.plots.condensed import condensed_tree

        selection = Selection(
            cluster_selection_method, cluster_selection_epsilon, max_cluster_size, allow_single_cluster
        )
        view = View(self, color_by, names, min_height, max_height)
        return condensed_tree(view, ax, self.condensed(min_cluster_size), selection)

    def plot_cluster_counts(
        self,
        ax: Any = None,
        *,
        min_cluster_sizes: Any = (1, 2, 10, 100),
        color_by: Any = None,
        min_height: float | None = None,
        max_height: float | None = None,
    ) -> Any:
        """Draw the number of clusters against the height of the cut. Returns the Axes.

        Parameters
        ----------
        min_cluster_sizes : sequence of int
            Each gets a line, which counts the clusters of at least that size.
        color_by : sequence, optional
            A label for each row. Each label then gets a line, which counts the clusters that hold such rows.
        ax, min_height, max_height
            As in ``plot``.
        """
        from spanlink.plots.canvas import View
        from spanlink.plots.counts import cluster_counts

        sizes = [whole_number("min_cluster_sizes", size, 1) for size in min_cluster_sizes]
        return cluster_counts(View(self, color_by, None, min_height, max_height), ax, sizes)

    def plot_spanning_tree(
        self,
        labels: Any = None,
        ax: Any = None,
        *,
        clusters: Any = None,
        color_by: Any = None,
        names: Any = None,
        min_height: float | None = None,
        max_height: float | None = None,
    ) -> Any:
        """Draw the minimum spanning tree of some clusters, with ids and edge lengths. Returns the Axes.

        Parameters
        ----------
        labels : sequence, optional
            Each row's cluster, as a number or a text. By default, each component is a cluster.
        clusters : sequence, optional
            The labels to draw. By default, the largest clusters.
        min_height, max_height : float, optional
            Rows linked at ``min_height`` (0) or less share a node. Edges longer than ``max_height`` are left out.
        ax, color_by, names
            As in ``plot``.
        """
        from spanlink.plots.canvas import View
        from spanlink.plots.spanning import spanning_tree

        return spanning_tree(View(self, color_by, names, min_height, max_height), ax, labels, clusters)

    def _labels(self, values: Any) -> Array:
        labels = as_labels("labels", values)
        if labels.shape != (self.n_rows,):
            raise ValueError(f"labels must have one entry for each of the {self.n_rows:,} rows; got {labels.shape}")
        return labels

    def _earlier(self, values: Any, columns: tuple[int, ...]) -> Array:
        labels = as_labels("previous", values)
        if labels.ndim == 0 or labels.shape[1:] != columns or len(labels) > self.n_rows:
            raise ValueError(
                f"previous must label the first rows, with a shape of at most {(self.n_rows, *columns)} and one column "
                f"for each level; got {labels.shape}"
            )
        return labels


def load(path: str | os.PathLike[str]) -> Hierarchy:
    """Read the hierarchy that ``Hierarchy.save`` wrote at ``path``.

    Nothing in the file is run. A damaged file, or one of another kind, raises a ValueError that names the cause.
    """
    return Hierarchy(**read_tree(path))


def _one_of(**choices: Any) -> tuple[str, Any]:
    given = [(name, value) for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise ValueError("give exactly one of n_clusters, distance and similarity")
    return given[0]
