"""Prints SciPy's version and its median time for the product in a folder, once its result is checked."""

import os
import statistics
import sys
import time

import numpy as np
import scipy
import scipy.sparse as sp

runs, folder = sys.argv[1:]
os.chdir(folder)
matrix, dense = sp.load_npz("matrix.npz"), np.load("dense.npy")
# SciPy is fastest with 32-bit indices.
matrix = sp.csr_array((matrix.data, matrix.indices.astype("i4"), matrix.indptr.astype("i4")), matrix.shape)
assert np.allclose(matrix @ dense, np.load("expected.npy"), rtol=1e-4, atol=1e-4)


def seconds():
    start = time.perf_counter()
    matrix @ dense
    return time.perf_counter() - start


print(scipy.__version__, statistics.median(seconds() for _ in range(int(runs))))
