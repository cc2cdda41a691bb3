"""Hashes of the tables that weights have met, so that no score is taken on them. No name can be read back."""

import re

import numpy as np
from numpy.typing import NDArray

from tsrlab.data_modules.mixing import Mixed
from tsrlab.data_modules.shards import stable_hash

# PubTables-1M's articles and FinTabNet's annual reports
_PUBLIC_DOCUMENT = re.compile(r"PMC\d+(?=_table_\d)|[A-Z.]+_\d{4}(?=_page_\d+_table_\d)")


def marks(tables: Mixed) -> NDArray[np.int64]:
    """[tables, 2]: the hash of each table's id and boxes, and of its public document or else the same again."""
    keys = tables.column("key").tolist()
    documents = (_PUBLIC_DOCUMENT.match(id) for id in tables.column("id"))
    hashed = [
        stable_hash(document[0].encode()) if document else key
        for document, key in zip(documents, keys, strict=True)
    ]
    return np.array([keys, hashed], dtype=np.int64).T
