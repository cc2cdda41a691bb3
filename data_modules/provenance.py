"""Hashes of the tables that weights have met, so that no score is taken on them. No name can be read back."""

import logging
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tsrlab.data_modules.cache import exclusive
from tsrlab.data_modules.mixing import Labelled, Mixed
from tsrlab.data_modules.shards import CONTENT_COLUMNS, MANIFEST, ShardedTables, stable_hash

log = logging.getLogger(__name__)
# PubTables-1M's and PubTabNet's articles, and FinTabNet's annual reports
_PUBLIC_DOCUMENT = re.compile(r"PMC\d+(?=_table_\d|_\d{3}_\d\d)|[A-Z.]+_\d{4}(?=_page_\d+_table_\d)")


def marks(tables: Mixed, cache: Path) -> NDArray[np.int64]:
    """[tables, 3]: the hashes of each table's image file, of its text and of its public document.

    The first stands in for those that a table lacks.
    """
    content = np.concatenate([_content(part, cache) for part in tables.parts])[tables.positions]
    documents = map(_PUBLIC_DOCUMENT.match, tables.column("id"))
    hashed = [
        stable_hash(document[0].encode()) if document else image
        for document, image in zip(documents, content[:, 0].tolist(), strict=True)
    ]
    return np.column_stack([content, hashed])


def unseen(tables: Mixed, seen: NDArray[np.int64], cache: Path) -> NDArray[np.int64]:
    """The indices of the tables that have no hash in `seen`."""
    if not len(seen):
        return np.arange(len(tables))
    keys = tables.column("key")  # what the first weights recorded in place of the content
    return np.flatnonzero(~np.isin(np.column_stack([marks(tables, cache), keys]), seen).any(1))


def _content(part: Labelled, cache: Path) -> NDArray[np.int64]:
    """[tables, 2]"""
    if isinstance(part, ShardedTables) and not part.is_hashed:
        return _hash_old_shards(part, cache)
    # A generated table is known by its number, since hashing it would take drawing it.
    columns = CONTENT_COLUMNS if isinstance(part, ShardedTables) else ("key", "key")
    return np.column_stack([part.index(name)[name].to_numpy() for name in columns])


def _hash_old_shards(part: ShardedTables, cache: Path) -> NDArray[np.int64]:
    """Once, and into the cache: the shards' own folder may be read-only."""
    if not len(part):
        return np.empty((0, len(CONTENT_COLUMNS)), np.int64)
    manifest = (part.paths[0].parent / MANIFEST).resolve()
    packing = stable_hash(bytes(manifest) + manifest.read_bytes() + b"%d" % manifest.stat().st_mtime_ns)
    path = cache / "hashes" / f"{packing:x}-{part.split}.npy"
    if not path.exists():
        with exclusive(path):
            if not path.exists():
                log.info("Hashing %d %s tables of %s, once.", len(part), part.split, manifest.parent)
                np.save(partial := path.with_suffix(".partial.npy"), list(part.content_hashes()))
                partial.replace(path)
    return np.load(path)
