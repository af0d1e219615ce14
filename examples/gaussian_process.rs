//! Fits a Gaussian process to noisy samples of a curve, and draws the result in the terminal.
//! Gradient descent through a Cholesky factor chooses the length scale and the noise.

use indicial::{Result, prelude::*};

const SAMPLES: usize = 30;
const COLUMNS: usize = 72;
const ROWS: usize = 20;

type Vector<const N: usize> = Tensor<R1<N>, f64>;

/// The logarithms of the length scale and of the noise's deviation.
type Settings = Vector<2>;

fn curve<const N: usize>(x: &Vector<N>) -> Vector<N> {
    tensor!(y[i] = sin(x[i]) + 0.4 * cos(2.0 * x[i]))
}

fn covariance<const N: usize, const M: usize>(
    a: &Vector<N>,
    b: &Vector<M>,
    settings: &Settings,
) -> Tensor<R2<N, M>, f64> {
    tensor!(k[i, j] = exp(-0.5 * square((a[i] - b[j]) / exp(settings[0]))))
}

struct Fit {
    x: Vector<SAMPLES>,
    y: Vector<SAMPLES>,
    settings: Settings,
}

impl Fit {
    /// The Cholesky factor of the samples' covariance, and the samples in the basis that it makes independent.
    fn whitened(&self) -> Result<(Tensor<R2<SAMPLES, SAMPLES>, f64>, Vector<SAMPLES>)> {
        let Self { x, y, settings } = self;
        let k = covariance(x, x, settings);
        let factor = tensor!(k[i, j] = k[i, j] + if i == j { exp(2.0 * settings[1]) } else { 0.0 })
            .cholesky()?;
        let white = factor.solve_lower_triangular(y)?;
        Ok((factor, white))
    }

    fn new() -> Result<Self> {
        let rng = &mut Rng::new(0);
        let x = Vector::uniform(0.0, 8.0, rng);
        let y = curve(&x) + Vector::<SAMPLES>::normal(0.0, 0.1, rng);
        let mut fit = Self {
            x,
            y,
            settings: Tensor::zeros(),
        };
        for _ in 0..300 {
            fit.settings = fit.settings.requires_grad();
            let (factor, white) = fit.whitened()?;
            let surprise = tensor!(loss[] = mean[i](0.5 * square(white[i]) + ln(factor[i, i])));
            fit.settings = fit.settings.detach() - surprise.backward().of(&fit.settings) * 0.1;
        }
        Ok(fit)
    }

    /// The mean and the deviation at each point.
    fn predict(&self, points: &Vector<COLUMNS>) -> Result<[Vector<COLUMNS>; 2]> {
        let (factor, white) = self.whitened()?;
        let v = factor.solve_lower_triangular(&covariance(&self.x, points, &self.settings))?;
        Ok([
            tensor!(mean[p] = v[i, p] * white[i]),
            tensor!(deviation[p] = sqrt(1.0 - sum[i](square(v[i, p])))),
        ])
    }

    /// The samples as `o`, the mean as `*`, and two deviations around it as dots.
    fn picture(&self, points: &Vector<COLUMNS>) -> Result<String> {
        let [mean, deviation] = self.predict(points)?;
        let row = |y: f64| (((2.0 - y) / 4.0 * ROWS as f64) as usize).min(ROWS - 1);
        let mut cells = [[' '; COLUMNS]; ROWS];
        for (column, (&mean, &deviation)) in mean.iter().zip(&deviation).enumerate() {
            for line in &mut cells[row(mean + 2.0 * deviation)..=row(mean - 2.0 * deviation)] {
                line[column] = '.';
            }
            cells[row(mean)][column] = '*';
        }
        for (&x, &y) in self.x.iter().zip(&self.y) {
            cells[row(y)][points.iter().filter(|&&point| point < x).count()] = 'o';
        }
        Ok(cells.map(String::from_iter).join("\n"))
    }
}

fn points() -> Vector<COLUMNS> {
    Tensor::linspace(0.0, 10.0, Const)
}

fn main() -> Result<()> {
    let fit = Fit::new()?;
    println!("{}", fit.picture(&points())?);
    let found = fit.settings.exp();
    println!("length scale {:.2}, noise {:.2}", found[[0]], found[[1]]);
    Ok(())
}

#[test]
fn it_finds_the_curve_and_the_noise_and_doubts_what_it_has_not_seen() -> Result<()> {
    let (fit, points) = (Fit::new()?, points());
    let [mean, deviation] = fit.predict(&points)?;
    assert!((0.06..0.15).contains(&fit.settings[[1]].exp()));
    assert!(
        ((&mean - curve(&points)).abs() / &deviation)
            .max_all()
            .item()
            < 3.0
    );
    assert!(deviation[[COLUMNS / 3]] < 0.15 && deviation[[COLUMNS - 1]] > 0.7);
    let picture = fit.picture(&points)?;
    let column_has = |column, mark| picture.lines().any(|line| line.as_bytes()[column] == mark);
    assert!((0..COLUMNS).all(|column| column_has(column, b'*') || column_has(column, b'o')));
    assert!(column_has(COLUMNS - 1, b'.'));
    Ok(())
}
