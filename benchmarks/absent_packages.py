"""Import this before tsrlab, on a machine that lacks packages which it imports but does not need to train.

Each gets a placeholder that raises when it is used. If tsrlab itself is not installed, it comes from src/.
"""

import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

MODULES = {"apted": (), "rapidfuzz": (".distance", ".process"), "pypdfium2": (".raw",)}
ABSENT = {package for package in MODULES if find_spec(package) is None}
CAN_SCORE = not ABSENT & {"apted", "rapidfuzz"}


class _Placeholder(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*_: Any, **__: Any) -> NoReturn:
            raise ModuleNotFoundError(f"This needs {self.__name__}, which is not installed.")

        return type(name, (), {"__new__": refuse})  # a class, so that it can be subclassed on import


if find_spec("tsrlab") is None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "src"))
for package in ABSENT:
    sys.modules.update({package + part: _Placeholder(package + part) for part in ("", *MODULES[package])})
