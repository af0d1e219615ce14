# NumPy's side of numpy.rs, which defines FUNCTIONS and runs this in its own process.

import sys
from ctypes import PYFUNCTYPE, c_bool, c_char_p, c_double, c_int, c_size_t, c_void_p, py_object, pythonapi

import numpy as np


def rust(name, result, *arguments):
    return PYFUNCTYPE(result, *arguments)(FUNCTIONS[name])


make, stride, release = rust("make", None, c_bool), rust("stride", None), rust("release", None)
export, hold = rust("export", c_void_p, c_bool, c_bool), rust("hold", c_bool, c_void_p, c_bool)
echo, add = rust("echo", c_void_p, c_void_p), rust("add", None, c_double)
address, drops = rust("address", c_size_t), rust("drops", c_size_t)
doubled = rust("doubled", c_double, c_size_t, c_size_t)

new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
open_capsule = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
rename_capsule = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", pythonapi))
NAMES, USED_NAMES = (b"dltensor_versioned", b"dltensor"), (b"used_dltensor_versioned", b"used_dltensor")


def to_numpy(managed, is_legacy=False):
    class Producer:
        def __dlpack__(self, **_):
            return new_capsule(managed, NAMES[is_legacy], None)

        def __dlpack_device__(self):
            return 1, 0

    return np.from_dlpack(Producer())


def from_numpy(array, is_legacy=False):
    capsule = array.__dlpack__(max_version=None if is_legacy else (1, 0))
    managed = open_capsule(capsule, NAMES[is_legacy])
    rename_capsule(capsule, USED_NAMES[is_legacy])
    return managed


def held(shape):
    return np.array([doubled(*position) / 2 for position in np.ndindex(shape)]).reshape(shape)


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


counting = np.arange(12.0).reshape(3, 4)

# From Rust, while Rust keeps it too: a copy, so NumPy's writes stay its own, and Rust frees the original.
for is_legacy in (False, True):
    make(True)
    before, array = drops(), to_numpy(export(is_legacy, True), is_legacy)
    assert array.ctypes.data != address() and (is_legacy or array.flags.writeable)
    release()
    same(array, counting)
    assert drops() == before + 1

# From Rust, for good: NumPy may write. Only a reversed view is copied.
for is_legacy in (False, True):
    for is_reversed in (False, True):
        make(False)
        if is_reversed:
            stride()
        where, array = address(), to_numpy(export(is_legacy, False), is_legacy)
        assert (array.ctypes.data != where) == is_reversed and min(array.strides) > 0
        assert is_legacy or array.flags.writeable
        same(array, counting[::-1, 1::2].T if is_reversed else counting)

# From NumPy: each side sees the other's writes, and the array's reference is given back once.
for view in (lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2], lambda a: a[1:2, ::-3]):
    base, expected = counting.copy(), counting.copy()
    array = view(base)
    references = sys.getrefcount(array)
    assert hold(from_numpy(array), False)
    assert address() == array.ctypes.data and sys.getrefcount(array) == references + 1
    array[0, 1] = view(expected)[0, 1] = -7
    same(held(array.shape), view(expected))
    add(100)
    view(expected)[...] += 100
    same(base, expected)
    release()
    assert sys.getrefcount(array) == references

# What is read-only, or cannot say, is shared until Rust writes.
for array, is_legacy in ((np.broadcast_to(counting[1], (2, 4)), False), (counting.copy(), True)):
    references, expected = sys.getrefcount(array), array.copy()
    assert hold(from_numpy(array, is_legacy), is_legacy) and address() == array.ctypes.data
    add(1)
    same(held(array.shape), expected + 1)
    same(array, expected)
    assert sys.getrefcount(array) == references

# What Rust refuses is freed as well.
for array in (counting.astype("f4"), counting.astype("c16"), counting.ravel().copy()):
    references = sys.getrefcount(array)
    assert not hold(from_numpy(array), False) and sys.getrefcount(array) == references

for code in ("f2", "f4", "f8", "i1", "u1", "i4", "i8", "?"):
    for array in (counting.astype(code)[::2, ::-1], np.array(1, code), np.zeros((0, 3), code)):
        same(to_numpy(echo(from_numpy(array))), array)
