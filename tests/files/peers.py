"""Opens the files that peers.rs has written into the current folder."""

import json

import numpy as np
import scipy.io
import scipy.sparse as sp
from safetensors import safe_open
from safetensors.numpy import load_file


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


counting = np.arange(24, dtype="f4").reshape(2, 3, 4)
types = {"f16": "f2", "f32": "f4", "f64": "f8", "i8": "i1", "u8": "u1", "i32": "i4", "i64": "i8", "bool": "?"}
expected = {name: counting.astype(code) for name, code in types.items()}
expected |= {"transposed": counting.T, "strided": counting[:, ::-2, 1], "vector": counting[1, 2],
             "scalar": np.array(2.5, "f4"), "größe": np.zeros((0, 3), "f4")}

with open("model.safetensors.index.json", encoding="utf-8") as file:
    index = json.load(file)
assert index["metadata"]["total_size"] == sum(array.nbytes for array in expected.values())
assert len(set(index["weight_map"].values())) > 2
assert safe_open("single.safetensors", "np").metadata() == {"format": "pt", "key": "text"}
names = ["dense/kernel:0", "dense/bias:0", "a\\b", "a//b", "/root", "../up", "./", "", "größe:0"]
assert [(name, int(array)) for name, array in np.load("names.npz").items()] == list(zip(names, range(9)))
for found in (
    {name: np.load(f"{name}.npy") for name in expected},
    {name: np.load(f"{name}.npy", mmap_mode="r") for name in expected},
    np.load("stored.npz"),
    np.load("compressed.npz"),
    load_file("single.safetensors"),
    {name: load_file(shard)[name] for name, shard in index["weight_map"].items()},
):
    assert sorted(found) == sorted(expected)
    for name in expected:
        same(found[name], expected[name])

matrix = np.array([[1, 0, 2, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 3, 0, 0, 0, 4], [5, 0, 0, 6, 0, 0]], "i8")
tenths = (matrix * 0.1).astype("f4")
for name in ("csr", "coo"):
    found = sp.load_npz(f"{name}.npz")
    assert (found.format, found.nnz) == (name, 6)
    same(found.toarray(), tenths)
same(scipy.io.mmread("sparse.mtx").toarray(), tenths.astype("f8"))
same(scipy.io.mmread("dense.mtx"), tenths.astype("f8"))
same(scipy.io.mmread("integers.mtx").toarray(), matrix)
print("all equal")
