"""Float32 LAPACK routines from SciPy, called without the GIL.

SciPy's Python wrappers hold the GIL, and NumPy's compute in float64, which takes twice as long.
Input matrices must be symmetric and are overwritten.
"""

import ctypes
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


def compute_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues in ascending order, and the eigenvectors as columns."""
    vectors, size = _to_fortran_order(matrix), len(matrix)
    values = np.empty(size, np.float32)
    workspace = np.empty(1 + 64 * size + 2 * size**2, np.float32)
    int_workspace = np.empty(3 + 5 * size, np.intc)
    _call_lapack(
        "ssyevd",
        b"V",
        b"L",
        size,
        vectors,
        size,
        values,
        workspace,
        len(workspace),
        int_workspace,
        len(int_workspace),
    )
    return values, vectors


def compute_inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of the lower Cholesky factor of `matrix`."""
    factor, size = _to_fortran_order(matrix), len(matrix)
    _call_lapack("spotrf", b"L", size, factor, size)
    _call_lapack("strtri", b"L", b"N", size, factor, size)
    return np.triu(factor.T).T


def _to_fortran_order(matrix: np.ndarray) -> np.ndarray:
    return np.asfortranarray(matrix if matrix.flags.f_contiguous else matrix.T, np.float32)


def _call_lapack(routine: str, *arguments: bytes | int | np.ndarray) -> None:
    """Call `routine` with `arguments` by reference; raise LinAlgError if INFO is not zero."""
    buffers: list[Any] = [
        np.array(x, np.intc) if isinstance(x, int) else x for x in (*arguments, 0)
    ]
    pointers = [buffer if isinstance(buffer, bytes) else buffer.ctypes.data for buffer in buffers]
    address = get_cython_function_address("scipy.linalg.cython_lapack", routine)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(buffers))(address)(*pointers)
    if buffers[-1]:
        raise np.linalg.LinAlgError(f"LAPACK's {routine} ended with status {buffers[-1]}")
