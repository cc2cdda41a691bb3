"""Imports that keep a command's start short."""

import gc
import logging
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

TORCHMETRICS = "torchmetrics"
USED_BY_LIGHTNING = {"__about__": "__version__", "metric": "Metric", "collections": "MetricCollection"}


def load(module: str, uses_lightning: bool) -> ModuleType:
    """Importing torch and Lightning makes millions of lasting objects, which the collector need never scan."""
    if module not in sys.modules:
        gc.disable()
        try:
            if uses_lightning and TORCHMETRICS not in sys.modules:
                import_core_of_torchmetrics()
            import_module(module)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[module]


def import_core_of_torchmetrics() -> None:
    """Its `__init__` imports torchvision, transformers and much of scipy, so it waits until a name needs it."""
    spec: Any = find_spec(TORCHMETRICS)
    package = sys.modules[TORCHMETRICS] = module_from_spec(spec)
    names = vars(package)
    names["_logger"] = logging.getLogger(TORCHMETRICS)
    import_module(f"{TORCHMETRICS}.utilities")  # first, since it and `metric` import each other
    for module, name in USED_BY_LIGHTNING.items():
        names[name] = getattr(import_module(f"{TORCHMETRICS}.{module}"), name)

    def complete(name: str) -> Any:
        del names["__getattr__"]
        spec.loader.exec_module(package)
        return getattr(package, name)

    names["__getattr__"] = complete
