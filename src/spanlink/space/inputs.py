"""From a user's data, metric and metric options to a space."""

from typing import Any

from spanlink.kernels.workers import Workers
from spanlink.space.space import Space


def open_space(X: Any, metric: Any, options: dict[str, Any], workers: Workers) -> Space:
    return Space(X, metric, workers)
