"""Time, memory and host synchronisations on a GPU. On a CPU there is only time."""

import gc
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"


def clock() -> float:
    """Seconds, once the GPU has done all that it was given."""
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


@contextmanager
def peak_memory() -> Iterator[Callable[[], str]]:
    """Gives a function that tells the most that the block's tensors have taken."""
    if not ON_GPU:
        yield lambda: "-"
        return
    gc.collect()  # earlier models are in reference cycles
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    yield lambda: f"{(torch.cuda.max_memory_allocated() - before) / 1e9:.2f} GB"


@contextmanager
def synchronisations() -> Iterator[Callable[[], int]]:
    """Gives a function that tells how often the host has waited for the GPU, as far as PyTorch notices."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if ON_GPU:
            torch.cuda.set_sync_debug_mode("warn")
        try:
            yield lambda: sum("called a synchronizing" in str(warning.message) for warning in caught)
        finally:
            if ON_GPU:
                torch.cuda.set_sync_debug_mode("default")


def per_step(count: int, steps: int) -> str:
    return f"{count / steps:.1f}" if ON_GPU else "-"
