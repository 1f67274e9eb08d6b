"""From a user's data, metric and metric options to a space."""

from typing import Any

from spanlink.runtime.workers import Workers
from spanlink.space.graph import GraphSpace
from spanlink.space.matrix import MatrixSpace
from spanlink.space.metrics.names import METRIC_OPTIONS, PRECOMPUTED, find_metric
from spanlink.space.space import Space
from spanlink.space.sparse import SparseSpace
from spanlink.space.validation import is_sparse


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that belong to a metric, and the rest."""
    own = {name: value for name, value in options.items() if name in METRIC_OPTIONS}
    return own, {name: value for name, value in options.items() if name not in own}


def open_space(X: Any, metric: Any, options: dict[str, Any], workers: Workers) -> Space:
    if type(X).__module__.startswith("dask"):
        from spanlink.space.remote import RemoteSpace

        return RemoteSpace(X, metric, options, workers)
    metric = find_metric(metric, options)
    if metric is PRECOMPUTED:
        return (GraphSpace if is_sparse(X) else MatrixSpace)(X, metric, workers)
    return (SparseSpace if is_sparse(X) else Space)(X, metric, workers)
