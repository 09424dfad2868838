"""Small pictures, PDFs and notebooks for tests."""

import base64
import hashlib
import io
import json
import random
import struct
import zlib
from dataclasses import replace

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from orchestra.core.attachments import check
from orchestra.core.media import Attachment

RED = (255, 0, 0)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def picture(colour=RED, size=(64, 48), kind="PNG", **options):
    return saved(Image.new("RGB", size, colour), kind, **options)


def noise(size, seed=0):
    return saved(Image.frombytes("RGB", size, random.Random(seed).randbytes(size[0] * size[1] * 3)), "BMP")


def claiming(width, height):
    """A tiny PNG whose header claims this size."""
    data = picture()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def pdf(*texts, **encryption):
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in texts:
        page = writer.add_blank_page(300, 200)
        fonts = DictionaryObject({NameObject("/F1"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content = ContentStream(None, writer)
        content.set_data(f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
        page.compress_content_streams()
    writer.add_metadata({"/Author": "The author's name"})
    if encryption:
        writer.encrypt(**encryption)
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def notebook():
    plot = {"image/png": base64.encodebytes(picture()).decode(), "text/plain": ["<Figure>"]}
    error = {"ename": "ZeroDivisionError", "evalue": "division by zero"}
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": ["one\n", "two\n"]},
        {"output_type": "display_data", "data": plot, "metadata": {}},
        {
            "output_type": "error",
            **error,
            "traceback": ["\x1b[31mZeroDivisionError\x1b[0m: division by zero"],
        },
    ]
    cells = [
        {"cell_type": "markdown", "id": "a1", "metadata": {}, "source": ["# Café\n", "Sales."]},
        {
            "cell_type": "code",
            "id": "b2",
            "metadata": {},
            "execution_count": 1,
            "source": "1 / 0",
            "outputs": outputs,
        },
    ]
    return json.dumps(
        {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, indent=1, ensure_ascii=False
    )


class Files:
    """Stands in for a run's store, for requests that are made without a run."""

    def __init__(self):
        self._data = {}

    def add(self, name, data):
        media = replace(check(Attachment(name, data)), commit=hashlib.sha1(data).hexdigest())
        self._data[media.commit] = data
        return media

    def read(self, media):
        return self._data[media.commit]
