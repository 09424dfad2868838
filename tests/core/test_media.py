"""Pictures, PDFs and other files as people really have them."""

import io
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from orchestra.core import attachments, pdf, pictures
from orchestra.core.errors import UsageError
from orchestra.core.media import MAX_FILE_BYTES, Attachment, BadMedia
from orchestra.core.secrets import Redactor
from orchestra.runs.host_paths import attach_hint
from tests.support import samples
from tests.support.samples import RED, picture, saved


def fitted(data, side=1568, size=10**6):
    return [Image.open(io.BytesIO(strip.data)) for strip in pictures.fit(data, side, size)]


def check(data):
    return attachments.check(Attachment("file", data))


def half_clear(colour):
    image = Image.new("RGBA", (64, 64), (0, 0, 0, 0))
    image.paste((*colour, 255), (32, 0, 64, 64))
    return saved(image)


BLUE_FRAME = Image.new("RGB", (64, 48), "blue")
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ODD = {
    **{kind: (picture(kind=kind), RED) for kind in ("JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")},
    "icon": (picture(size=(64, 64), kind="ICO"), RED),
    "animated": (picture(kind="GIF", save_all=True, append_images=[BLUE_FRAME]), RED),
    "CMYK": (saved(Image.new("CMYK", (64, 48), (0, 255, 255, 0)), "JPEG"), RED),
    "profile": (picture(icc_profile=SRGB), RED),
    "broken profile": (picture(icc_profile=b"junk"), RED),
    "16 bits": (saved(Image.new("I;16", (64, 48), 32896)), (128, 128, 128)),
    "16 bits, big-endian": (saved(Image.new("I;16B", (64, 48), 32896), "TIFF"), (128, 128, 128)),
    "floats": (saved(Image.new("F", (64, 48), 0.5), "TIFF"), (255, 255, 255)),
    "black on clear": (half_clear((0, 0, 0)), (255, 255, 255)),
    "white on clear": (half_clear((255, 255, 255)), (64, 64, 64)),
    "one pixel": (picture(size=(1, 1)), RED),
}


@pytest.mark.parametrize("name", ODD)
def test_any_picture_becomes_plain_rgb_in_its_own_colours(name):
    data, colour = ODD[name]
    [image] = fitted(data)
    assert (image.format in ("PNG", "JPEG"), image.mode, min(image.size) >= 32) == (True, "RGB", True)
    assert image.getpixel((0, 0)) == pytest.approx(colour, abs=4)
    assert "icc_profile" not in image.info


def test_a_phones_photo_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "The camera's maker"
    photo = Image.new("RGB", (200, 100), "blue")
    photo.paste(RED, (0, 0, 100, 100))
    data = saved(photo, "JPEG", exif=exif, comment="The owner's name")
    [strip] = pictures.fit(data, 100, 10**6)
    assert (check(data).summary, strip.width, strip.height) == ("picture, 100x200", 50, 100)
    assert fitted(data)[0].getpixel((90, 10)) == pytest.approx(RED, abs=4)
    assert [b"The camera" in each or b"The owner" in each for each in (data, strip.data)] == [True, False]


def test_a_tall_page_is_cut_into_strips_and_noise_fits_the_bytes():
    assert [image.size for image in fitted(picture(size=(100, 900)), side=300)] == [(100, 300)] * 3
    first, again = (pictures.fit(samples.noise((300, 300)), 1568, 20_000) for _ in range(2))
    assert first == again
    assert len(first[0].data) <= 20_000


@given(st.integers(1, 60_000), st.integers(1, 60_000), st.sampled_from([1568, 2048]))
@settings(derandomize=True)
def test_no_layout_passes_the_limits_or_enlarges(width, height, side):
    scaled_width, scaled_height, strips = pictures.layout(width, height, side)
    assert 1 <= scaled_width <= min(width, side) and 1 <= scaled_height <= min(height, side * strips)
    assert strips <= pictures.MAX_STRIPS


@given(st.sampled_from([data for data, _ in ODD.values()] + [samples.pdf("One")]), st.data())
@settings(derandomize=True, deadline=None, max_examples=60)
def test_a_damaged_file_is_read_or_refused_clearly(whole, draw):
    place = draw.draw(st.integers(8, min(len(whole) - 1, 700)))
    data = whole[:place] + draw.draw(st.binary(max_size=4)) + whole[place + draw.draw(st.integers(0, 40)) :]
    try:
        assert check(data).size == len(data)
    except BadMedia as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: samples.claiming(9000, 9000), "64 megapixels"),
        (lambda: samples.claiming(60_000, 60_000), "64 megapixels"),
        (lambda: samples.noise((64, 64))[:500], "damaged"),
        (lambda: b"\0\0\0\x18ftypheic" + bytes(40), "Save it as PNG"),
        (lambda: samples.pdf("One", user_password="secret"), "encrypted"),
        (lambda: samples.pdf("One")[:200], "damaged"),
        (lambda: bytes(MAX_FILE_BYTES + 1), "50 MB"),
    ],
)
def test_what_is_past_a_limit_or_broken_is_refused(make, cause):
    with pytest.raises(BadMedia, match=cause):
        check(make())


def test_content_decides_the_kind():
    assert check(b"BMW sales rose in the quarter\n").media_type == "text/plain"
    assert check(b"%!PS-Adobe-3.0 EPSF-3.0\n").media_type == "text/plain"
    assert check(b"PK\3\4\0\0").summary == "binary, 6 bytes"
    assert check(samples.pdf("One", "Two", user_password="", owner_password="x")).summary == "PDF, 2 pages"


def test_an_excerpt_keeps_its_page_numbers_and_its_bytes_but_not_the_author():
    whole = samples.pdf("One", "Two", "Three")
    excerpt = pdf.excerpt(whole, range(1, 3))
    assert pdf.text_of(excerpt, 1000) == "[Page 2]\nTwo\n[Page 3]\nThree"
    assert pdf.text_of(excerpt, 1) == "[Page 2]\nTwo\n[Pages 3 to 3 are left out.]"
    assert excerpt == pdf.excerpt(whole, range(1, 3))
    assert [b"/Author" in each for each in (whole, excerpt)] == [True, False]


def test_names_become_plain_and_distinct_and_windows_logs_become_utf8():
    given = [
        Attachment("../../.bashrc", b"1"),
        Attachment("C:\\Logs\\Screen Shot $(x).LOG", "é hunter2hunter2\r\n".encode("utf-16")),
        *(Attachment("a.txt", data) for data in (b"2", b"3", b"3")),
    ]
    files = attachments.load(given, Redactor(["hunter2hunter2"]), taken=["A.TXT"])
    assert [file.name for file in files] == ["bashrc", "Screen_Shot_x_.LOG", "a-2.txt", "a-3.txt"]
    assert files[1].data.decode() == "é [redacted]\r\n"
    with pytest.raises(UsageError, match="limit is 20"):
        attachments.load([given[0]] * 21, Redactor())


@given(st.text("aé漢e\u0301./\\-_ \n\0$", max_size=300))
@settings(derandomize=True)
def test_a_plain_name_is_one_safe_path_segment(name):
    plain = attachments.plain_name(name)
    assert plain == attachments.plain_name(plain)
    assert "/" not in plain and plain[0] not in ".-" and plain.split() == [plain]


def test_a_goal_that_names_a_file_of_the_host_gets_a_hint(tmp_path):
    root, shot = tmp_path / "repo", tmp_path / "Screen Shot.png"
    root.mkdir()
    for file in (shot, root / "own.py"):
        file.touch()
    for spelling in (f"'{shot}'", str(shot).replace(" ", "\\ "), shot.as_uri()):
        assert attach_hint(f"Fix it, see {spelling}.", root, []).endswith(f"--attach '{shot}'")
    assert attach_hint(f"See '{shot}'", root, [Attachment("Screen_Shot.png", b"")]) == ""
    assert attach_hint(f"GET /api/users fails in {root}/own.py, under /bin/sh", root, []) == ""


@pytest.mark.slow
def test_a_run_without_pictures_imports_neither_library(buggy):
    script = f"""
import asyncio, sys
from tests.support.puppet import FINISH, FIX, Puppet, use
_, result = asyncio.run(Puppet(use("read_file", path="calc.py"), FIX, FINISH).run({str(buggy)!r}))
print(result.status, {{"PIL", "pypdf"}} & sys.modules.keys())
"""
    root = __file__.rpartition("/tests/")[0]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.stdout.strip() == "succeeded set()", done.stderr
