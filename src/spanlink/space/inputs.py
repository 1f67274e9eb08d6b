"""From a user's data, metric and metric options to a space."""

from typing import Any

from spanlink.kernels.workers import Workers
from spanlink.space.space import Space

METRIC_OPTIONS = ("p", "packed", "missing", "max_missing")


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that belong to the metric, and the rest."""
    own = {name: value for name, value in options.items() if name in METRIC_OPTIONS}
    return own, {name: value for name, value in options.items() if name not in own}


def open_space(X: Any, metric: Any, options: dict[str, Any], workers: Workers) -> Space:
    if options:
        raise ValueError(f"metric {metric!r} has no option {next(iter(options))!r}")
    return Space(X, metric, workers)
