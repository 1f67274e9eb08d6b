"""Thresholds given as similarities. In floats, 1 - 0.8 is less than 1/5, yet a pair at 4/5 must merge at 0.8."""

import math
from typing import Any

from spanlink.runtime.arguments import real_number
from spanlink.runtime.errors import InputError, Parameter

# The metrics that are 1 - a similarity.
_LEAST_SIMILARITY = {"jaccard": 0.0, "dice": 0.0, "cosine": -1.0, "correlation": -1.0}
_SHARES = {"hamming": "columns", "jaccard": "set bits", "dice": "set bits"}  # the metrics that are a share, and of what
ROUNDING = 2.0**-50  # of a similarity, of one minus it, and of such a distance, together


def height_of(name: str, similarity: Any, metric: str, instead: str) -> float:
    """One minus a similarity. ``instead`` names the argument that other metrics take."""
    if metric not in _LEAST_SIMILARITY:
        problem = f" needs one of {', '.join(_LEAST_SIMILARITY)}, not {metric}; use "
        raise InputError(Parameter(name), problem, Parameter(instead))
    return 1 - real_number(name, similarity, _LEAST_SIMILARITY[metric], 1)


def checked_distance(name: str, distance: Any, metric: str) -> float:
    """A threshold. Above 1, a share would join everything, where the user most likely meant a count."""
    height = real_number(name, distance)
    if metric in _SHARES and with_margin(1.0, metric) < height < math.inf:
        labels = "; to count the labels that differ, use ", Parameter("metric", "allelic")
        raise InputError(
            Parameter(name),
            f" is {height:g}, but {metric} is the share of {_SHARES[metric]} that differ, which is at most 1. "
            "Give a share; or to count the bits that differ, as in hashes, use ",
            Parameter("metric", "bits"),
            *labels * (metric == "hamming"),
        )
    return height


def with_margin(height: float, metric: str) -> float:
    """How far up a forest must be built, or proven, to be cut at the similarity that this height stands for."""
    return height + 2 * ROUNDING if metric in _LEAST_SIMILARITY else height


def find_ceiling(metric: str, max_distance: Any, min_similarity: Any) -> float:
    """The height up to which a fit builds its forest."""
    if min_similarity is None:
        height = math.inf if max_distance is None else checked_distance("max_distance", max_distance, metric)
        return with_margin(height, metric)
    if max_distance is not None:
        raise InputError("give ", Parameter("max_distance"), " or ", Parameter("min_similarity"), ", not both")
    return with_margin(height_of("min_similarity", min_similarity, metric, "max_distance"), metric)
