"""Times `cargo check` of one long `tensor!` block, in seconds of CPU time, with its dependencies already built.

The macro runs unoptimised, as in a user's build. It plans the block, and derives and plans its gradient.
"""

import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LENGTHS = [40, 160, 640]
# The statement that defines `y{n}` from `y{m}`, the one before it.
STATEMENTS = {
    "chain": "y{n}[r, c] = tanh(y{m}[r, c] + 0.001)",
    "fan": "y{n}[r, c] = y{m}[r, c] + tanh(x[r, c] * {n}.0)",
    "row_reductions": "y{n}[r, c] = y{m}[r, c] - mean[k](y{m}[r, k])",
    "layers": "y{n}[r, o] = tanh(y{m}[r, c] * w[c, o])",
}


def library(statement: str, length: int) -> str:
    statements = [statement.format(n=n, m=n - 1) for n in range(1, length)]
    block = ";\n".join(["y0[r, c] = x[r, c] * w[0, c]", *statements])
    return f"""
use indicial::prelude::*;
pub fn block(x: &Tensor<R2<8, 64>>, w: &Tensor<R2<64, 64>>) -> Tensor<R2<8, 64>> {{
    tensor! {{ {block} }}
}}
"""


def seconds_to_check(folder: Path, source: str) -> float:
    (folder / "lib.rs").write_text(source)
    before = os.times()
    subprocess.run(["cargo", "check", "--quiet"], cwd=folder, check=True, env=os.environ | {"CARGO_INCREMENTAL": "0"})
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main(folder: Path) -> None:
    manifest = '[package]\nname = "user"\nedition = "2024"\n[lib]\npath = "lib.rs"\n[dependencies]\n'
    (folder / "Cargo.toml").write_text(manifest + f"indicial = {{ path = {str(ROOT)!r} }}\n")
    (folder / "Cargo.lock").write_text((ROOT / "Cargo.lock").read_text())
    seconds_to_check(folder, "")
    print(f"{'statements':16}", *(f"{length:6}" for length in LENGTHS))
    for name, statement in STATEMENTS.items():
        times = [seconds_to_check(folder, library(statement, length)) for length in LENGTHS]
        print(f"{name:16}", *(f"{seconds:6.1f}" for seconds in times), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
