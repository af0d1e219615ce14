"""Writes fixtures/ with NumPy, SciPy, safetensors and Pillow: python tests/files/fixtures.py"""

import json
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp
from numpy.lib import format as npy
from PIL import Image
from safetensors.numpy import save_file

folder = Path(__file__).parent / "fixtures"
folder.mkdir(exist_ok=True)

counting = np.arange(24).reshape(2, 3, 4)
for version in (1, 2, 3):
    with open(folder / f"version_{version}.npy", "wb") as file:
        npy.write_array(file, counting.astype("<f4"), version=(version, 0))
np.save(folder / "fortran_big_endian.npy", np.asfortranarray(counting.astype(">f4")))
np.save(folder / "objects.npy", np.array([{}, None]), allow_pickle=True)

arrays = {f"{code} {name}": counting.astype(order + code)
          for code in ("f2", "f4", "f8", "i1", "u1", "i4", "i8", "b1")
          for name, order in (("little", "<"), ("big", ">"))}
np.savez_compressed(folder / "compressed.npz", **arrays)
np.savez(folder / "stored.npz", scalar=np.float64(2.5), empty=np.zeros((0, 3), "f4"), **{"größe/x": counting},
         complex=np.zeros(1, "c8"), short=np.zeros(1, "u2"), text=np.array("a"), record=np.zeros(1, "f4,i4"))

matrix = np.array([[1, 0, 2, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 3, 0, 0, 0, 4], [5, 0, 0, 6, 0, 0]], "f8")
for name in ("csr", "csc", "coo", "dia"):
    sp.save_npz(folder / f"{name}.npz", sp.coo_array(matrix).asformat(name), compressed=name != "csr")
sp.save_npz(folder / "bsr.npz", sp.bsr_matrix(matrix, blocksize=(2, 3)))
sp.save_npz(folder / "csr_bool.npz", sp.csr_array(matrix != 0))
sp.save_npz(folder / "dia_bool.npz", sp.dia_array(matrix != 0))
sp.save_npz(folder / "coo_bool.npz", sp.coo_array((np.ones(6 * 256, "?"), np.tile(matrix.nonzero(), 256)), matrix.shape))

square = matrix[:, :4]
for layout, form in (("coordinate", sp.coo_array), ("array", np.array)):
    scipy.io.mmwrite(folder / f"{layout}_general.mtx", form(matrix), comment="from SciPy")
    scipy.io.mmwrite(folder / f"{layout}_symmetric.mtx", form((square + square.T).astype(int)), symmetry="symmetric")
    scipy.io.mmwrite(folder / f"{layout}_skew.mtx", form(square - square.T), symmetry="skew-symmetric")
scipy.io.mmwrite(folder / "pattern.mtx", sp.coo_array(matrix), field="pattern")

shards = {"model-00001-of-00002.safetensors": {"a": counting.astype("f4"), "flag": np.array(True)},
          "model-00002-of-00002.safetensors": {"b": counting}}
for name, tensors in shards.items():
    save_file(tensors, folder / name, metadata={"format": "np"})
index = {"metadata": {"total_size": 289}, "weight_map": {key: name for name in shards for key in shards[name]}}
(folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))

rows, columns = np.mgrid[:10, :14]
pixels = np.stack([rows * 20, columns * 15, 200 - rows * 5 - columns * 5], -1).astype("u1")
image = Image.fromarray(pixels)
image.save(folder / "rgb.png")
Image.fromarray(pixels[..., 0].astype("u2") * 257).save(folder / "grey_16.png")
image.save(folder / "rgb.jpg", quality=95, subsampling=0)
image.save(folder / "progressive.jpg", quality=95, subsampling=0, progressive=True)
np.save(folder / "rgb_jpg.npy", np.asarray(Image.open(folder / "rgb.jpg")))
exif = Image.Exif()
exif[0x0112] = 6  # To be shown a quarter turn clockwise.
image.save(folder / "turned.png", exif=exif)
