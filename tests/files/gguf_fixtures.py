"""Writes the GGUF files of fixtures/ with the `gguf` package: python tests/files/gguf_fixtures.py"""

from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

folder, rng = Path(__file__).parent / "fixtures", np.random.default_rng(1)
# Where each format has scales of f16. All other bytes may be anything.
SCALES = {"Q8_0": [0], "Q4_0": [0], "Q5_0": [0], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}


def blocks(name, rows, columns):
    length, size = gguf.GGML_QUANT_SIZES[Type[name]]
    data = rng.integers(0, 256, (rows * columns // length, size), np.uint8)
    for at in SCALES[name]:
        data[:, at:at + 2] = (rng.normal(size=(len(data), 1)) / (10 * length)).astype("<f2").view(np.uint8)
    return data.reshape(rows, -1)


def finish(file):
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()


file = gguf.GGUFWriter(folder / "blocks.gguf", "test")
for name in SCALES:
    data = blocks(name, 3, 512)
    file.add_tensor(name, data, raw_dtype=Type[name])
    file.add_tensor(f"{name} values", gguf.dequantize(data, Type[name]))
# Zeros, ties between two levels and between two extremes, and scales that are subnormal or near the largest.
source = rng.normal(size=(8, 96)).astype("f4") * np.float32([[1], [1], [1], [1e-6], [1e5], [1], [1e-12], [30]])
source[1] = 0
source[2] = np.resize([127, 0.5, -1.5, 2.5, -127, 63.5, 7.9375, 0], 96)
file.add_tensor("source", source)
for name in ("Q8_0", "Q4_0"):
    file.add_tensor(f"source {name}", gguf.quantize(source, Type[name]), raw_dtype=Type[name])
finish(file)

file = gguf.GGUFWriter(folder / "kinds.gguf", "test")
file.add_custom_alignment(8)
for kind, value in dict(uint8=200, int8=-100, uint16=60_000, int16=-30_000, uint32=4 * 10**9, int32=-2 * 10**9,
                        uint64=2**64 - 1, int64=-2**63, float32=0.5, float64=0.1, bool=True, string="größe").items():
    getattr(file, f"add_{kind}")(kind, value)
file.add_array("words", ["a", "", "bc"])
file.add_array("nested", [[1, 2], [3]])
counting = np.arange(24).reshape(2, 3, 4)
for code in ("f2", "f4", "f8", "i1", "i2", "i4", "i8"):
    file.add_tensor(code, counting.astype(code))
file.add_tensor("bf16", gguf.quantize(counting.astype("f4"), Type.BF16), raw_dtype=Type.BF16)
file.add_tensor("Q4_0", blocks("Q4_0", 2, 32), raw_dtype=Type.Q4_0)
file.add_tensor("Q6_K", blocks("Q6_K", 1, 256), raw_dtype=Type.Q6_K)
file.add_tensor("Q4_1", np.zeros((1, 20), np.uint8), raw_dtype=Type.Q4_1)
finish(file)
