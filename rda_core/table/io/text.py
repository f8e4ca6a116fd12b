"""Opening a text file, whatever its compression and encoding."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

import pyarrow as pa

from rda_core.protocols import warn

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# What Excel, Windows and everything else write. A few accents cannot tell other code pages apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_BYTES = 2**16


class TextFile:
    """Without an `encoding`, it is detected."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.compression = COMPRESSIONS.get(path.suffix.casefold())
        name = encoding or self._detected_encoding()
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}; try utf-8, cp1252 or utf-16") from None
        self.encoding = codecs.lookup(name).name.removesuffix("-sig")
        if not encoding and self.encoding == "cp1252":
            warn(f"{path} is read as Windows-1252 text; --encoding names another code page")

    @contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        """The text, with its line ends as they are."""
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with self._bytes() as stream, io.TextIOWrapper(stream, codec, newline="") as text:
                yield text
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not {self.encoding} text; save it as CSV UTF-8, or name its "
                "encoding, as in --encoding cp1252"
            ) from None

    def blocks(self, skipped_lines: int, size: int) -> Iterator[bytes]:
        """Whole lines in UTF-8, about `size` characters at a time."""
        with self.open() as text:
            skipped = "".join(islice(text, skipped_lines))
            if self.encoding != "utf-8" or self.compression or not skipped.endswith("\n"):
                while lines := text.read(size) + text.readline():
                    yield lines.encode()
                return
            # These bytes need no decoding, only a check.
            file = cast(BinaryIO, text.buffer)
            file.seek(0)
            mark = codecs.BOM_UTF8 if file.read(3) == codecs.BOM_UTF8 else b""
            file.seek(len(mark + skipped.encode()))
            while block := _whole_lines(file, size):
                if not block.isascii():
                    block.decode()
                yield block

    @contextmanager
    def _bytes(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as file:
                yield pa.input_stream(file, self.compression) if self.compression else file
        except OSError as error:
            raise OSError(f"cannot read {self.path}: {error}") from None

    def _detected_encoding(self) -> str:
        # Only bytes beyond ASCII, or the NULs of UTF-16, say anything about the encoding.
        with self._bytes() as stream:
            blocks = iter(partial(stream.read, _SAMPLE_BYTES), b"")
            sample = next((b for b in blocks if not b.isascii() or b"\0" in b), None)
            if sample is None:
                return "utf-8"
            sample += stream.read(_SAMPLE_BYTES)
        import chardet

        return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _whole_lines(file: BinaryIO, size: int) -> bytes:
    """The next `size` bytes and the rest of their last line, without joining the two."""
    start = file.tell()
    file.seek(start + size)
    rest = len(file.readline())
    file.seek(start)
    return file.read(size + rest)
