"""Data sets that have a name here, and are downloaded from the Hugging Face hub."""

import logging
import shutil
from pathlib import Path

from tsrlab.data_modules.cache import exclusive
from tsrlab.data_modules.prepare import RULES, pack
from tsrlab.errors import InputError

log = logging.getLogger(__name__)
REPOSITORIES = {"pubtables-1m": "bsmock/pubtables-1m", "fintabnet.c": "bsmock/FinTabNet.c"}
DISK_FACTOR = 4.5  # the archives, their unpacked content and the shards, over the archives


def prepare_named(name: str, cache: Path) -> Path:
    """Return the folder of its shards. Once that exists, neither the hub nor the archives are needed."""
    folder = cache / f"{name}-hub-{RULES}"
    if not folder.exists():
        with exclusive(folder):
            if not folder.exists():
                archives = cache / "downloads" / name
                _download(REPOSITORIES[name], archives)
                pack(archives, folder, folder, ocr=False)
    return folder


def _download(repository: str, folder: Path) -> None:
    from huggingface_hub import HfApi, RepoFile

    hub = HfApi()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        listed = hub.list_repo_tree(repository, repo_type="dataset")
        sizes = {
            file.path: file.size for file in listed if isinstance(file, RepoFile) and _is_wanted(file.path)
        }
        total, free = sum(sizes.values()), shutil.disk_usage(folder).free
        needed = DISK_FACTOR * total - sum(path.stat().st_size for path in folder.glob("*.tar.gz"))
        size = f"{len(sizes)} archives of {total / 1e9:.2f} GB in all"
        if needed > free:
            raise InputError(
                f"{repository}: its {size} need about {needed / 1e9:.0f} GB to prepare, and {folder} has "
                f"{free / 1e9:.0f} GB free. Choose another --data.cache."
            )
        log.warning("Downloading %s: %s, to %s", repository, size, folder)
        for name in sizes:
            hub.hf_hub_download(repository, name, repo_type="dataset", local_dir=folder)
    except InputError:
        raise
    except Exception as error:  # the hub's client passes on the errors of its several transports
        raise InputError(
            f"{repository}: the download failed ({type(error).__name__}: {error}). Run the command again, "
            "or download its Structure archives and give their folder."
        ) from error


def _is_wanted(name: str) -> bool:
    return "-Structure" in name and name.endswith(".tar.gz") and "Filelists" not in name
