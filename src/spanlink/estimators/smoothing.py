"""Neighbour smoothing, which opens gaps between topics that touch, so that a spanning tree can find them."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted, validate_data

from spanlink.neighbours import nearest
from spanlink.runtime.arguments import whole_number
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers
from spanlink.space.inputs import open_space
from spanlink.space.space import Space
from spanlink.space.validation import as_rows, naming_rows
from spanlink.tables.frames import as_data

_ROWS_PER_NEIGHBOUR = 10  # among fewer, the means would draw all rows to one place
_SAME = 1e-4  # unit rows this close differ only by the rounding of their float32 projections


class NeighborSmoothing(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Replace each row, several times over, by the mean of itself and its neighbours. Use it ahead of Genie or HDBSCAN.

    It is for rows that are compared by cosine, such as embeddings. They are scaled to unit length, centred, and
    reduced to their principal directions. Two rows are neighbours if either is among the other's nearest there.
    Identical rows count once. The result has rows of unit length, but a row of zeros, which has no direction, stays so.

    Parameters
    ----------
    n_neighbors : int
        The nearest rows that each row is linked to, but at most a tenth of all. A topic with fewer rows is drawn into
        the topics around it.
    n_components : int
        The principal directions that are kept, at most.
    n_iter : int
        How many times the mean is taken.
    random_state : int or None
        Seeds the search for the principal directions.
    n_jobs : int or None
        As in ``spanlink.fit``.

    Attributes
    ----------
    embedding_ : (n_samples, n_components) float32 or float64
        The smoothed rows, as ``fit_transform`` returns them.
    """

    _columns: list[str] | None = None  # of a frame, those that were used

    def __init__(
        self,
        n_neighbors: int = 15,
        *,
        n_components: int = 48,
        n_iter: int = 6,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.n_iter = n_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Smooth the rows of ``X`` into ``embedding_``, and return this estimator. ``y`` is ignored."""
        k, rounds = whole_number("n_neighbors", self.n_neighbors, 1), whole_number("n_iter", self.n_iter, 0)
        count = whole_number("n_components", self.n_components, 1)
        with Workers(self.n_jobs) as workers:
            rows, space = self._distinct_rows(X, workers, reset=True)
            # For a sparse matrix, PCA finds fewer directions than it has rows and columns.
            count = min(count, *rows.shape)
            rows = rows.toarray() if sparse.issparse(rows) and count == min(rows.shape) else rows
            with np.errstate(divide="ignore", invalid="ignore"):  # rows of one direction have no variance to explain
                self._pca = PCA(count, random_state=self.random_state).set_output(transform="default").fit(rows)
            self._reduced = smoothed = self._reduce(rows)
        self._k = k = min(k, len(smoothed) // _ROWS_PER_NEIGHBOUR)
        if k:
            links = _links(nearest(smoothed, k=k, n_jobs=self.n_jobs)[1], smoothed)
            links = links.maximum(links.T) + sparse.eye_array(len(smoothed), dtype=smoothed.dtype)
            for _ in range(rounds):
                smoothed = normalize(links @ smoothed)
        self._smoothed, self._n_features_out = smoothed, count
        self.embedding_ = _for_each_row(smoothed, rows, space)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit on ``X``, and return its smoothed rows. ``y`` is ignored."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Array:
        """Give each row of ``X`` the mean result of its nearest fitted rows. A fitted row gets its own again."""
        check_is_fitted(self, "embedding_")
        with Workers(self.n_jobs) as workers:
            rows, space = self._distinct_rows(X, workers, reset=False)
            reduced = self._reduce(rows)
        distances, neighbours = nearest(self._reduced, reduced, max(self._k, 1), n_jobs=self.n_jobs)
        means = normalize(_links(neighbours, self._smoothed) @ self._smoothed)
        return _for_each_row(np.where(distances[:, :1] < _SAME, self._smoothed[neighbours[:, 0]], means), rows, space)

    def _distinct_rows(self, X: Any, workers: Workers, reset: bool) -> tuple[Any, Space]:
        """Scaled to unit length, with the space that says which of them each row of X is."""
        if np.ma.is_masked(X):
            as_rows(X)  # its error says where
        data = as_data(X, "cosine", {}, None if reset else self._columns)
        if reset:
            self._columns = data.columns if hasattr(X, "columns") else None
        checks = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}
        rows = validate_data(self, data.rows, reset=reset, **checks)
        with naming_rows(data.ids):
            space = open_space(rows, "euclidean", {}, workers)
        # Scaling by the largest value first keeps the squares within the range of floats.
        return normalize(normalize(rows[space.source], "max", copy=False), copy=False), space

    def _reduce(self, rows: Any) -> Array:
        reduced = self._pca.transform(rows)
        # A row at the centre of all has no direction from there, and so is given one.
        reduced[np.linalg.norm(reduced, axis=1) == 0, 0] = 1
        return normalize(reduced)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.transformer_tags.preserves_dtype = True, ["float64", "float32"]
        return tags


def _links(neighbours: Array, rows: Array) -> Any:
    """The sparse matrix that adds up each query's (queries, k) neighbours among some rows."""
    count, k = neighbours.shape
    entries = np.ones(count * k, rows.dtype), neighbours.ravel(), k * np.arange(count + 1)
    return sparse.csr_array(entries, (count, len(rows)))


def _for_each_row(results: Array, rows: Any, space: Space) -> Array:
    is_zero = np.ravel((rows != 0).sum(axis=1)) == 0
    return np.where(is_zero[:, None], 0, results)[space.point_of]
