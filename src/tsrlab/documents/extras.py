"""Optional dependencies, imported on use."""

from importlib import import_module
from typing import Any

from tsrlab.errors import InputError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'{purpose} needs {module} ({error}). Run `pip install ".[{extra}]"` in tsrlab\'s folder.'
        ) from error
