"""Prepared shards behind an fsspec URL. Each is fetched whole on first use, since training reads at random."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

import fsspec  # type: ignore[import-untyped]

from tsrlab.data_modules.cache import exclusive
from tsrlab.errors import InputError


def is_url(source: str) -> bool:
    return "://" in source


def mirror(url: str, manifest_name: str, cache: Path) -> Path:
    """The folder that `url`'s files are fetched into. A changed manifest gets a new one."""
    manifest = _read(url, manifest_name)
    path = cache / f"remote-{sha256(url.encode() + manifest).hexdigest()[:16]}" / manifest_name
    _keep(path, lambda: manifest)
    return path.parent


def fetch(url: str, path: Path) -> None:
    _keep(path, lambda: _read(url, path.name))


def _keep(path: Path, content: Callable[[], bytes]) -> None:
    if not path.exists():
        with exclusive(path):
            if not path.exists():
                partial = Path(f"{path}.partial")
                partial.write_bytes(content())
                partial.replace(path)


def _read(url: str, name: str) -> bytes:
    try:
        files, folder = fsspec.url_to_fs(url)
        content = files.cat_file(f"{folder.rstrip('/')}/{name}")
    except Exception as error:  # each store's client has errors of its own
        raise InputError(
            f"{url}: cannot read {name} there ({type(error).__name__}: {error}). A URL must name a copy of the "
            "folder that `tsrlab prepare` prints, and its store's fsspec package must be installed."
        ) from error
    if name.endswith(".parquet") and not content.endswith(b"PAR1"):
        raise InputError(f"{url}: {name} is truncated there. Upload it again.")
    return content
