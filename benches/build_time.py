"""Times `cargo check` and a release build of a crate with 100 distinct `tensor!` calls, dependencies already built."""

import itertools
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FORMS = [
    "y[r, c] = {f}(x[r, c] * v[c] + {g}(v[c]))",
    "y[r, o] = {f}(x[r, c] * w[c, o] + {g}(v[o]))",
    "m[r] = mean[c]({g}(x[r, c])); y[r, c] = {f}(x[r, c] - m[r]) * v[c]",
    "y[r, s] = sum[c]({f}(x[r, c] - {g}(x[s, c])))",
]
FUNCTIONS = ["exp", "tanh", "gelu", "sigmoid", "abs"]

calls = [form.format(f=f, g=g) for form, f, g in itertools.product(FORMS, FUNCTIONS, FUNCTIONS)]
lines = [f"std::hint::black_box(tensor! {{ {call} }});" for call in calls]
operands = "x: &Tensor<(Dyn<'r'>, Const<64>)>, w: &Tensor<R2<64, 64>>, v: &Tensor<R1<64>>"
functions = [f"pub fn formula_{n}({operands}) {{ let _ = (w, v); {line} }}" for n, line in enumerate(lines)]

with tempfile.TemporaryDirectory() as folder:
    manifest = '[package]\nname = "user"\nedition = "2024"\n[lib]\npath = "lib.rs"\n[dependencies]\n'
    Path(folder, "Cargo.toml").write_text(manifest + f"indicial = {{ path = {str(ROOT)!r} }}\n")
    Path(folder, "Cargo.lock").write_text((ROOT / "Cargo.lock").read_text())
    for command in (["check"], ["build", "--release"]):
        for source in ("", "\n".join(["use indicial::prelude::*;", *functions])):
            Path(folder, "lib.rs").write_text(source)
            start = time.perf_counter()
            subprocess.run(["cargo", *command, "--quiet"], cwd=folder, check=True)
        print(f"cargo {' '.join(command)}: {time.perf_counter() - start:.1f} s")
