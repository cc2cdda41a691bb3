"""Table structure recognition: from a table's image and words to its rows, columns and cells."""

from typing import TYPE_CHECKING

from tsrlab.lazy import lazy_exports

if TYPE_CHECKING:
    from tsrlab.errors import InputError
    from tsrlab.recognizer import Recognizer
    from tsrlab.table import Cell, Table
    from tsrlab.words import Word

__all__ = ["Cell", "InputError", "Recognizer", "Table", "Word"]
__getattr__ = lazy_exports(
    __name__,
    {"errors": ["InputError"], "recognizer": ["Recognizer"], "table": ["Cell", "Table"], "words": ["Word"]},
)
