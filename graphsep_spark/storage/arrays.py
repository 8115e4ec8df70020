"""Reading of .npy files, from bytes or through a memory map."""

import ctypes
import io
import math
import mmap
import os
import threading
import weakref
from functools import cache
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

# NumPy parses a header with `ast`, which in Python 3.11 can fail if two threads use it at once.
_HEADER_LOCK = threading.Lock()


def parse_array(content: bytes) -> np.ndarray:
    with _HEADER_LOCK:
        return np.load(io.BytesIO(content))


def map_array(path: str) -> np.ndarray:
    """Memory-map a .npy file copy-on-write; numba would recompile for a read-only array."""
    with open(path, "rb") as file:
        with _HEADER_LOCK:
            npy.read_magic(file)
            shape, _, dtype = npy.read_array_header_1_0(file)
        if dtype.hasobject:
            raise ValueError(f"{path} has dtype object, which cannot be memory-mapped")
        return np.frombuffer(_map_file(file), dtype, math.prod(shape), file.tell()).reshape(shape)


def _map_file(file: IO[bytes]) -> Any:
    """Map `file` without keeping a descriptor: a task may map more files than it can open."""
    if os.name != "posix":
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    byte_count, libc = os.fstat(file.fileno()).st_size, _load_libc()
    protection = mmap.PROT_READ | mmap.PROT_WRITE
    address = libc.mmap(None, byte_count, protection, mmap.MAP_PRIVATE, file.fileno(), 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(error_code := ctypes.get_errno(), os.strerror(error_code), file.name)
    region = _MappedRegion(address, byte_count)
    weakref.finalize(region, libc.munmap, address, byte_count).atexit = False
    return np.asarray(region)


class _MappedRegion:
    """A mapped memory range, exposed through NumPy's array interface."""

    def __init__(self, address: int, byte_count: int) -> None:
        layout = {"version": 3, "typestr": "|u1", "shape": (byte_count,)}
        self.__array_interface__ = layout | {"data": (address, False)}


@cache
def _load_libc() -> ctypes.CDLL:
    libc, range_types = ctypes.CDLL(None, use_errno=True), (ctypes.c_void_p, ctypes.c_size_t)
    libc.mmap.argtypes = (*range_types, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
    libc.mmap.restype, libc.munmap.argtypes = ctypes.c_void_p, range_types
    return libc
