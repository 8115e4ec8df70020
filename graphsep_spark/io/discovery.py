"""Resolve a path to its input files: one file, a directory's parts, or a workbook sheet."""

import csv
import io
import json
import os
import re
import zipfile
from typing import Any

from graphsep_spark.errors import InputError
from graphsep_spark.io.files import MAX_DOCUMENT_BYTES, InputFile, check_size, is_data_file
from graphsep_spark.storage.manifest import PRIVATE_DIRECTORY
from graphsep_spark.storage.urls import resolve_url


def find_files(source: Any, encoding: str, sheet: str | None = None) -> list[InputFile]:
    """Return the file at a path or URL, the data files in a directory, or one sheet."""
    name = os.fspath(source)
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
        filesystem, path = resolve_url(name)
        info = filesystem.info(path)
    except LookupError:
        raise InputError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the path.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open {name}: {error}") from error
    is_link = info.get("islink") or info["type"] == "link"  # its size and type are not the target's
    if not (filesystem.isdir(path) if is_link else info["type"] == "directory"):
        size = filesystem.size(path) if is_link else info["size"]
        file = InputFile(filesystem, path, name, size or 0, encoding)
        is_workbook = any(re.match(r"xl/|content\.xml$", entry) for entry in file.data_entries)
        return [_read_sheet(file, sheet) if is_workbook or file.container == "xls" else file]
    root = path.rstrip("/")
    sizes = {
        part[len(root) :]: entry["size"]
        for part, entry in filesystem.find(path, detail=True).items()
    }
    if any(f"/{PRIVATE_DIRECTORY}/" in part for part in sizes):
        raise InputError(f"{name} is or contains a run folder. Keep --out apart from the input.")
    if any(part.endswith("_delta_log") for part in filesystem.ls(path, detail=False)):
        # A Delta directory retains the files of deleted rows; only its log identifies them.
        raise InputError(f"{name} is a Delta table. Pass delta.`{name}`, with --engine spark.")
    stale_paths = _find_uncommitted_parts(filesystem, [root + part for part in sizes])
    parts = [part for part in sorted(sizes) if is_data_file(part) and not part.endswith("/")]
    if not (parts := [part for part in parts if root + part not in stale_paths]):
        raise InputError(
            f"{name} is a directory with no data files, so there are no edges or rows."
        )
    name, options = name.rstrip("/"), (encoding, None, len(sizes) - len(parts))
    return [
        InputFile(filesystem, root + part, name + part, sizes[part], *options) for part in parts
    ]


def _find_uncommitted_parts(filesystem: Any, paths: list[str]) -> set[str]:
    """Return the part files that Databricks' commit markers show to be stale or failed."""
    writes, added, removed = set(), set(), set()
    for path in paths:
        if marker := re.fullmatch(r"(.*/)_(started|committed)_(\d+)", path):
            writes.add((marker[1], marker[3]))
            try:
                commit = json.loads(filesystem.cat_file(path)) if marker[2] == "committed" else {}
                added |= {marker[1] + name for name in commit.get("added", ())}
                removed |= {marker[1] + name for name in commit.get("removed", ())}
            except (ValueError, TypeError, AttributeError):
                raise InputError(f"the commit marker {path} is damaged.") from None
    parts = (re.fullmatch(r"(.*/)[^/]*-tid-(\d+)-[^/]*", path) for path in paths)
    return removed | ({part[0] for part in parts if part and part.groups() in writes} - added)


def _read_sheet(file: InputFile, sheet: str | None) -> InputFile:
    """Convert a workbook sheet to tab-separated text, which is validated like any table."""
    from python_calamine import CalamineError, CalamineWorkbook

    with file.open_raw() as stream:
        entries = zipfile.ZipFile(stream).infolist() if file.data_entries else []
        byte_count = sum(entry.file_size for entry in entries) or file.size
        check_size(file.name, byte_count, MAX_DOCUMENT_BYTES)
        stream.seek(0)
        try:
            book = CalamineWorkbook.from_filelike(stream)
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            ]
        except CalamineError as error:
            raise InputError(f"cannot read the workbook {file.name}: {error}") from None
    names = [entry.name for entry in sheets if entry.height]
    if (
        len(selected := [entry for entry in sheets if entry.height and sheet in (None, entry.name)])
        != 1
    ):
        hint = "Select one with --sheet or --label-sheet, or save it as a separate file."
        raise InputError(f"{file.name} has the sheets {names}. {hint}")
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in selected[0].to_python()
    )
    return InputFile(None, file.path, file.name, 0, content=text.getvalue().encode())
