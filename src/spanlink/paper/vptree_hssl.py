"""VPTree-HSSL, the exact baseline of Okkels et al. (section 2.2): Schubert's heap of searchers over a VP-tree.

Each searcher yields in ascending order, so the heap does too, and the merges are Kruskal's on the complete graph.
"""

import math

from spanlink.methods.cores import use_exact_cores
from spanlink.methods.run import Run
from spanlink.paper.hssl import hssl_merges
from spanlink.paper.vptree import TreeSearchers, plant

_HELD = 16  # neighbours that a searcher finds at a time, at 12 bytes each. With fewer, it must search again more often.


def vptree_hssl(run: Run) -> float:
    space, workers, size = run.space, run.workers, run.forest.size
    if not space.metric.triangle:
        raise ValueError(
            f'"vptree-hssl" needs the triangle inequality, which the metric {space.metric.name!r} does not promise; '
            "use the exact algorithm"
        )
    if size == 1:
        return 0.0
    codes = run.encode(pairs_per_row=math.inf)
    if run.min_samples > 1:
        use_exact_cores(run, codes)
    tree = plant(space, codes, run.rng, workers)
    searchers = TreeSearchers.start(tree, _HELD, run.forest.cores, float(run.ceiling), workers)
    run.offer(hssl_merges(searchers, size, workers))
    return 0.0
