//! Times a random square CSR matrix of `f32` times a vector and times 64 columns, beside sprs and SciPy.
//!
//! `PYTHON=python3 cargo run --release --manifest-path benches/sparse/Cargo.toml [size] [entries per row]`
//!
//! Every contender allocates its result, and that result is compared with plain `f64` loops before it is timed.

use indicial::{prelude::*, sparse::Csr};
use sprs::CsMatI;
use std::{env, error::Error, hint::black_box, process::Command, time::Instant};

type Size = Dyn<'n'>;
type Outcome<T> = Result<T, Box<dyn Error>>;

const RUNS: usize = 11;

struct Problem {
    ours: Csr<(Size, Size)>,
    theirs: CsMatI<f32, u32>,
    folder: tempfile::TempDir,
}

fn main() -> Outcome<()> {
    let argument = |number, default| {
        env::args()
            .nth(number)
            .map_or(Ok(default), |text| text.parse::<usize>())
    };
    let (size, per_row, rng) = (argument(1, 1_000_000)?, argument(2, 10)?, &mut Rng::new(0));
    let ours = Csr::random((Dyn(size), Dyn(size)), per_row as f64 / size as f64, rng);
    let narrow = |indices: Tensor<_, i64>| {
        indices
            .to_vec()
            .into_iter()
            .map(|index| index as u32)
            .collect()
    };
    let (pointers, columns) = (narrow(ours.row_pointers()), narrow(ours.column_indices()));
    let theirs = CsMatI::new((size, size), pointers, columns, ours.values().to_vec());
    let problem = Problem {
        ours,
        theirs,
        folder: tempfile::tempdir()?,
    };
    problem
        .ours
        .save_npz(problem.folder.path().join("matrix.npz"))?;
    println!(
        "{size} by {size} with {} entries; the median of {RUNS} runs",
        problem.ours.nnz()
    );

    let vector = Tensor::normal_of((Dyn::<'n'>(size),), 0.0, 1.0, rng);
    let by_sprs = || {
        let mut product = vec![0.0; size];
        let elements = vector.as_slice().expect("a new tensor is row-major");
        sprs::prod::mul_acc_mat_vec_csr(problem.theirs.view(), elements, &mut product[..]);
        product
    };
    problem.compare(
        "a vector",
        &vector,
        || problem.ours.matmul(&vector),
        by_sprs,
    )?;

    let matrix = Tensor::normal_of((Dyn::<'n'>(size), Const::<64>), 0.0, 1.0, rng);
    let view: ndarray::ArrayView2<f32> = matrix.as_ndarray()?;
    let by_sprs = || (&problem.theirs * &view).into_raw_vec_and_offset().0;
    problem.compare(
        "64 columns",
        &matrix,
        || problem.ours.matmul(&matrix),
        by_sprs,
    )
}

impl Problem {
    fn compare<S: Shape>(
        &self,
        title: &str,
        dense: &Tensor<S>,
        ours: impl Fn() -> Tensor<S> + Sync,
        by_sprs: impl Fn() -> Vec<f32>,
    ) -> Outcome<()> {
        let expected = self.by_plain_loops(&dense.to_vec());
        let is_right = |found: Vec<f32>| {
            let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * (1.0 + b.abs());
            found.len() == expected.len() && found.iter().zip(&expected).all(is_close)
        };
        let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
        assert!(
            is_right(ours().to_vec()) && is_right(alone.install(&ours).to_vec()),
            "our result is wrong"
        );
        assert!(is_right(by_sprs()), "the result of sprs is wrong");

        println!("\ntimes {title}");
        let report = |name: &str, seconds: f64| println!("  {name:<22} {:>9.2} ms", seconds * 1e3);
        report(
            &format!("indicial, {} threads", rayon::current_num_threads()),
            median(&ours),
        );
        report("indicial, 1 thread", alone.install(|| median(&ours)));
        report("sprs", median(by_sprs));

        let Some(python) = env::var_os("PYTHON") else {
            println!("  SciPy was skipped: set PYTHON to an interpreter that has it");
            return Ok(());
        };
        dense.save_npy(self.folder.path().join("dense.npy"))?;
        Tensor::from_vec(expected, dense.shape())?
            .save_npy(self.folder.path().join("expected.npy"))?;
        let mut command = Command::new(python);
        let output = command
            .args(["-c", include_str!("peer.py"), &RUNS.to_string()])
            .arg(self.folder.path())
            .output()?;
        let printed = String::from_utf8(output.stdout)?;
        let Some((version, seconds)) = printed.trim().split_once(' ') else {
            return Err(
                format!("SciPy failed: {}", String::from_utf8_lossy(&output.stderr)).into(),
            );
        };
        report(&format!("SciPy {version}"), seconds.parse()?);
        Ok(())
    }

    fn by_plain_loops(&self, dense: &[f32]) -> Vec<f32> {
        let width = dense.len() / self.theirs.cols();
        let mut totals = vec![0.0; self.theirs.rows() * width];
        for (&value, (row, column)) in &self.theirs {
            for j in 0..width {
                totals[row as usize * width + j] +=
                    f64::from(value) * f64::from(dense[column as usize * width + j]);
            }
        }
        totals.into_iter().map(|total| total as f32).collect()
    }
}

/// In seconds.
fn median<T>(work: impl Fn() -> T) -> f64 {
    let time = |_| {
        let start = Instant::now();
        drop(black_box(work()));
        start.elapsed().as_secs_f64()
    };
    let mut times: Vec<_> = (0..RUNS).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[RUNS / 2]
}
