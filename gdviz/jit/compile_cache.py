"""A disk cache of numba's machine code, verified before loading. Importing this module imports numba."""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from gdviz.utils import atomic

CHECKSUM_BYTES = hashlib.sha256().digest_size


class VerifiedCache(FunctionCache):  # type: ignore[misc]
    """A numba cache that ignores errors: a full disk or a corrupt file must not stop a run."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        prefix = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = ChecksummedFiles(prefix, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached overload for `signature`, or None on a cache miss or any error."""
        with suppress(Exception):
            # `super().load_overload` would first import all of the compiler's dependencies, including SciPy.
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Cache `result` for `signature`, ignoring any error."""
        with suppress(Exception):
            super().save_overload(signature, result)


class ChecksummedFiles:
    """One checksummed file per cache key, replacing numba's index and numbered data files.

    numba passes corrupt machine code to LLVM, which crashes or computes wrong results. Concurrent processes
    can also assign the same file number to two signatures.
    """

    def __init__(self, prefix: Path, source_stamp: object) -> None:
        self._prefix = prefix
        self._version = repr((numba.__version__, source_stamp)).encode()

    def load(self, key: object) -> Any:
        """Return the entry for `key`, or None if it is stale or corrupt. Raise OSError if it is missing."""
        content = self._get_path(key).read_bytes()
        checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if checksum != self._compute_checksum(payload):
            return None
        stored_key, entry = pickle.loads(payload)
        return entry if stored_key == key else None

    def save(self, key: object, entry: Any) -> None:
        """Write `entry` for `key` atomically, prefixed with its checksum."""
        payload = dumps((key, entry))
        with atomic.open_atomic(self._get_path(key)) as file:
            file.write(self._compute_checksum(payload) + payload)

    def _get_path(self, key: object) -> Path:
        return Path(f"{self._prefix}.{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}.nbc")

    def _compute_checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._version + payload).digest()
