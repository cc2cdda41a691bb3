"""The cache's place, and the lock under which anything in it is made."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tsrlab.errors import InputError

log = logging.getLogger(__name__)


def default_cache() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("TSRLAB_CACHE") or Path(base, "tsrlab"))


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Ranks and sweep agents take turns at making `path`. The system frees the lock of one that is killed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{path}.lock")
        try:
            held = lock.acquire(timeout=2)
        except Timeout:
            log.info("Waiting for another process, which holds %s", lock.lock_file)
            held = lock.acquire()
        with held:
            yield
    except OSError as error:
        raise InputError(
            f"{error.filename or path.parent}: {error.strerror or error}. "
            "Free space, check permissions, or choose another --data.cache."
        ) from error
