//! Random graphs against the same calls made eagerly.

use indicial::prelude::*;

type Any = Dyn<'_'>;
/// All values are square, so that any can meet any other.
type Square = (Any, Any);

/// The same operation for either kind of tensor. `n` is the side.
macro_rules! step {
    ($choice:expr, $x:ident, $y:ident, $n:ident) => {{
        let (x, y, n, shape) = ($x, $y, $n, (Dyn::<'_'>($n), Dyn::<'_'>($n)));
        match $choice {
            0 => x + y,
            1 => x * y,
            2 => 0.5 - x.tanh(),
            3 => x.t(),
            4 => x.flip::<0>(),
            5 => x.flip::<1>() - y,
            6 => x.matmul(y).tanh(),
            7 => x - y.mean_keepdim::<0>(),
            8 => x.maximum(y.max::<1>()),
            9 => x.softmax::<0>(),
            10 => x.cumsum::<1>().sin(),
            11 => y * x.diagonal::<0, 1>(),
            12 => x.at::<0>(-1).broadcast_to(shape),
            13 => x.reshape_infer::<(Any,)>().flip::<0>().reshape_to(shape),
            14 => x.narrow::<1>(n / 2, n - n / 2).pad_as::<1, Any>(n / 2, 0, 0.25),
            15 => x.tril(0) + y.triu(1),
            16 => x.sort::<1>(),
            17 => x.layer_norm::<1>(0.5),
            18 => tensor!(z[i < n, j] = pad(x[i - 1, j], 1.0) + pad(y[j, i + 1], 0.0)),
            19 => tensor!(z[i, j] = min[k](x[i, k] + y[k, j])),
            20 => x + y.reshape_infer::<(Any,)>().narrow::<0>(n / 2, n),
            21 => x.gather::<1, _>(&tensor!(ids[i, j] = (index(i) + 3 * index(j) + (y[i, j] > 1e9) as i64) % n)),
            22 => x.slice(s![..;2, ..]).pad_as::<0, Any>(0, n / 2, -1.0),
            23 => tensor! {
                z[i, j] = x[i, j] * 2.0;
                mut z[i, 0] += y[0, i];
                z
            },
            24 => x.contiguous() * x.sum_all().cos(),
            _ => x.abs().sqrt().clamp(0.5, y.exp() + 0.5),
        }
    }};
}

#[test]
fn random_graphs_equal_eager_execution() {
    for seed in 0..600 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut graph, n) = (
            Graph::new(),
            if seed % 20 == 0 {
                rng.usize(100..150)
            } else {
                rng.usize(1..20)
            },
        );
        let choices: Vec<_> = (2..rng.usize(3..16))
            .map(|known| {
                (
                    rng.usize(..26),
                    known - 1 - rng.usize(..2),
                    rng.usize(..known),
                )
            })
            .collect();
        let mut nodes = vec![graph.input::<Square, f64>(), graph.input()];
        for &(choice, x, y) in &choices {
            let (x, y) = (&nodes[x], &nodes[y]);
            nodes.push(step!(choice, x, y, n));
        }
        let wanted: Vec<_> = (0..nodes.len())
            .filter(|&node| node + 1 == nodes.len() || rng.u32(..5) == 0)
            .collect();
        wanted
            .iter()
            .for_each(|&node| nodes[node] = nodes[node].clone().retrieve());

        for _ in 0..2 {
            let mut input = || Tensor::from_fn_of((Dyn(n), Dyn(n)), |_| rng.f64() * 2.0 - 1.0);
            let mut values: Vec<Tensor<Square, f64>> = vec![input(), input().t().flip::<0>()];
            nodes
                .iter()
                .zip(&values)
                .for_each(|(node, value)| node.set(value));
            graph.execute().unwrap();
            for &(choice, x, y) in &choices {
                let (x, y) = (&values[x], &values[y]);
                values.push(step!(choice, x, y, n));
            }
            for &node in &wanted {
                assert!(
                    nodes[node].value().allclose(&values[node], 1e-7, 1e-7),
                    "seed {seed}, node {node}:\n{graph}"
                );
            }
        }
    }
}
