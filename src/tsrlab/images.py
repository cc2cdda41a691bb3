"""Images as people save them, brought to upright 8-bit RGB on white."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from tsrlab.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
MAX_PIXELS = 80_000_000  # an A3 page at 600 dpi has 70 million


def open_image(file: str | Path | IO[bytes], origin: str) -> Image.Image:
    try:
        with Image.open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError(f"{image.width} x {image.height} pixels")
            if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
                raise InputError(f"{origin}: this TIFF has several pages. Save one table per file.")
            return to_rgb(image)
    except Image.DecompressionBombError as error:
        raise InputError(f"{origin}: over {MAX_PIXELS:,} pixels ({error}). Scale it down.") from error
    except (OSError, SyntaxError) as error:
        raise InputError(f"{origin}: not a readable image ({error}). Save it as PNG or JPEG.") from error


def to_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow would clip these to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
