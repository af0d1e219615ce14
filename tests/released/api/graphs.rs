//! What only graphs have. `methods` has the rest.

use super::support::*;
use indicial::{GraphOperand, prelude::*};

fn plus<R: GraphOperand<Wide, f32>>(left: &GraphTensor<Wide>, right: R) -> GraphTensor<R::Out> {
    left + right
}

#[test]
fn a_graph() -> indicial::Result<()> {
    let mut graph = Graph::new();
    let x = graph.input::<Wide, f32>().named("pixels");
    let ones = graph.constant(&Tensor::<Wide>::ones());
    let shifted = plus(&plus(&x, ones.clone()), wide()).apply(|x| x - 1.0).apply_with(&ones, |x, ones| x * ones);
    let sums = tensor!(y[i] = sum[j](shifted[i, j]));
    let joined: GraphTensor<(Any,)> = sums.concat_as::<0, Any, _>(&Tensor::from([7.0f32])).retrieve();
    x.set(&wide());
    graph.execute()?;
    holds(&joined.value(), &[12.0, 30.0, 7.0]);
    assert!(graph.to_dot().contains("pixels") && graph.to_string().contains("pixels"));
    Ok(())
}
