"""Images as people save them, brought to upright 8-bit RGB on white."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from tsrlab.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
MAX_PIXELS = 80_000_000  # an A3 page at 600 dpi has 70 million


@contextmanager
def _opened(file: str | Path | IO[bytes], origin: str) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{origin}: over {MAX_PIXELS:,} pixels ({error}). Scale it down.") from error
    except (OSError, SyntaxError, EOFError, TypeError, ValueError) as error:
        raise InputError(f"{origin}: not a readable image ({error}). Save it as PNG or JPEG.") from error


def _pages(image: Image.Image) -> int:
    return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def count_pages(path: Path) -> int:
    with _opened(path, str(path)) as image:
        return _pages(image)


def open_image(file: str | Path | IO[bytes], origin: str, page: int | None = None) -> Image.Image:
    """`page` counts from 1. Without it, the file must have only one."""
    with _opened(file, origin) as image:
        if page is not None:
            image.seek(page - 1)
        elif _pages(image) > 1:
            raise InputError(f"{origin}: this TIFF has several pages. Save one table per file.")
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError(f"{image.width} x {image.height} pixels")
        return to_rgb(image)


def to_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow would clip these to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):  # these do not say which value is white
        values = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(0)
        image = Image.fromarray((values * (255 / (values.max() or 1))).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
