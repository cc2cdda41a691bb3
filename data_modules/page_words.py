"""The words of a labelled image: from a file of words, or from the PDF that the image shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from tsrlab.data_modules.pairing import Page
from tsrlab.data_modules.staging import Staged
from tsrlab.documents.pdf import Pdf, open_pdf
from tsrlab.documents.tesseract import words_from_tsv
from tsrlab.errors import InputError
from tsrlab.words import Word, words_from_json

RENDERED, THUMBNAIL = (1024, 1024), (256, 256)
ALIKE = 0.8  # the correlation from which an image is taken to show a PDF's page


def page_words(page: Page, image: Image.Image) -> tuple[Word, ...]:
    if page.words and page.words.kind == "tsv":
        return words_from_tsv(page.words.read(), page.words.origin, image.size)
    if page.words:
        return words_from_json(page.words.read(), page.words.origin)
    if not page.pdf:
        return ()
    number = 1 if page.pdf_page is None else page.pdf_page
    with open_staged_pdf(page.pdf) as pdf:
        # Words of another page, or of the whole page over a crop, would be wrong and look right. Pages of one
        # layout are all alike, so the neighbours are asked too.
        nearby = [number, *(other for other in (number - 1, number + 1) if 1 <= other <= len(pdf))]
        likeness = [_likeness(image, pdf.page(other).render(RENDERED)) for other in nearby]
        if likeness[0] < max(ALIKE, *likeness):
            raise InputError(
                f"{page.labels.origin}: its image is not all of page {number} of {page.pdf.origin}. "
                f"Label whole pages named {page.pdf.stem}_page_N, counting from 1, or remove the PDF."
            )
        return pdf.page(number).words(image.size)


@contextmanager
def open_staged_pdf(pdf: Staged) -> Iterator[Pdf]:
    with TemporaryDirectory() as folder:
        path = Path(pdf.path)
        if pdf.path != pdf.origin:  # it came in an archive
            path = Path(folder, "copy.pdf")
            path.write_bytes(pdf.read())
        try:
            with open_pdf(path) as document:
                yield document
        except InputError as error:
            raise InputError(str(error).replace(str(path), pdf.origin)) from error


def _likeness(*images: Image.Image) -> float:
    small = [
        np.asarray(image.convert("L").resize(THUMBNAIL, Image.Resampling.BILINEAR), float).ravel()
        for image in images
    ]
    first, second = (values - values.mean() for values in small)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))
