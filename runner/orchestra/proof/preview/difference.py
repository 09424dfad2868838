"""Finds the pixels in which two screenshots differ. Everything here blocks."""

import io
from dataclasses import dataclass
from functools import reduce

from PIL import Image, ImageChops, ImageFilter

MAX_PIXELS = 2560 * 4000
_TOLERANCE = 3
"""Of 255, in any colour. Edges are not always smoothed alike."""
_CELL = (32, 8)
"""Noise covers the cells around it too, since the next take's text may be wider."""
_MARK = (255, 0, 64)


@dataclass(frozen=True)
class Difference:
    picture: bytes
    """The picture after, faded, with the pixels that differ in red."""
    share: float


def difference(before: bytes, after: bytes, before_again: bytes | None = None) -> Difference | None:
    """Return how two PNG files differ, or None if they do not. What differs in `before_again` does not count."""
    if before == after:
        return None
    old, new = _opened(before), _opened(after)
    size = max(old.width, new.width), max(old.height, new.height)
    changed = _mask(old, new, size)
    if before_again and before_again != before:
        changed = ImageChops.subtract(changed, _widened(_mask(old, _opened(before_again), size)))
    if not (pixels := changed.histogram()[255]):
        return None
    marked = Image.new("RGB", size, "white")
    marked.paste(new.point(lambda level: 170 + level // 3))
    marked.paste(_MARK, mask=changed)
    file = io.BytesIO()
    marked.save(file, "PNG")
    return Difference(file.getvalue(), pixels / (size[0] * size[1]))


def _opened(data: bytes) -> Image.Image:
    with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
        if image.width * image.height > MAX_PIXELS or max(image.size) > 4000:
            raise ValueError(f"A screenshot of {image.width} by {image.height} pixels is too large.")
        return image.convert("RGB")


def _mask(one: Image.Image, other: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Return a picture that is white where the two differ, or where only one of them reaches."""
    mask = Image.new("L", size, 0)
    for image in (one, other):
        mask.paste(255, (0, 0, *image.size))
    largest = reduce(ImageChops.lighter, ImageChops.difference(one, other).split())
    mask.paste(largest.point(lambda level: 255 * (level > _TOLERANCE)))
    return mask


def _widened(mask: Image.Image) -> Image.Image:
    cells = mask.convert("F").reduce(_CELL).point(lambda level: level * 1000).convert("L")
    cells = cells.point(lambda level: 255 * (level > 0)).filter(ImageFilter.MaxFilter(3))
    size = cells.width * _CELL[0], cells.height * _CELL[1]
    return cells.resize(size, Image.Resampling.NEAREST).crop((0, 0, *mask.size))
