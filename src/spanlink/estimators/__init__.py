"""scikit-learn estimators, which are thin layers over ``fit`` and its flat clusterings, or over ``nearest``."""

from spanlink.estimators.genie import Genie
from spanlink.estimators.hdbscan import HDBSCAN
from spanlink.estimators.single_linkage import SingleLinkage
from spanlink.estimators.smoothing import NeighborSmoothing

__all__ = ["HDBSCAN", "Genie", "NeighborSmoothing", "SingleLinkage"]
