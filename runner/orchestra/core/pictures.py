"""Checks pictures, and re-encodes them in the plain form that every model takes. These functions block."""

import io
import math
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

from orchestra.core.media import BadMedia

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 64_000_000
MAX_STRIPS = 6
# Only these decoders ever run. Pillow has dozens more, and one of them starts Ghostscript.
_SIGNATURES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"....ftypavi[fs]",
    "ICO": rb"\0\0\x01\0[^\0]\0...\0[\0\x01]\0",
    "HEIC": rb"....ftyp(hei[cx]|hevc|mif1)",
}
# Some models fail on a picture that is smaller than one of their patches.
_MIN_SIDE = 32
_ORIENTATION = 0x0112
# Decoding one picture at a time bounds the memory, and `catch_warnings` is not safe across threads.
_DECODING = threading.Lock()


@dataclass(frozen=True)
class Encoded:
    """A picture as PNG or JPEG, upright, in 8-bit RGB and without metadata."""

    media_type: str
    width: int
    height: int
    data: bytes = field(repr=False)


def picture_format(data: bytes) -> str | None:
    """Return the picture format that the first bytes announce, if any."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, data[:32], re.S)), None)


def measure(data: bytes) -> tuple[int, int]:
    """Return a picture's width and height when upright. Raises `BadMedia`."""
    with _decoded(data) as image:
        is_turned = image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
        return (image.height, image.width) if is_turned else image.size


def stated_size(data: bytes) -> tuple[int, int]:
    """Return the width and height in a picture's header, without decoding it. Raises `BadMedia`."""
    with _decoded(data, only_header=True) as image:
        return image.size


def layout(width: int, height: int, max_side: int) -> tuple[int, int, int]:
    """Return the width and height to scale a picture to, and the number of strips to cut it into.

    A tall screenshot of a whole page would be unreadable if it were scaled into one square.
    """
    is_tall = height > max(2.5 * width, max_side)
    scale = min(1, max_side / max(width, 1), max_side * (MAX_STRIPS if is_tall else 1) / max(height, 1))
    width, height = max(1, round(width * scale)), max(1, round(height * scale))
    return width, height, math.ceil(height / max_side)


def fit(data: bytes, max_side: int, max_bytes: int) -> list[Encoded]:
    """Return a picture's first frame within the limits: whole, or in strips from top to bottom.

    The same input always gives the same bytes, which prompt caches need. Raises `BadMedia`.
    """
    from PIL import Image, ImageOps

    with _decoded(data) as image:
        is_photo = image.format in ("JPEG", "MPO")
        flat = _as_rgb(ImageOps.exif_transpose(image))
        width, height, strips = layout(*flat.size, max_side)
        scaled = flat.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)
        cuts = pairwise(height * number // strips for number in range(strips + 1))
        return [_encode(scaled.crop((0, top, width, bottom)), max_bytes, is_photo) for top, bottom in cuts]


@contextmanager
def _decoded(data: bytes, only_header: bool = False) -> Iterator["Image"]:
    from PIL import Image

    kind = picture_format(data)
    if kind in (None, "HEIC"):
        raise BadMedia("This format of picture cannot be read. Save it as PNG or JPEG.")
    too_large = f"The picture has more than the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down."
    with _DECODING, warnings.catch_warnings(action="ignore"):
        try:
            with Image.open(io.BytesIO(data), formats=[str(kind)]) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise BadMedia(too_large)
                if not only_header:
                    image.load()
                yield image
        except BadMedia:
            raise
        except Image.DecompressionBombError:
            raise BadMedia(too_large) from None
        except Exception as error:  # Each decoder has its own exceptions for damaged data.
            raise BadMedia(f"The {kind} picture is damaged or cut short. Save it again.") from error


def _as_rgb(image: "Image") -> "Image":
    from PIL import Image, ImageStat

    if image.mode.startswith(("I", "F")):
        return _as_eight_bits(image).convert("RGB")
    if not image.has_transparency_data:
        return _in_srgb(image)
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    # A white icon would vanish on white.
    is_white = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).extrema[0][0] > 224
    flat = Image.new("RGB", image.size, "#404040" if is_white else "white")
    flat.paste(image, mask=alpha)
    return flat


def _as_eight_bits(image: "Image") -> "Image":
    """Scale deep greys into 0 to 255. Pillow's own conversion would clip them to white."""
    is_sixteen_bits = image.mode.startswith("I;16")
    image = image.convert("I").convert("F") if is_sixteen_bits else image.convert("F")
    brightest = image.getextrema()[1]
    top = 65535 if is_sixteen_bits or not isinstance(brightest, float) else brightest or 1
    return image.point(lambda value: value * (255 / top)).convert("L")


def _in_srgb(image: "Image") -> "Image":
    """Apply any colour profile, since it is about to be dropped with the other metadata."""
    if profile := image.info.get("icc_profile"):
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")


def _encode(image: "Image", max_bytes: int, is_photo: bool) -> Encoded:
    from PIL import Image

    # A new image has none of the old one's metadata.
    plain = Image.new("RGB", (max(image.width, _MIN_SIDE), max(image.height, _MIN_SIDE)), "white")
    plain.paste(image)
    while True:
        for kind, quality in [("PNG", 0), ("JPEG", 88), ("JPEG", 70)][is_photo:]:
            file = io.BytesIO()
            plain.save(file, kind, **({"quality": quality} if quality else {}))
            if file.tell() <= max_bytes:
                return Encoded(f"image/{kind.lower()}", *plain.size, file.getvalue())
        plain = plain.resize((math.ceil(plain.width * 0.7), math.ceil(plain.height * 0.7)))
