//! The mean of the ranks' gradients.
//!
//! A `census` finds what kind of gradient each parameter has on any rank, and `buckets` reduces them. On GPUs,
//! `overlap` starts buckets during the backward pass, and only what it missed is left for afterwards.

mod buckets;
mod census;
mod overlap;
mod parameters;
mod rows;

pub use overlap::Schedules;

use crate::{World, agreement::Call};
use census::{Census, Usage};
use indicial::{
    __private::hooks::StoredGradient, Error, ErrorKind, Float, Gradients, R0, Result, Tensor,
    nn::Module,
};
use indicial_runtime::Array;
use overlap::{Early, Overlap};
use parameters::Parameter;

/// # Gradients
impl World {
    /// Replaces the gradient of each of the model's parameters by its mean over the ranks, which all get the same bits.
    ///
    /// A rank that has no gradient for a parameter counts as zeros, and a parameter for which none has one still has
    /// none. Row-sparse gradients stay so, with the rows of all ranks, unless some rank's is dense. A mean over
    /// several ranks is not tracked. Gradients of other leaves are left alone.
    ///
    /// # Errors
    /// With a list of the parameters that differ between the ranks in name, sizes, type or kind of device, or in
    /// being frozen or tied.
    pub fn average(&self, model: &impl Module, gradients: &mut Gradients) -> Result<()> {
        let mut call = self.gradient_call("average");
        let parameters = parameters::survey(model, &mut call);
        self.together(call, || {
            if self.size() > 1 {
                let nothing_sent = vec![Early::default(); parameters.len()];
                self.complete(&parameters, gradients, nothing_sent)?;
            }
            Ok(())
        })
    }

    /// [`Tensor::backward`] and then [`average`](Self::average), as one call.
    ///
    /// On GPUs the two overlap: each bucket is sent as soon as its gradients are there. The first call for a model
    /// only learns their order.
    ///
    /// # Errors
    /// As [`average`](Self::average), and if the loss of some rank is not tracked.
    ///
    /// # Panics
    /// If `backward` has been through a part of the graph before.
    pub fn backward<E: Float>(
        &self,
        model: &impl Module,
        loss: &Tensor<R0, E>,
    ) -> Result<Gradients> {
        let mut call = self.gradient_call("backward");
        let parameters = parameters::survey(model, &mut call);
        if !loss.is_tracked() {
            let message =
                "the loss is not tracked; compute it from the parameters, outside `no_grad`";
            call.refuse(Error::new(ErrorKind::Gradient, message));
        }
        let model_key = call.fingerprint();
        self.together(call, || {
            if self.size() == 1 {
                return Ok(loss.backward());
            }
            let schedule = self.schedules.take(model_key);
            let overlap = Overlap::new(self.nccl().cloned(), &parameters, schedule);
            let (mut gradients, early) = overlap.run(|| loss.backward())?;
            let arrivals = early.iter().map(|early| early.arrivals).collect();
            let census = self.complete(&parameters, &mut gradients, early)?;
            let next = overlap::plan(&parameters, &census, arrivals, self.bucket_bytes.get());
            self.schedules.keep(model_key, next);
            Ok(gradients)
        })
    }

    /// Sets how many bytes of gradients are sent together, which is 25 MiB at first and must be the same on all ranks.
    /// Smaller buckets start earlier in [`backward`](Self::backward), and each costs a round of messages.
    pub fn set_bucket_bytes(&self, bytes: usize) {
        self.bucket_bytes.set(bytes);
    }

    fn gradient_call(&self, name: &'static str) -> Call {
        let mut call = Call::new(name);
        call.state("the size of a bucket", self.bucket_bytes.get());
        call
    }

    /// Reduces what has not been sent yet, and stores all means.
    fn complete(
        &self,
        parameters: &[Parameter],
        gradients: &mut Gradients,
        early: Vec<Early>,
    ) -> Result<Census> {
        let own = parameters
            .iter()
            .map(|parameter| parameter.gradient(gradients))
            .collect::<Result<Vec<_>>>()?;
        let census = Census::take(self.processes(), &own, &early);

        let mut means: Vec<(&Parameter, Option<Vec<i64>>, Array)> = Vec::new();
        let mut late = Vec::new();
        let mut late_values = Vec::new();
        for (((parameter, own), early), tally) in
            parameters.iter().zip(own).zip(early).zip(census.tallies())
        {
            let (rows, values) = match (tally.usage, early.mean) {
                (Usage::Unused, _) => continue,
                (Usage::Dense | Usage::Mixed, Some(mean)) if !tally.is_outdated => {
                    means.push((parameter, None, mean));
                    continue;
                }
                (Usage::Dense | Usage::Mixed, _) => (None, parameter.dense(own)?),
                (Usage::Rows { most }, _) => {
                    let (rows, values) = rows::align(self.processes(), parameter, own, most)?;
                    (Some(rows), values)
                }
            };
            late.push((parameter, rows));
            late_values.push(values);
        }
        let late_means = self.reduce_in_buckets(late_values)?;
        let late = late.into_iter().zip(late_means);
        means.extend(late.map(|((parameter, rows), mean)| (parameter, rows, mean)));

        for (parameter, rows, values) in means {
            let mean = match rows {
                None => StoredGradient::Dense(values),
                Some(rows) => StoredGradient::Rows {
                    height: parameter.sizes[0],
                    rows,
                    values,
                },
            };
            mean.write(gradients, parameter.leaf)?;
        }
        Ok(census)
    }

    /// Returns the mean of each array, after these and all earlier exchanges.
    fn reduce_in_buckets(&self, mut arrays: Vec<Array>) -> Result<Vec<Array>> {
        let items = arrays.iter().map(buckets::Item::of).enumerate();
        for bucket in buckets::fill(items, self.bucket_bytes.get()) {
            let engine = self.engine(arrays[bucket[0]].device());
            let parts = bucket.iter().map(|&member| arrays[member].clone());
            let means = buckets::start(engine, parts.collect())?;
            for (member, mean) in bucket.into_iter().zip(means) {
                arrays[member] = mean;
            }
        }
        if let Some(nccl) = self.nccl() {
            self.engine(nccl.device()).finish()?;
        }
        Ok(arrays)
    }
}
