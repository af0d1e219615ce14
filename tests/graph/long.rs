//! Very long programs give the right values. Their speed is for `cargo bench --bench planning`.

use crate::{long_programs::*, support::*};
use indicial::{prelude::*, trace};

#[test]
fn long_graphs_agree_with_eager_calls() {
    let x = random::<Square>(1);
    for program in PROGRAMS {
        let mut graph = Graph::new();
        let input = graph.input();
        let output = (program.deferred)(&input, 1000).retrieve();
        input.set(&x);
        graph.execute().unwrap();
        println!("{}", program.name);
        assert_matches(&output.value(), 1e-4, reader(&(program.eager)(&x, 1000)));
    }
}

/// Its one formula is far deeper than a test's stack could follow by recursion.
#[test]
fn a_long_elementwise_graph_is_one_kernel() {
    let x = random::<Square>(1);
    let mut graph = Graph::new();
    let input = graph.input::<Square, f32>();
    let output = (0..20_000).fold(input.clone(), |y, _| y + 0.25).retrieve();
    input.set(&x);
    let ((), trace) = trace(|| graph.execute().unwrap());
    assert_eq!(trace.kernels().len(), 1);
    assert_eq!(
        output.value().to_vec(),
        (0..20_000).fold(x, |y, _| y + 0.25).to_vec()
    );
}

/// A block whose middle statements are doubled once for each `*`.
macro_rules! repeated {
    ([] {$($first:tt)*} {$($middle:tt)*} {$($last:tt)*}) => { tensor! { $($first)* $($middle)* $($last)* } };
    ([* $($stars:tt)*] $first:tt {$($middle:tt)*} $last:tt) => {
        repeated!([$($stars)*] $first {$($middle)* $($middle)*} $last)
    };
}

#[test]
fn a_long_block_has_the_gradient_of_its_steps() {
    let x = random::<Square>(1).requires_grad();
    let w = (random::<Square>(2) * 0.01).requires_grad();
    let block = repeated! {
        [* * * * * *]
        { y[n, o] = x[n, o]; }
        {
            mut y[n, o] += 0.01 * tanh(y[n, o] + x[n, o]);
            mut y[n, o] -= y[n, i] * w[i, o];
        }
        { y }
    };
    let steps = (0..64).fold(x.clone(), |y, _| {
        let y = &y + (&y + &x).tanh() * 0.01;
        &y - y.matmul(&w)
    });
    assert_matches(&block, 1e-4, reader(&steps));
    let [found, expected] = [block, steps].map(|y| y.square().sum_all().backward());
    for leaf in [&x, &w] {
        assert_matches(&found.of(leaf), 1e-3, reader(&expected.of(leaf)));
    }
}
