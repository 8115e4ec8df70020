"""Named arrays in NumPy .npz files, MATLAB files and PyTorch Geometric objects."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy
from fsspec.implementations.local import LocalFileSystem
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.discovery import find_files
from graphsep_spark.io.files import MAX_IN_MEMORY_BYTES, InputFile, check_size, is_path
from graphsep_spark.io.tables.batch import get_field, to_ndarray

# Lowercase keys by role. The empty key is a matrix written by `scipy.sparse.save_npz`.
ARRAY_KEYS = {
    "edges": ("edge_index", "edges", "edge_list"),
    "adjacency": ("adj", "adj_matrix", "adjacency", "network", "net", "a", "w", ""),
    "features": ("x", "features", "node_features", "feat", "attr", "attr_matrix", "attributes", ""),
    "labels": ("y", "labels", "label", "node_labels", "group", "gnd", ""),
}
SPARSE_ARRAY_OPTION = (
    {"spmatrix": False} if np.lib.NumpyVersion(scipy.__version__) >= "1.15.0" else {}
)


def open_arrays(file: InputFile) -> Mapping[str, Any]:
    """Return the arrays of an .npz or MATLAB file by key."""
    if file.is_npz:
        with file.open_raw() as stream:
            check_size(file.name, file.size, MAX_IN_MEMORY_BYTES)
            arrays = np.load(io.BytesIO(stream.read()), allow_pickle=False)
        byte_count = sum(entry.file_size for entry in arrays.zip.infolist())
        check_size(file.name, byte_count, MAX_IN_MEMORY_BYTES)
        return arrays
    from scipy.io import loadmat

    try:
        arrays = loadmat(io.BytesIO(file.read_bytes(MAX_IN_MEMORY_BYTES)), **SPARSE_ARRAY_OPTION)
    except Exception as error:  # SciPy raises many types for a corrupt or HDF5-based file
        raise InputError(f"cannot read {file.name}: {error}. Save it with -v7.") from None
    return {key: array for key, array in arrays.items() if not key.startswith("__")}


def load_array(arrays: Mapping[str, Any], *keys: str) -> Any:
    """Return the array of the first of `keys` that exists, in any letter case, or None.

    A sparse matrix may be stored in parts, such as `adj_data`, `adj_indices` and `adj_indptr`.
    """
    stored_keys = {key.lower().replace(".", "_"): key for key in arrays}
    try:
        for key in map(str.lower, keys):
            if key in stored_keys:
                return arrays[stored_keys[key]]
            if not key and "format" in stored_keys:
                return sparse.load_npz(io.BytesIO(arrays.zip.fp.getvalue()))  # type: ignore[attr-defined]
            part_keys = [f"{key}_{part}" for part in ("data", "indices", "indptr", "shape")]
            if set(part_keys) <= stored_keys.keys():
                *parts, shape = (arrays[stored_keys[part_key]] for part_key in part_keys)
                (matrix := sparse.csr_array(tuple(parts), shape=tuple(shape))).check_format()
                return matrix
    except ValueError as error:
        raise InputError(f"cannot read the array {key!r}: {error}") from None
    return None


def load_node_array(source: Any, role: str, sheet: str | None = None) -> Any:
    """Return the dense or sparse array whose row k belongs to node k; None for a keyed table."""
    if is_path(source):
        file = find_files(source, "latin-1", sheet)[0]
        if file.has_arrays:
            source = load_array(open_arrays(file), *ARRAY_KEYS[role])
        elif not file.data_entries[1:] and file.head_text.startswith("\x93NUMPY"):
            can_map = isinstance(file.filesystem, LocalFileSystem) and not file.container
            try:
                content = file.path if can_map else io.BytesIO(file.read_bytes(MAX_IN_MEMORY_BYTES))
                source = np.load(content, mmap_mode="r" if can_map else None)
            except (ValueError, EOFError) as error:
                raise InputError(f"{file.name} is not a numeric NumPy array: {error}") from None
    elif get_field(source, "edge_index") is not None:
        if (source := get_field(source, ARRAY_KEYS[role][0])) is None:
            raise InputError(f"the graph has no field `{ARRAY_KEYS[role][0]}` for its {role}.")
        source = source if sparse.issparse(source) else to_ndarray(source)
    if sparse.issparse(source):
        return sparse.csr_array(source)
    is_array = isinstance(source, np.ndarray) or hasattr(source, "detach")
    return to_ndarray(source) if is_array else None
