"""Times `cargo check` and a release build of a crate with 100 distinct `tensor!` calls, dependencies already built.

It then runs the calls in a debug build with optimised dependencies, and in a release build.
"""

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
each = len(calls) // len(FORMS)
MAIN = f"""
use indicial::prelude::*;
fn main() {{
    let rng = &mut Rng::new(0);
    let (w, v) = (Tensor::normal(0.0, 0.1, rng), Tensor::normal(0.0, 1.0, rng));
    let formulas = [{", ".join(f"user::formula_{n}" for n in range(len(calls)))}];
    for (form, rows) in formulas.chunks({each}).zip([16_384, 16_384, 16_384, 256]) {{
        let x = Tensor::normal_of((Dyn(rows), Const), 0.0, 1.0, rng);
        let round = |_| {{
            let start = std::time::Instant::now();
            form.iter().for_each(|formula| formula(&x, &w, &v));
            start.elapsed()
        }};
        println!("{{}}", (0..20).map(round).min().unwrap().as_secs_f64());
    }}
}}
"""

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

    with Path(folder, "Cargo.toml").open("a") as file:
        file.write('[[bin]]\nname = "timed"\npath = "main.rs"\n[profile.dev.package."*"]\nopt-level = 3\n')
    Path(folder, "main.rs").write_text(MAIN)
    debug, release = (
        subprocess.check_output(["cargo", "run", "--quiet", *flags], cwd=folder).split() for flags in ([], ["--release"])
    )
    for form, slow, fast in zip(FORMS, debug, release):
        print(f"debug over release: {float(slow) / float(fast):.1f} for {form}")
