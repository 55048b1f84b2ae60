"""Compiled code on disk. It is only ever an accelerator: whatever goes wrong here counts as a miss.

An entry is one file, named by its key: `_MAGIC`, the SHA-256 of the key and the payload, then the payload.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import tempfile
from pathlib import Path

MAX_BYTES = 512 * 2**20

_MAGIC = b"tileir cache 1\n"
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.(entry|\w+\.partial)")


def folder() -> Path:
    if chosen := os.environ.get("TILEIR_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tileir")


def make_key(*parts: str) -> str:
    """A key for `parts` as this very compiler would translate them."""
    digest = hashlib.sha256(_compiler_digest())
    for part in parts:
        digest.update(hashlib.sha256(part.encode(errors="surrogatepass")).digest())
    return digest.hexdigest()


def load(key: str) -> bytes | None:
    path = folder() / f"{key}.entry"
    try:
        with open(path, "rb") as file:
            header = file.read(len(_header(key, b"")))
            payload = file.read(MAX_BYTES) if header.startswith(_MAGIC) else b""
    except OSError:
        return None
    if header != _header(key, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # eviction goes by this time
    return payload


def store(key: str, payload: bytes) -> None:
    """Readers see the whole entry or none of it, since it gets its name by a rename."""
    place = folder()
    with contextlib.suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(prefix=f"{key}.", suffix=".partial", dir=place)
        try:
            with open(handle, "wb") as file:
                file.write(_header(key, payload) + payload)
            os.replace(partial, place / f"{key}.entry")
        except BaseException:
            os.unlink(partial)
            raise
        _evict(place)


def _header(key: str, payload: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(key.encode() + payload).digest()


def _evict(place: Path) -> None:
    """Remove the least recently used of our files, those of killed writers included, until the rest fit."""
    files = []
    for entry in os.scandir(place):
        if _OUR_FILES.fullmatch(entry.name):
            with contextlib.suppress(OSError):  # another process may be evicting too
                status = entry.stat()
                files.append((status.st_mtime_ns, status.st_size, entry.path))
    excess = sum(size for _, size, _ in files) - MAX_BYTES
    for _, size, path in sorted(files):
        if excess <= 0:
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
        excess -= size


@functools.cache
def _compiler_digest() -> bytes:
    """Covers tileir's source, and the names and sizes of the compiled dialect and of MLIR's libraries."""
    digest = hashlib.sha256()
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("*.py")):
        digest.update(os.fsencode(path)[len(os.fsencode(package)) :] + hashlib.sha256(path.read_bytes()).digest())
    mlir = importlib.util.find_spec("mlir")
    locations = (mlir and mlir.submodule_search_locations) or ()
    libraries = [path for location in locations for path in Path(location).glob("_mlir_libs/*.so*")]
    for path in sorted([*libraries, *package.glob("dialect/*.so")]):
        digest.update(os.fsencode(f"{path.name} {path.lstat().st_size}"))
    return digest.digest()
