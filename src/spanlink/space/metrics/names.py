"""The metrics by name."""

import inspect
from collections.abc import Callable
from typing import Any

from spanlink.space.codes.measured import MeasuredCoder
from spanlink.space.metrics.categories import HAMMING, allelic
from spanlink.space.metrics.definition import Metric
from spanlink.space.metrics.euclidean import CORRELATION, COSINE, EUCLIDEAN, HAVERSINE, SQEUCLIDEAN
from spanlink.space.metrics.functions import FUNCTION, own_function
from spanlink.space.metrics.jaccard import jaccard
from spanlink.space.metrics.minkowski import CHEBYSHEV, CITYBLOCK, minkowski

# Its spaces look their distances up.
PRECOMPUTED = Metric("precomputed", lambda a, b: NotImplemented, MeasuredCoder, triangle=False)

# A definition's keyword arguments are the metric's options in ``fit``.
METRICS: dict[str, Callable[..., Metric]] = {
    "euclidean": lambda: EUCLIDEAN,
    "sqeuclidean": lambda: SQEUCLIDEAN,
    "cosine": lambda: COSINE,
    "correlation": lambda: CORRELATION,
    "cityblock": lambda: CITYBLOCK,
    "chebyshev": lambda: CHEBYSHEV,
    "minkowski": minkowski,
    "hamming": lambda: HAMMING,
    "jaccard": jaccard,
    "haversine": lambda: HAVERSINE,
    "allelic": allelic,
    "precomputed": lambda: PRECOMPUTED,
}

# SciPy's and scikit-learn's other names, and the chemists' name for jaccard.
ALIASES = {
    alias: name
    for name, aliases in {
        "euclidean": "l2 euclid eu e",
        "sqeuclidean": "sqeuclid sqe",
        "cosine": "cos",
        "correlation": "co",
        "cityblock": "l1 manhattan cblock cb c",
        "chebyshev": "infinity chebychev cheby cheb ch",
        "minkowski": "p pnorm mi m",
        "hamming": "matching hamm ha h",
        "jaccard": "tanimoto jacc ja j",
    }.items()
    for alias in aliases.split()
}
ON_CATEGORIES = ("hamming", "allelic")  # whose cells are labels
METRIC_OPTIONS = {option: name for name, define in METRICS.items() for option in inspect.signature(define).parameters}


def metric_name(metric: Any) -> str | None:
    """The main spelling of a name, known or not. None for a function."""
    return ALIASES.get(metric.lower(), metric.lower()) if isinstance(metric, str) else None


def find_metric(metric: Any, options: dict[str, Any] | None = None) -> Metric:
    """A metric from its name, or from the user's own function."""
    if isinstance(metric, Metric):
        return metric
    name = metric_name(metric)
    if name == FUNCTION:
        raise ValueError("a tree does not hold the function that it was fitted with; pass the function as metric=")
    if name not in METRICS and not callable(metric):
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(METRICS)}, or pass a function")
    for option in options or {}:
        if METRIC_OPTIONS.get(option, "") != name:
            owner = f", which belongs to {METRIC_OPTIONS[option]!r}" if option in METRIC_OPTIONS else ""
            raise ValueError(f"metric {name or FUNCTION!r} has no option {option!r}{owner}")
    return own_function(metric) if name is None else METRICS[name](**options or {})
