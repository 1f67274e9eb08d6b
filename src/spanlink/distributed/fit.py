"""The stages of a fit on Dask, in the order of the local ones."""

from spanlink.distributed.cores import make_exact
from spanlink.distributed.links import link_groups
from spanlink.distributed.pairs import verify_blocks
from spanlink.distributed.regions import draft_regions
from spanlink.methods.effort import Effort
from spanlink.methods.run import Run
from spanlink.methods.verify import Scope
from spanlink.runtime.compile import Array
from spanlink.space.remote import RemoteSpace


def draft_and_verify(run: Run, effort: Effort, scope: Scope, given_bounds: Array | None) -> float:
    space, given = run.space, run.forest.edges
    assert isinstance(space, RemoteSpace)
    drafted, bounds = draft_regions(run, space, effort)
    run.forest.add(drafted)
    link_groups(run, space, effort.depth.near_groups)
    if run.min_samples > 1:
        bounds = bounds if given_bounds is None else bounds.clip(max=given_bounds)
        scope = scope._replace(floor=max(scope.floor, effort.core_floor(bounds)))
        found = [given, drafted, run.forest.edges, make_exact(run, space, bounds, scope.floor)]
        run.restart(bounds)
        for edges in found:
            run.forest.add(edges)
    run.workers.progress.stage("verifying", 1)
    return max(verify_blocks(run, space, scope, effort.pairs_per_row), scope.floor)
