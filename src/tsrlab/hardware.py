"""What makes this machine fast."""

import ctypes
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def has_fast_bfloat16(device_type: str) -> bool:
    """Emulated bfloat16 is slower than float32, so only native support counts."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def reuse_freed_memory() -> None:
    """Have glibc keep freed blocks. Otherwise every large CPU tensor is paged in anew on each step.

    This affects the whole process, so commands call it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
