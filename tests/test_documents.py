"""The readers under `predict`: PDFs, images, words files, OCR and the table detector."""

import io
import shutil
import struct
import subprocess
import zlib
from random import Random

import numpy as np
import pytest
from PIL import Image

from documents import ROWS, ruled_table, table_drawing, write_pdf
from tsrlab import InputError, Word
from tsrlab.documents.geometry import holds_centre
from tsrlab.documents.ink import check_fit
from tsrlab.documents.listing import files_of, list_documents
from tsrlab.documents.ocr import read_words
from tsrlab.documents.pages import open_document
from tsrlab.documents.pdf import open_pdf
from tsrlab.documents.reading_order import in_reading_order
from tsrlab.documents.tesseract import words_from_tsv
from tsrlab.grid import table_from_objects
from tsrlab.images import open_image

WORDS = " ".join(map(" ".join, ROWS)).split()
TSV_HEADER = "level page_num block_num par_num line_num word_num left top width height conf text\n"


def pdf_texts(path):
    with open_pdf(path) as pdf:
        return [word.text for word in pdf.page(1).words()]


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_pdf_words_cover_the_ink_of_any_rendering(rotation, angle, tmp_path):
    drawing = table_drawing(left=300, top=400, angle=angle).replace("re S", "re n")
    keys = f"/Rotate {rotation} /CropBox [20 50 590 700]"
    with open_pdf(write_pdf(tmp_path / "a.pdf", drawing, page_keys=keys)) as pdf:
        page = pdf.page(1)
        ink, words = np.asarray(page.render((900, 700)).convert("L")) < 128, page.words((900, 700))
        assert {turns for _, turns in page.turned_words} == {(angle - rotation) // 90 % 4}
    assert sorted(word.text for word in words) == sorted(WORDS)
    for left, top, right, bottom in (map(int, word.box) for word in words):
        place = np.s_[top - 1 : bottom + 2, left - 1 : right + 2]
        assert ink[place].mean() > 0.02
        ink[place] = False
    assert not ink.any()


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ("[(01/02/24) -4000 (Card payment)] TJ", ["01/02/24", "Card", "payment"]),
        ("(5.2) Tj /F 7 Tf 4 Ts (1) Tj", ["5.2", "1"]),
        ("(CO) Tj /F 7 Tf -2 Ts (2) Tj", ["CO2"]),
        ("(Ohio........12.5 etc...) Tj", ["Ohio", "........", "12.5", "etc..."]),
        ("(in-) Tj 0 -12 Td (come £é) Tj", ["in-", "come", "£é"]),
        ("3 Tr (hidden) Tj 900 0 Td (outside) Tj", ["hidden"]),
    ],
)
def test_a_text_layer_is_split_into_words(operators, expected, tmp_path):
    assert pdf_texts(write_pdf(tmp_path / "a.pdf", f"BT /F 10 Tf 100 700 Td {operators} ET")) == expected


def test_what_was_typed_into_a_form_is_read(tmp_path):
    field = "<< /Type /Annot /Subtype /Widget /FT /Tx /T (a) /V (42.50) /Rect [100 600 200 620] /F 4 /DA (/F 10 Tf) >>"
    form = "/AcroForm << /Fields [4 0 R] /DR << /Font << /F 3 0 R >> >> >>"
    path = write_pdf(tmp_path / "a.pdf", "", page_keys="/Annots [4 0 R]", catalog_keys=form, more=[field])
    assert pdf_texts(path) == ["42.50"]


def test_a_pdf_with_a_password_says_so(tmp_path):
    lock = f"<< /Filter /Standard /V 1 /R 2 /P -4 /O ({'o' * 32}) /U ({'u' * 32}) >>"
    path = write_pdf(tmp_path / "locked.pdf", "", more=[lock])
    path.write_bytes(path.read_bytes().replace(b"/Root", b"/Encrypt 4 0 R /ID [(a) (a)] /Root"))
    with pytest.raises(InputError, match=r"locked\.pdf: this PDF needs a password"):
        pdf_texts(path)


@pytest.mark.parametrize(("mode", "white"), [("I", 65535), ("F", 1.0)])
def test_32_bit_images_keep_their_tones(mode, white):
    grey, file = ruled_table()[0].convert("L"), io.BytesIO()
    Image.fromarray((np.asarray(grey) / 255 * white).astype("i4" if mode == "I" else "f4")).save(file, "TIFF")
    np.testing.assert_array_equal(open_image(file, "a"), grey.convert("RGB"))


def test_an_oversized_image_is_refused_by_its_header():
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "PNG")
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + file.getvalue()[24:29]
    content = file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]
    with pytest.raises(InputError, match=r"big\.png: over 80,000,000 pixels"):
        open_image(io.BytesIO(content), "big.png")


@pytest.mark.parametrize(
    "placed",
    [
        {"net": (0, 0, 20, 10), "sales": (24, 1, 50, 11), "of": (0, 9, 12, 19), "tea": (15, 8, 35, 18)},
        {"1": (0, 4, 9, 14), "x": (11, 4, 16, 14), "10": (18, 4, 30, 14), "-3": (30, 0, 36, 7), "mg": (0, 14, 9, 24)},
        {"H": (0, 0, 8, 10), "2": (8, 5, 12, 12), "O": (12, 0, 20, 10), "a": (20, -3, 24, 4)},
        {"[": (0, -6, 4, 16), "ax": (5, 0, 20, 10), "-": (22, 5, 26, 6), "by": (28, 0, 40, 10), "c": (0, 13, 9, 23)},
        {"מחיר": (70, 0, 90, 10), "של": (55, 0, 65, 10), "New": (20, 0, 35, 10), "York": (37, 0, 50, 10)},
    ],
    ids=["wrapped", "superscript", "subscript", "tall and flat", "from the right"],
)  # fmt: skip
def test_reading_order_from_any_shuffle(placed):
    words = [Word(*item) for item in placed.items()]
    for seed in range(10):
        assert in_reading_order(Random(seed).sample(words, len(words))) == words


def test_reading_order_and_the_units_check_agree_with_real_tables(real_test_samples):
    cells, refused, samples = [], 0, list(real_test_samples.values())[::8]
    for sample in samples:
        cells += [c.words for c in table_from_objects(sample.objects, sample.words).cells if len(c.words) > 1]
        check_fit(sample.words, sample.image, sample.id)
        try:
            check_fit(
                [Word(t, tuple(0.75 * side for side in box)) for t, box in sample.words], sample.image, ""
            )
        except InputError:
            refused += 1
    assert np.mean([tuple(in_reading_order(words[::-1])) == words for words in cells]) > 0.99
    assert refused > 0.9 * len(samples)


def tsv(*rows):
    return (TSV_HEADER + "".join(f"{row}\n" for row in rows)).replace(" ", "\t").encode()


def test_tsv_words_are_scaled_keep_their_quotes_and_get_their_lines_height():
    content = tsv(
        "1 1 0 0 0 0 0 0 400 200 -1 ",
        "4 1 1 1 1 0 20 20 200 20 -1 ",
        '5 1 1 1 1 1 20 20 40 20 96.5 "Top',
        "5 1 1 1 1 2 80 26 40 10 91 on",
        "5 1 1 1 1 3 140 20 40 20 95 ",
        "5 1 1 1 1 4 180 20 40 20 95 NA",
        "1 2 0 0 0 0 0 0 400 200 -1 ",
    )
    words = words_from_tsv(content, "a.tsv", (200, 100))
    assert [word.text for word in words] == ['"Top', "on", "NA"]
    assert words[1].box == pytest.approx((40, 9, 60, 21))
    assert words_from_tsv(content, "a.tsv", (200, 100), page=2) == ()
    for size, page, cause in (((100, 200), 1, "not the shape"), ((200, 100), 3, "no page 3")):
        with pytest.raises(InputError, match=cause):
            words_from_tsv(content, "a.tsv", size, page)
    with pytest.raises(InputError, match=r"a\.tsv: not Tesseract's"):
        words_from_tsv(b"name\tprice\ntea\t3\n", "a.tsv", (200, 100))


@pytest.mark.parametrize("engine", ["tesseract", "rapidocr"])
def test_ocr_finds_the_words_of_the_text_layer(engine, tmp_path):
    with open_pdf(
        write_pdf(
            tmp_path / "a.pdf", table_drawing().replace("re S", "re n"), page_keys="/CropBox [90 510 350 610]"
        )
    ) as pdf:
        image, truth = pdf.page(1).render((1040, 400)), dict(pdf.page(1).words((1040, 400)))
    if engine == "tesseract":
        if not shutil.which("tesseract"):
            pytest.skip("Tesseract is not installed")
        image.save(tmp_path / "a.png")
        subprocess.run(["tesseract", "a.png", "a", "--psm", "6", "tsv"], cwd=tmp_path, check=True)
        words = words_from_tsv((tmp_path / "a.tsv").read_bytes(), "a.tsv", image.size)
    else:
        pytest.importorskip("rapidocr")
        words = read_words(image)
    assert sorted(word.text for word in words) == sorted(WORDS)
    assert all(holds_centre(truth[text], box) and holds_centre(box, truth[text]) for text, box in words)


def test_ocr_takes_a_strip():
    pytest.importorskip("rapidocr")
    assert [word.text for word in read_words(ruled_table([["Total"] + [""] * 7], margin=2)[0])] == ["Total"]


@pytest.mark.parametrize(("name", "counts"), [("eu-015", [2, 3]), ("eu-020", [0, 2, 1, 0, 0])])
def test_the_detector_finds_the_tables_of_real_pages(name, counts, shared):
    from lxml import etree

    from tsrlab.documents import detection

    if isinstance(failure := detection._detector(), str):
        pytest.skip(failure)
    regions = etree.parse(shared / f"data/icdar-2013/{name}-reg.xml")
    with open_document(shared / f"data/icdar-2013/{name}.pdf") as document:
        for number, count in enumerate(counts, start=1):
            page = document.page(number)
            found, true = (
                detection.find_tables(page),
                regions.findall(f".//region[@page='{number}']/bounding-box"),
            )
            assert len(found) == len(true) == count
            for table, box in zip(found, true, strict=True):
                x1, y1, x2, y2 = (float(box.get(side)) for side in ("x1", "y1", "x2", "y2"))
                window = x1, page.source.size[1] - y2, x2, page.source.size[1] - y1
                assert all(
                    holds_centre(table.box, word.box) for word in page.words if holds_centre(window, word.box)
                )


def test_no_two_documents_share_an_output(tmp_path):
    names = ["a.pdf", "a-p1-t1.png", "b.png", "b.jpg", "b.png.jpg", "x/c.png", "y/C.png", "d [1].tif"]
    for name in [*names, "d.overlay.png", "voc-labels/e.png", ".f.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    ids = {listed.id for listed in list_documents(files_of(str(tmp_path)))}
    assert ids == {"a", "a-p1-t1.png", "b.png", "b.jpg", "b.png.jpg", "x/c.png", "y/C.png", "d [1]"}
    assert [path.name for path in files_of(f"{tmp_path}/**/[cC].png")] == ["c.png", "C.png"]
    assert files_of(str(tmp_path / "d [1].tif")) == [tmp_path / "d [1].tif"]
