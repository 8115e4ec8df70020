"""Input files: decompression, archive access, and reading in blocks of complete lines."""

import codecs
import io
import lzma
import os
import re
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
from fsspec.compression import compr

from graphsep_spark.errors import InputError, TooLargeError

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 16 << 20
MAX_IN_MEMORY_BYTES = 2 << 30  # for a table or an array that is loaded into memory
MAX_DOCUMENT_BYTES = 256 << 20  # for markup or a workbook, which expand when parsed

_MAGIC_NUMBERS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1[\0-\x08\x0e-\x1f]",
    "xls": rb"\xd0\xcf\x11\xe0",
    "mat": rb"MATLAB \d\.\d MAT",
}
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def is_data_file(path: str) -> bool:
    """Return False for the marker and readme files of Spark, macOS and publishers."""
    return not re.search(r"(?i)(^|/)(_|\.[^./]|(readme|licen[cs]e)\b)", path)


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))  # beats bytes.count


def check_size(source_name: str, byte_count: int, max_bytes: int) -> None:
    """Raise `TooLargeError` if `byte_count` exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise TooLargeError(
            f"{source_name} exceeds {max_bytes >> 20:,} MiB, the limit for input that is loaded "
            "into memory. Filter it first. An edge list as text or Parquet has no limit."
        )


@dataclass(frozen=True)
class InputFile:
    """A picklable handle to an input file. `name` identifies it in messages."""

    filesystem: Any
    path: str
    name: str
    size: int
    encoding: str = "utf-8"
    content: bytes | None = None  # of an archive member or a sheet; overrides `path`
    skipped_file_count: int = 0  # non-data files in the same directory

    @cached_property
    def container(self) -> str | None:
        """The compression or container format, detected from the magic number."""
        with self.open_raw() as stream:
            magic = stream.read(16)
        return next((name for name, mark in _MAGIC_NUMBERS.items() if re.match(mark, magic)), None)

    @cached_property
    def archive_names(self) -> list[str]:
        """The first 40 member names of a zip or tar archive; empty for any other file."""
        with self._open_decompressed() as stream:
            is_archive = self.container == "zip" or stream.read(262)[257:] == b"ustar"
        return [name for name, _ in islice(self.iter_archive_entries(), 40)] if is_archive else []

    @property
    def data_entries(self) -> list[str]:
        return list(filter(is_data_file, self.archive_names))

    @property
    def is_npz(self) -> bool:
        return self.container == "zip" and {name[-4:] for name in self.data_entries} == {".npy"}

    @property
    def has_arrays(self) -> bool:
        return self.is_npz or self.container == "mat"

    @cached_property
    def head_text(self) -> str:
        """The first 16 KiB of the decoded content, for format detection."""
        with self.open_content() as stream:
            text = stream.read(1 << 14).decode(self.encoding, "replace")
        return re.sub("\r\n?", "\n", text).lstrip("\ufeff\n")

    @property
    def is_splittable(self) -> bool:
        """Whether byte ranges of the file can be parsed independently."""
        with self.open_raw() as stream:
            is_uncompressed = not (self.container or self.data_entries)
            is_uncompressed &= b"\n" in stream.read(1 << 20)
        return is_uncompressed and codecs.lookup(self.encoding).name == "utf-8"

    @contextmanager
    def open_raw(self) -> Iterator[IO[bytes]]:
        """Open the file without decompression. I/O errors become `InputError`."""
        try:
            data = self.content
            with self.filesystem.open(self.path) if data is None else io.BytesIO(data) as stream:
                yield stream
        except _READ_ERRORS as error:
            raise InputError(f"cannot read {self.name}: {error}. Is it complete?") from error

    @contextmanager
    def _open_decompressed(self) -> Iterator[IO[bytes]]:
        with self.open_raw() as stream:
            if self.container == "zstd":
                yield pa.CompressedInputStream(stream, "zstd")
            elif self.container in ("gzip", "bz2", "xz"):
                yield compr[self.container](stream, mode="rb")
            else:
                yield stream

    def iter_archive_entries(self) -> Iterator[tuple[str, IO[bytes]]]:
        """Yield the name and stream of each file in an archive, without extracting to disk."""
        with self._open_decompressed() as stream:
            if self.container != "zip":
                for entry in (tar := tarfile.open(fileobj=stream, mode="r|")):  # noqa: SIM115
                    if entry.isfile():
                        yield entry.name, pa.PythonFile(tar.extractfile(entry), "r")
                return
            try:
                archive = zipfile.ZipFile(stream)
                names = [name for name in archive.namelist() if not name.endswith("/")]
                yield from zip(names, map(archive.open, names), strict=True)
            except RuntimeError as error:  # a password, or a compression that Python lacks
                raise InputError(f"cannot read {self.name}: {error}. Unpack it first.") from None

    @contextmanager
    def open_content(self) -> Iterator[IO[bytes]]:
        """Open the decompressed content. In a KONECT archive that is the `out.*` member."""
        names = [name for name in self.data_entries if re.search(r"(^|/)out\.", name)]
        if len(names := names or self.data_entries) > 1:
            raise InputError(f"{self.name} contains {', '.join(names)}. Unpack it and pass one.")
        with self._open_decompressed() as stream:  # this also handles the errors of a member
            entries = self.iter_archive_entries()
            yield next(entry for name, entry in entries if name in names) if names else stream

    def read_bytes(self, max_bytes: int) -> bytes:
        check_size(self.name, self.size, max_bytes)
        content = io.BytesIO()
        with self.open_content() as stream:
            while content.write(stream.read(BLOCK_BYTES)):
                check_size(self.name, content.tell(), max_bytes)
        return content.getvalue()

    def iter_blocks(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """Yield the lines that begin in `start:stop`, as blocks of NFC UTF-8 that end in LF."""
        with self.open_content() as stream:
            if stop is not None:
                stream.seek(max(start - 1, 0))
                stream.readline(MAX_LINE_BYTES if start else 0)
                data = stream.read(max(stop - stream.tell(), 0))
                line_remainder = stream.readline(0 if data[-1:] in b"\n" else MAX_LINE_BYTES)
                stream = io.BytesIO(data + line_remainder)
            text, line_count = io.TextIOWrapper(stream, self.encoding, "surrogateescape"), 0
            try:
                while block := text.read(BLOCK_BYTES):
                    block += (last_line := text.readline(MAX_LINE_BYTES))
                    if len(last_line) == MAX_LINE_BYTES:
                        line_count += block.count("\n", 0, -1)
                        location = self.format_location(start, line_count)
                        raise TooLargeError(f"{location} is longer than 16 MiB, the line limit.")
                    for control in "\0\x1e\x1f":  # binary data; the parser reserves these
                        block = block.replace(control, "\udc00")
                    block += "" if block[-1] == "\n" else "\n"
                    # Concatenated files contain byte order marks after the start.
                    data = unicodedata.normalize("NFC", block.replace("\ufeff", "")).encode()
                    line_count += count_lines(data)
                    yield data
            except UnicodeError as error:
                if isinstance(error, UnicodeEncodeError):  # an undecodable byte, as a surrogate
                    line_count += error.object.count("\n", 0, error.start)
                raise InputError(
                    f"{self.format_location(start, line_count)} is not {self.encoding} text. Save "
                    "it as UTF-8, or pass its encoding, such as --encoding cp1252 or utf-16."
                ) from None

    @property
    def may_have_quoting(self) -> bool:
        """Whether a database's unquoted, tab-separated file was re-exported by a spreadsheet."""
        return "\t" not in self.head_text or bool(re.search(r'(?m)^"|"\t', self.head_text))

    def read_text(self, max_bytes: int = MAX_DOCUMENT_BYTES) -> str:
        return b"".join(replace(self, content=self.read_bytes(max_bytes)).iter_blocks()).decode()

    def format_location(self, start: int, line_index: int) -> str:
        """Return "FILE, line N" for a line of `iter_blocks(start)`. This rereads the file."""
        with self.open_raw() as stream:
            for offset in range(1, start, BLOCK_BYTES):
                line_index += stream.read(min(start - offset, BLOCK_BYTES)).count(b"\n")
        return f"{self.name}, line {line_index + 1 + bool(start)}"
