"""Thresholds given as similarities. In floats, 1 - 0.8 is less than 1/5, yet a pair at 4/5 must merge at 0.8."""

import math
from typing import Any

from spanlink.runtime.arguments import real_number
from spanlink.runtime.errors import InputError, Parameter

_LEAST_SIMILARITY = {"jaccard": 0.0, "cosine": -1.0, "correlation": -1.0}  # the metrics that are 1 - a similarity
ROUNDING = 2.0**-50  # of a similarity, of one minus it, and of such a distance, together


def height_of(name: str, similarity: Any, metric: str, instead: str) -> float:
    """One minus a similarity. ``instead`` names the argument that other metrics take."""
    if metric not in _LEAST_SIMILARITY:
        problem = f" needs one of {', '.join(_LEAST_SIMILARITY)}, not {metric}; use "
        raise InputError(Parameter(name), problem, Parameter(instead))
    return 1 - real_number(name, similarity, _LEAST_SIMILARITY[metric], 1)


def with_margin(height: float, metric: str) -> float:
    """How far up a forest must be built, or proven, to be cut at the similarity that this height stands for."""
    return height + 2 * ROUNDING if metric in _LEAST_SIMILARITY else height


def find_ceiling(metric: str, max_distance: Any, min_similarity: Any) -> float:
    """The height up to which a fit builds its forest."""
    if min_similarity is None:
        return math.inf if max_distance is None else with_margin(real_number("max_distance", max_distance), metric)
    if max_distance is not None:
        raise InputError("give ", Parameter("max_distance"), " or ", Parameter("min_similarity"), ", not both")
    return with_margin(height_of("min_similarity", min_similarity, metric, "max_distance"), metric)
