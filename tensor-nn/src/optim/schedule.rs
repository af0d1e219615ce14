//! Learning rates that change over training.

/// A learning rate for each step: `optimizer.rate = schedule.at(optimizer.steps())`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    peak: f64,
    floor: f64,
    warm_up: u64,
    steps: u64,
}

impl Schedule {
    /// The same rate throughout.
    pub fn constant(rate: f64) -> Self {
        Self::cosine(rate, rate, 0)
    }

    /// Half a cosine wave from `peak` down to `floor`, which is reached at step `steps` and then kept.
    pub fn cosine(peak: f64, floor: f64, steps: u64) -> Self {
        Self {
            peak,
            floor,
            warm_up: 0,
            steps,
        }
    }

    /// Spends the first `steps` steps rising evenly to the peak.
    #[must_use]
    pub fn warm_up(self, steps: u64) -> Self {
        Self {
            warm_up: steps,
            ..self
        }
    }

    /// The rate of a step, counted from 0.
    pub fn at(&self, step: u64) -> f64 {
        match step {
            _ if step < self.warm_up => self.peak * (step + 1) as f64 / self.warm_up as f64,
            _ if step >= self.steps => self.floor,
            _ => {
                let progress = (step - self.warm_up) as f64 / (self.steps - self.warm_up) as f64;
                self.floor
                    + (self.peak - self.floor) * (1.0 + (std::f64::consts::PI * progress).cos())
                        / 2.0
            }
        }
    }
}
