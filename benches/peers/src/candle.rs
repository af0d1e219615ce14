//! Each row in candle, with its fused operations where it has them.

use crate::{Contender, Input};
use candle_core::{Device, Result, Tensor, Var};
use candle_nn::{AdamW, Optimizer, loss, ops};

fn values(tensor: Result<Tensor>) -> Vec<f32> {
    tensor
        .and_then(|tensor| tensor.flatten_all()?.to_vec1())
        .expect("candle computes the row")
}

pub fn row(name: &str, inputs: &[Input]) -> Option<Contender> {
    let tensor = |(sizes, values): &Input| {
        Tensor::from_slice(values, &sizes[..], &Device::Cpu).expect("the sizes fit")
    };
    let mut x: Vec<_> = inputs.iter().map(tensor).collect();
    let work: fn(&[Tensor]) -> Result<Tensor> = match name {
        "add_4x4" => |x| &x[0] + &x[1],
        "matmul_transposed" => |x| x[0].t()?.matmul(&x[1].t()?),
        _ if name.starts_with("matmul") => |x| x[0].matmul(&x[1]),
        "matvec" => |x| x[0].matmul(&x[1].t()?),
        "linear_gelu" => |x| x[0].matmul(&x[1])?.broadcast_add(&x[2])?.gelu(),
        "scale_gelu" => |x| x[0].broadcast_mul(&x[1])?.broadcast_add(&x[2])?.gelu(),
        "softmax" | "softmax_odd" => |x| ops::softmax_last_dim(&x[0]),
        "layer_norm" => |x| ops::layer_norm(&x[0], &x[1], &x[2], 1e-5),
        "sum_axis0" => |x| x[0].sum(0),
        "sum_axis1" => |x| x[0].sum(1),
        "transpose" => |x| x[0].t()?.contiguous(),
        "chain3" => |x| x[0].matmul(&x[1].matmul(&x[2].unsqueeze(1)?)?),
        "conv3x3" => |x| x[0].conv2d(&x[1], 0, 1, 1, 1),
        "attention" => {
            let len = inputs[0].0[2];
            x.push(tensor(&(
                vec![len, len],
                (0..len * len)
                    .map(|at| {
                        if at % len <= at / len {
                            0.0
                        } else {
                            f32::NEG_INFINITY
                        }
                    })
                    .collect(),
            )));
            |x| {
                ops::softmax_last_dim(&(x[0].matmul(&x[1].t()?)? * 0.125)?.broadcast_add(&x[3])?)?
                    .matmul(&x[2])
            }
        }
        "mlp_step" => return Some(mlp_step(&x).expect("candle sets up the model")),
        _ => return None,
    };
    Some(Contender::new(move || work(&x), values))
}

fn mlp_step(inputs: &[Tensor]) -> Result<Contender> {
    let (x, weights) = (
        inputs[0].clone(),
        inputs[1..]
            .iter()
            .map(Var::from_tensor)
            .collect::<Result<Vec<_>>>()?,
    );
    let labels = Tensor::from_iter((0..x.dim(0)? as u32).map(|row| row % 10), &Device::Cpu)?;
    let mut optimizer = AdamW::new_lr(weights.clone(), 1e-5)?;
    let mut step = move || {
        let hidden = x
            .matmul(&weights[0].t()?)?
            .broadcast_add(&weights[1])?
            .relu()?;
        let loss = loss::cross_entropy(
            &hidden
                .matmul(&weights[2].t()?)?
                .broadcast_add(&weights[3])?,
            &labels,
        )?;
        optimizer.backward_step(&loss).map(|()| loss)
    };
    step().and_then(|_| step())?;
    Ok(Contender::new(step, values))
}
