"""What this installation runs with, for bug reports and benchmarks."""

import platform

import llvmlite
import numba
import numpy as np

import spanlink
from spanlink.runtime.cache import cache_folders
from spanlink.runtime.processors import available, target
from spanlink.runtime.workers import thread_count


def show_config() -> None:
    """Print the versions, the processor, the default number of threads and the cache folders, as for a bug report.

    The line "tile" names the vector instructions with which rows are compared, such as "arm-dotprod".
    """
    facts = {
        "spanlink": spanlink.__version__,
        "python": platform.python_version(),
        **{library.__name__: library.__version__ for library in (np, numba, llvmlite)},
        "system": f"{platform.system()} {platform.machine()}",
        "processor": target()[0],
        "tile": available()[0].name,
        "threads": thread_count(None),
        "cache": ", then ".join(map(str, cache_folders())),
    }
    for name, value in facts.items():
        print(f"{name}: {value}")
