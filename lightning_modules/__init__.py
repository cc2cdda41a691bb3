"""LightningModules and their callbacks."""

from typing import TYPE_CHECKING

from tsrlab.lazy import lazy_exports

if TYPE_CHECKING:
    from tsrlab.lightning_modules.base import TableModule
    from tsrlab.lightning_modules.conrtf import ConRTF
    from tsrlab.lightning_modules.ncgm import NCGM
    from tsrlab.lightning_modules.tatr import TATR

__all__ = ["NCGM", "TATR", "ConRTF", "TableModule"]
__getattr__ = lazy_exports(
    __name__, {"base": ["TableModule"], "conrtf": ["ConRTF"], "ncgm": ["NCGM"], "tatr": ["TATR"]}
)
