"""How much memory there is, so that a job that cannot fit is refused before it starts."""

import math
import os
from pathlib import Path

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_SMALL = 2**26  # bytes, which any process that has loaded numba can spare


def require_memory(size: float, job: str, advice: str) -> None:
    """Refuse a job that needs at least ``size`` bytes, if that is more than the machine or its container has."""
    if size > _SMALL and size > (limit := memory_limit()):
        raise MemoryError(f"{job} needs at least {size / 1e9:,.1f} GB, but there are {limit / 1e9:,.1f} GB; {advice}")


def memory_limit() -> float:
    """In bytes. Windows does not promise more memory than it has, so there an allocation fails by itself."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf]
    for path in _CONTAINER_LIMITS:
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdecimal():  # or else "max"
            limits.append(int(text))
    return min(limits)
