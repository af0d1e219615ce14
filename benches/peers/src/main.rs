//! Serves candle, ndarray, gemm and matrixmultiply to `benches/rows`, as `peer.py` there serves Python's libraries.

mod arrays;
mod candle;
#[path = "../../rows/clock.rs"]
mod clock;

use serde_json::{Value, json};
use std::{env, error::Error, fs, hint::black_box, io, path::PathBuf, time::Duration};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Input = (Vec<usize>, Vec<f32>);

/// A row's first result, and the call to time.
struct Contender(Vec<f32>, Box<dyn FnMut()>);

impl Contender {
    fn new<T>(mut work: impl FnMut() -> T + 'static, values: impl Fn(T) -> Vec<f32>) -> Self {
        Self(values(work()), Box::new(move || drop(black_box(work()))))
    }
}

fn main() -> Result<()> {
    let (folder, mut contenders) = (
        PathBuf::from(env::args().nth(1).ok_or("no folder was given")?),
        Vec::new(),
    );
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let reply = match (request[0].as_str(), request[1].as_str()) {
            (Some("prepare"), Some(row)) => {
                let read = |(number, sizes): (usize, Vec<usize>)| {
                    Ok((
                        sizes,
                        fs::read(folder.join(number.to_string()))?
                            .as_chunks()
                            .0
                            .iter()
                            .map(|&bytes| f32::from_ne_bytes(bytes))
                            .collect(),
                    ))
                };
                let shapes: Vec<_> = serde_json::from_value(request[2].clone())?;
                let inputs = shapes
                    .into_iter()
                    .enumerate()
                    .map(read)
                    .collect::<Result<Vec<Input>>>()?;
                let all = [
                    ("candle", candle::row(row, &inputs)),
                    ("ndarray", arrays::ndarray(row, &inputs)),
                    ("gemm", arrays::product(row, &inputs, arrays::gemm)),
                    (
                        "matrixmultiply",
                        arrays::product(row, &inputs, arrays::matrixmultiply),
                    ),
                ];
                contenders = all
                    .into_iter()
                    .filter_map(|(name, contender)| Some((name, contender?)))
                    .collect();
                for (name, Contender(result, _)) in &contenders {
                    fs::write(
                        folder.join(name),
                        result
                            .iter()
                            .flat_map(|value| value.to_ne_bytes())
                            .collect::<Vec<_>>(),
                    )?;
                }
                json!(contenders.iter().map(|(name, _)| name).collect::<Vec<_>>())
            }
            (Some("time"), Some(name)) => {
                let (_, Contender(_, run)) = contenders
                    .iter_mut()
                    .find(|(other, _)| *other == name)
                    .ok_or("no such contender")?;
                json!(clock::time(
                    run,
                    Duration::from_secs_f64(request[2].as_f64().ok_or("no duration")?)
                ))
            }
            _ => json!("candle 0.11, ndarray 0.17, gemm 0.19, matrixmultiply 0.3"),
        };
        println!("{reply}");
    }
    Ok(())
}
