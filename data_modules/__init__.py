"""Readers, shards, generated tables and the DataModule over them."""

from typing import TYPE_CHECKING

from tsrlab.lazy import lazy_exports

if TYPE_CHECKING:
    from tsrlab.data_modules.tables import TableDataModule

__all__ = ["TableDataModule"]
__getattr__ = lazy_exports(__name__, {"tables": ["TableDataModule"]})
