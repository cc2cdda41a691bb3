"""Worker processes that never outlive their parent, however it ends."""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import Pipe, parent_process
from multiprocessing.connection import Connection, wait
from threading import Thread

WORKERS = min(8, os.cpu_count() or 1)


@contextmanager
def worker_pool() -> Iterator[ProcessPoolExecutor]:
    """An error stops the workers at once. Left alone they would finish long jobs, and hold the cache's lock."""
    stop_signal, stop = Pipe(duplex=False)
    with ProcessPoolExecutor(WORKERS, initializer=_watch, initargs=(stop_signal,)) as pool:
        try:
            yield pool
        except BaseException:
            stop.send(None)
            raise


def _watch(stop_signal: Connection) -> None:
    def exit_with_parent() -> None:
        parent = parent_process()
        assert parent
        wait([parent.sentinel, stop_signal])
        os._exit(1)

    Thread(target=exit_with_parent, daemon=True).start()
