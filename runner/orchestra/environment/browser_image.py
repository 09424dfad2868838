"""The image that holds Chromium. It is the same for every project, so a machine builds it once."""

import os
from collections.abc import Callable
from dataclasses import replace

from orchestra.core.environment import Environment
from orchestra.core.files import FileTree
from orchestra.environment.detect import BASE_IMAGE_VARIABLE
from orchestra.environment.image import NoImage, prepare_image

_BASE = "debian:bookworm-slim"
_PACKAGES = ("chromium", "fonts-liberation", "fonts-noto-color-emoji", "fonts-wqy-microhei")


def prepare_browser_image(project: Environment, files: FileTree, progress: Callable[[str], None]) -> str:
    """Return the image's id, building it if need be. This blocks.

    A daemon that cannot pull Debian gets Chromium on top of the project's own image.
    """
    base = os.environ.get(BASE_IMAGE_VARIABLE) or _BASE
    try:
        return prepare_image(Environment(image=base, packages=_PACKAGES), files, progress)
    except NoImage:
        return prepare_image(replace(project, packages=_PACKAGES), files, progress)
