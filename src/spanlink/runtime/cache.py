"""Machine code on disk. Trouble with it only ever costs a compilation.

numba's own cache ends a run on a full disk or a damaged index, and ignores a folder that it cannot write to. This one
has no index. Each signature of a function is one file, named by a digest of everything that its code depends on, so
processes and installations can share a folder.
"""

import contextlib
import hashlib
import pickle
import secrets
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folders() -> list[Path]:
    """Code is read from any of these, and written to the first that takes it."""
    config: Any = numba.config
    first = Path(config.CACHE_DIR, "spanlink") if config.CACHE_DIR else Path(__file__).parents[1] / "__pycache__"
    return [first, Path(AppDirs("numba", appauthor=False).user_cache_dir, "spanlink")]


class DiskCache(NullCache):
    """Takes the place of a compiled function's cache. ``digest`` must change whenever its machine code would."""

    def __init__(self, name: str, digest: bytes) -> None:
        self._name, self._digest = name, digest

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature):
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                checksum, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
                if hashlib.sha256(code).digest() == checksum:
                    context.refresh()
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses, which hold in this process alone
            return
        code = dumps(compiled._reduce())
        for path in self._paths(signature):
            with contextlib.suppress(OSError):
                _write(path, hashlib.sha256(code).digest() + code)
                return

    def _paths(self, signature: Any) -> list[Path]:
        key = hashlib.sha256(self._digest + repr(signature).encode()).hexdigest()[:24]
        return [folder / f"{self._name}-{key}.nbc" for folder in cache_folders()]


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{secrets.token_hex(8)}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
