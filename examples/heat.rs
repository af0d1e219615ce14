//! Heat spreads from two hot spots on a plate with cold edges. It writes the result to `heat.ppm`.

use indicial::prelude::*;

const SIDE: usize = 256;
/// The explicit scheme is stable up to 0.25.
const RATE: f32 = 0.2;
type Plate = Tensor<R2<SIDE, SIDE>>;

fn step(u: &Plate) -> Plate {
    tensor! {
        around[i < SIDE, j < SIDE] = pad(u[i - 1, j], 0.0) + pad(u[i + 1, j], 0.0) + pad(u[i, j - 1], 0.0) + pad(u[i, j + 1], 0.0);
        next[i, j] = u[i, j] + {RATE} * (around[i, j] - 4.0 * u[i, j])
    }
}

fn main() -> std::io::Result<()> {
    let start = tensor! {
        u[i < SIDE, j < SIDE] = (square(i - 90) + square(j - 80) < 1200 || abs(i - 170) < 12 && abs(j - 150) < 70) as f32
    };
    let u = (0..1000).fold(start, |u, _| step(&u));
    // From black through red and yellow to white.
    let pixels = tensor! {
        top[] = max[i, j](u[i, j]);
        pixels[i, j, c < 3] = (255.0 * clamp(3.0 * u[i, j] / top[] - index(c) as f32, 0.0, 1.0)) as u8
    };
    std::fs::write(
        "heat.ppm",
        [
            format!("P6 {SIDE} {SIDE} 255\n").into_bytes(),
            pixels.to_vec(),
        ]
        .concat(),
    )?;
    println!(
        "wrote heat.ppm; the hottest point is at {:.3}",
        u.max_all().item()
    );
    Ok(())
}

#[test]
fn a_sine_wave_decays_as_theory_says() {
    let angle = 20.0 * std::f32::consts::PI / (SIDE + 1) as f32;
    let wave =
        Plate::from_fn(|[i, j]| (angle * (i + 1) as f32).sin() * (angle * (j + 1) as f32).sin());
    let decay = (1.0 - 4.0 * RATE * (1.0 - angle.cos())).powi(50);
    assert!(
        (0..50)
            .fold(wave.clone(), |u, _| step(&u))
            .allclose(wave * decay, 0.0, 1e-4)
    );
}
