//! The loss of each step of a run, as numbers and as a chart.

use anyhow::{Context, Result, ensure};
use indicial::{Dyn, Tensor};
use plotters::prelude::*;
use std::path::Path;

const NUMBERS: &str = "loss.npy";
const CHART: &str = "loss.svg";

type Losses = Tensor<(Dyn<'s'>,)>;

pub fn save(losses: &[f32], folder: &Path) -> Result<()> {
    Losses::from_vec(losses.to_vec(), (Dyn(losses.len()),))?.save_npy(folder.join(NUMBERS))?;
    let path = folder.join(CHART);
    draw(losses, &path).with_context(|| format!("cannot write {}", path.display()))
}

/// The losses of the first `steps` steps. There are more if the run stopped before it had saved its checkpoint.
pub fn load(folder: &Path, steps: u64) -> Result<Vec<f32>> {
    let path = folder.join(NUMBERS);
    let mut losses = Losses::load_npy(&path)?.to_vec();
    let found = losses.len() as u64;
    ensure!(
        found >= steps,
        "{} has {found} losses, but the checkpoint is at step {steps}",
        path.display()
    );
    losses.truncate(steps as usize);
    Ok(losses)
}

fn draw(losses: &[f32], path: &Path) -> Result<()> {
    let least = losses.iter().copied().reduce(f32::min).unwrap_or(0.0);
    let most = losses.iter().copied().fold(1.01 * least + 0.01, f32::max);
    let page = SVGBackend::new(path, (720, 400)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .margin(20)
        .x_label_area_size(40)
        .y_label_area_size(60)
        .build_cartesian_2d(0..losses.len().max(1), least..most)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .x_desc("step")
        .y_desc("training loss")
        .draw()?;
    chart.draw_series(LineSeries::new((1..).zip(losses.iter().copied()), BLUE))?;
    Ok(page.present()?)
}
