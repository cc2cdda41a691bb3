"""Hashes of the tables that weights have met, so that no score is taken on them. No name can be read back."""

import re
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from tsrlab.data_modules.mixing import Mixed

# PubTables-1M's articles and FinTabNet's annual reports
_PUBLIC_DOCUMENT = re.compile(r"PMC\d+(?=_table_\d)|[A-Z.]+_\d{4}(?=_page_\d+_table_\d)")


def marks(tables: Mixed) -> NDArray[np.int64]:
    """[tables, 2]: the hash of each table's id and boxes, and of its public document or else the same again."""
    keys = tables.column("key").tolist()
    documents = (_PUBLIC_DOCUMENT.match(id) for id in tables.column("id"))
    hashed = [
        int.from_bytes(blake2b(document[0].encode(), digest_size=7).digest()) if document else key
        for document, key in zip(documents, keys, strict=True)
    ]
    return np.array([keys, hashed], dtype=np.int64).T
