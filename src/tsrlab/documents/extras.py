"""Optional dependencies, imported on use."""

import os
from importlib import import_module
from typing import Any

from tsrlab.errors import InputError


def require(module: str, extra: str, purpose: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports to its maker
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'{purpose} needs {module} ({error}). Run `pip install ".[{extra}]"` in tsrlab\'s folder.'
        ) from error
