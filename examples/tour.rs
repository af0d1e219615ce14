//! The basics in one page: `cargo run --example tour`.

use indicial::prelude::*;

fn main() -> indicial::Result<()> {
    // The shape is part of the type. Here it is `R2<2, 3>`, which is `(Const<2>, Const<3>)`.
    let a = Tensor::from([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    println!("{a:?}\n");

    // A size that is known only at run time is a `Dyn` with a letter.
    let readings = vec![0.5f32, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 9.5];
    let rows = Dyn::<'r'>(readings.len() / 3);
    let table = Tensor::from_vec(readings, (rows, Const::<3>))?;

    // Operators broadcast as in NumPy. A reference keeps its tensor; a value may lend its memory.
    let standardised = (&table - table.mean::<0>()) / table.std::<0>(0);
    println!("standardised columns:\n{standardised:.2}\n");

    // Views share the storage.
    println!(
        "transposed:\n{}\nlast two columns, reversed:\n{}\n",
        a.t(),
        a.slice(s![.., ..0;-1])
    );

    // A write never shows through another tensor.
    let mut b = a.clone();
    b.assign(s![0], 0.0);
    b += 10.0;
    println!(
        "changed copy:\n{b}\nsum of the original: {}\n",
        a.sum_all().item()
    );

    // Comparisons give masks.
    let is_large = a.gt(2.5);
    println!(
        "large elements: {}\nthe others negated:\n{}\n",
        a.masked_select(&is_large),
        is_large.select(&a, -&a)
    );

    // Methods and the notation mix freely, and give the same results.
    let weights = Tensor::<R2<3, 4>>::normal(0.0, 1.0, &mut Rng::new(0));
    let by_methods = a.matmul(&weights).relu();
    let by_formula = tensor!(y[r, o] = relu(a[r, i] * weights[i, o]));
    assert!(by_methods.allclose(&by_formula, 1e-5, 1e-6));

    let (best, classes) = by_formula.softmax::<1>().topk::<1, 2>();
    println!("two likeliest classes of each row:\n{classes}\nwith probabilities:\n{best:.3}");
    Ok(())
}
