"""The metrics by name."""

import inspect
from collections.abc import Callable
from itertools import chain
from typing import Any

from spanlink.space.codes.measured import MeasuredCoder
from spanlink.space.metrics.bits import BITS, dice, jaccard
from spanlink.space.metrics.categories import HAMMING, allelic
from spanlink.space.metrics.definition import Metric
from spanlink.space.metrics.euclidean import CORRELATION, COSINE, EUCLIDEAN, HAVERSINE, SQEUCLIDEAN
from spanlink.space.metrics.functions import FUNCTION, own_function
from spanlink.space.metrics.minkowski import CHEBYSHEV, CITYBLOCK, minkowski
from spanlink.space.metrics.ratios import BRAYCURTIS, CANBERRA, JENSENSHANNON
from spanlink.space.metrics.whitened import mahalanobis, seuclidean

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
    "seuclidean": seuclidean,
    "mahalanobis": mahalanobis,
    "braycurtis": lambda: BRAYCURTIS,
    "canberra": lambda: CANBERRA,
    "jensenshannon": lambda: JENSENSHANNON,
    "hamming": lambda: HAMMING,
    "jaccard": jaccard,
    "dice": dice,
    "bits": lambda: BITS,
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
        "seuclidean": "se s",
        "mahalanobis": "mahal mah",
        "jensenshannon": "js",
        "hamming": "matching hamm ha h",
        "jaccard": "tanimoto jacc ja j",
    }.items()
    for alias in aliases.split()
}
ON_CATEGORIES = ("hamming", "allelic")  # whose cells are labels
_TAKEN = {name: inspect.signature(define).parameters for name, define in METRICS.items()}
# The metrics that take each option.
METRIC_OPTIONS = {option: [name for name in METRICS if option in _TAKEN[name]] for option in chain(*_TAKEN.values())}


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
        if name not in (owners := METRIC_OPTIONS.get(option, [])):
            owner = f", which belongs to {' and '.join(map(repr, owners))}" if owners else ""
            raise ValueError(f"metric {name or FUNCTION!r} has no option {option!r}{owner}")
    return own_function(metric) if name is None else METRICS[name](**options or {})
