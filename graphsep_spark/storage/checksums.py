"""CRC-32 checksums, which detect accidental corruption of stored files."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import IO, Any

from pydantic import TypeAdapter

from graphsep_spark.errors import CorruptionError
from graphsep_spark.storage.files import compute_digest, list_file_sizes, read_json, write_json
from graphsep_spark.storage.urls import is_local, resolve_url

Checksums = dict[str, tuple[int, int]]  # (size, CRC) by path relative to the root
ParallelMap = Callable[[Callable[[Any], int], Sequence[Any]], Iterable[int]]

CRC_RESIDUE = 0x2144DF1C  # the CRC of any bytes followed by their own CRC
PARALLEL_THRESHOLD_BYTES = 1 << 28
READ_BLOCK_BYTES = 1 << 22
COMPLETION_MARKER = "/done.json"  # stores the checksums of its directory


def write_with_crc(file: IO[bytes], *chunks: memoryview) -> None:
    """Write `chunks` followed by their CRC. NumPy ignores bytes after the end of an array."""
    crc = 0
    for chunk in chunks:
        crc = zlib.crc32(chunk, crc)
        file.write(chunk)
    file.write(crc.to_bytes(4, "little"))


def compute_checksum(content: bytes) -> tuple[int, int]:
    return len(content), zlib.crc32(content)


def compute_checksums(
    url: str, parallel_map: ParallelMap = map, previous_checksums: Checksums | None = None
) -> Checksums:
    """Return the size and CRC of the file at `url`, or of each file below it.

    Files in `previous_checksums` are not read, nor are .npy files, which end in their CRC.
    """
    sizes = {name: size for name, size in list_file_sizes(url).items() if name != COMPLETION_MARKER}
    file_checksums = {
        name: (size, CRC_RESIDUE) for name, size in sizes.items() if name.endswith(".npy")
    }
    file_checksums |= {
        name: checksum
        for name, checksum in (previous_checksums or {}).items()
        if sizes.get(name) == checksum[0]
    }
    return file_checksums | _read_checksums(
        url, {name: sizes[name] for name in sizes if name not in file_checksums}, parallel_map
    )


def matches_checksums(
    url: str, actual_sizes: dict[str, int], expected: Checksums, parallel_map: ParallelMap = map
) -> bool:
    """Return whether every `expected` file exists at `url` with its size and CRC.

    Every byte is read, unless a size in `actual_sizes` already differs.
    """
    expected_sizes = {name: size for name, (size, _) in expected.items()}
    return (
        expected_sizes.items() <= actual_sizes.items()
        and _read_checksums(url, expected_sizes, parallel_map) == expected
    )


def build_corruption_error(path: str) -> CorruptionError:
    return CorruptionError(
        f"{path} is corrupt, missing or replaced. Rerun the command that wrote it."
    )


def write_checked_json(url: str, content: Any) -> None:
    """Write `content` as JSON together with its digest."""
    write_json(url, {"content": content, "digest": compute_digest(content)})


def read_checked_json(url: str, value_type: Any) -> Any:
    """Read a `write_checked_json` file as `value_type`; None if it is missing or corrupt."""
    document = read_json(url)
    if not isinstance(document, dict) or document.get("digest") != compute_digest(
        document.get("content")
    ):
        return None
    return validate_or_none(document.get("content"), value_type)


def validate_or_none(value: Any, value_type: Any) -> Any:
    """Return `value` parsed as `value_type`, or None if validation fails."""
    try:
        return get_type_adapter(value_type).validate_python(value)
    except ValueError:
        return None


@cache
def get_type_adapter(value_type: Any) -> TypeAdapter:
    return TypeAdapter(value_type)


def _read_checksums(url: str, sizes: dict[str, int], parallel_map: ParallelMap) -> Checksums:
    """Read the files in `sizes`, in parallel if they are large, and return their checksums."""
    map_function = parallel_map if sum(sizes.values()) > PARALLEL_THRESHOLD_BYTES else map
    crcs = map_function(partial(_compute_file_crc, url), list(sizes.items()))
    return {name: (sizes[name], crc) for name, crc in zip(sizes, crcs, strict=True)}


def _compute_file_crc(url: str, name_and_size: tuple[str, int]) -> int:
    (fs, path), (name, size), crc = resolve_url(url), name_and_size, 0
    if size <= READ_BLOCK_BYTES and not is_local(url):  # one request; opening the file takes two
        return zlib.crc32(fs.cat_file(path + name))
    with fs.open(path + name, "rb") as file:
        while block := file.read(READ_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
    return crc
