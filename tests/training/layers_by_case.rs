//! Single layers against PyTorch, with their gradients.

use crate::{
    models::{fixture, read},
    support::*,
};
use indicial::{nn::*, prelude::*};

type Any = Dyn<'_'>;
type Line = (Any, Any, Any);
type Image = (Any, Any, Any, Any);

fn cases() -> Safetensors {
    Safetensors::open(fixture("layers")).unwrap()
}

#[track_caller]
fn assert_same<S: Shape>(found: &Tensor<S>, name: &str) {
    let expected: Tensor<S> = read(&cases(), name);
    assert_eq!(found.sizes(), expected.sizes(), "{name}");
    assert_matches(found, 2e-5, reader(&expected));
}

struct CompareGradients<'a>(&'a str, &'a Gradients);

impl Visitor for CompareGradients<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, weights: &Tensor<S, E>) {
        assert_same(&self.1.of(weights).cast(), &format!("{}.d{name}", self.0));
    }
}

#[track_caller]
fn check_layer<M: Module, X: Shape, Y: Shape>(
    case: &str,
    mut layer: M,
    forward: impl Fn(&M, &Tensor<X>) -> Tensor<Y>,
) {
    let loader = Loader::new().allow_unexpected().rename(case, "");
    loader.load(&mut layer, fixture("layers")).unwrap();
    let x = read(&cases(), &format!("{case}.x")).requires_grad();
    let y = forward(&layer, &x);
    assert_same(&y, &format!("{case}.y"));
    let gradients = y.backward_with(&read(&cases(), &format!("{case}.dy")));
    assert_same(&gradients.of(&x), &format!("{case}.dx"));
    layer.visit("", &mut CompareGradients(case, &gradients));
}

#[track_caller]
fn check<X: Shape, Y: Shape>(case: &str, forward: impl Fn(&Tensor<X>) -> Tensor<Y>) {
    check_layer(case, None::<Dropout>, |_, x| forward(x));
}

fn any(size: usize) -> Any {
    Dyn(size)
}

#[test]
fn transposed_convolutions() {
    let rng = &mut Rng::new(0);
    let image = |layer: &ConvTranspose2d<Any, Any>, x: &Tensor<Image>| -> Tensor<Image> {
        layer.forward_as(x)
    };
    let plain = ConvTranspose2d::new(any(3), any(2), Window::tiled([2, 2]), rng);
    check_layer("transposed", plain.without_bias(), image);

    let window = Window::new([2, 3])
        .stride([2, 3])
        .padding([1, 2])
        .dilation([2, 1]);
    let uneven = ConvTranspose2d::grouped(any(4), any(6), window, 2, rng);
    check_layer("transposed_uneven", uneven.output_padding([1, 0]), image);

    let window = Window::new([4]).stride([3]).padding([1]);
    let line = ConvTranspose1d::new(Const::<3>, Const::<2>, window, rng).output_padding([2]);
    check_layer(
        "transposed_line",
        line,
        |layer, x: &Tensor<R3<2, 3, 5>>| -> Tensor<R3<2, 2, 16>> { layer.forward_as(x) },
    );
}

#[test]
fn group_norm() {
    check_layer(
        "group_norm",
        GroupNorm::new(2, any(6)),
        GroupNorm::forward::<Image>,
    );
    check_layer(
        "group_norm_vectors",
        GroupNorm::new(2, Const::<6>),
        GroupNorm::forward::<R2<3, 6>>,
    );
}

#[test]
fn resizing() {
    for (case, [height, width], mode) in [
        ("nearest", [7, 3], Interpolation::Nearest),
        ("bilinear", [7, 3], Interpolation::Bilinear),
        ("corners", [7, 3], Interpolation::BilinearAlignCorners),
        (
            "corners_to_one",
            [1, 4],
            Interpolation::BilinearAlignCorners,
        ),
    ] {
        check(case, |x: &Tensor<Image>| {
            interpolate(x, (any(height), any(width)), mode)
        });
    }
}

#[test]
fn nearest_rounds_its_positions_as_pytorch_does() {
    let file = cases();
    let mut names = file.names();
    names.retain(|name| name.starts_with("rounded."));
    assert!(!names.is_empty());
    for name in names {
        let old: usize = name.split('.').nth(1).unwrap().parse().unwrap();
        let expected: Tensor<(Any,)> = read(&file, &name);
        let x = Tensor::from_fn_of((One, One, One, any(old)), |[.., j]| j as f32);
        let y = interpolate(&x, (One, any(expected.len())), Interpolation::Nearest);
        assert_eq!(y.to_vec(), expected.to_vec(), "{name}");
    }
}

#[test]
fn adaptive_pooling() {
    check("adaptive", |x: &Tensor<Image>| {
        adaptive_avg_pool2d(x, (Const::<3>, any(7)))
    });
    check("adaptive_even", |x: &Tensor<Image>| {
        adaptive_avg_pool2d(x, (Const::<1>, Const::<2>))
    });
    check("adaptive_line", |x: &Tensor<Line>| {
        adaptive_avg_pool1d(x, Const::<4>)
    });
}

#[test]
fn padding() {
    check::<Image, Image>("reflection", |x| reflection_pad2d(x, [3, 1, 0, 2]));
    check::<Line, Line>("reflection_line", |x| reflection_pad1d(x, [1, 3]));
    check::<Image, Image>("circular", |x| circular_pad2d(x, [4, 1, 0, 2]));
    check::<Line, Line>("circular_line", |x| circular_pad1d(x, [1, 3]));
}

#[test]
fn label_smoothing() {
    let labels: Tensor<R2<2, 3>, i64> = read(&cases(), "labels");
    check("smoothed", |x: &Tensor<R3<2, 3, 5>>| {
        cross_entropy_smoothed(x, &labels, 0.2)
    });
}

#[test]
fn classes_are_drawn_by_their_probabilities() {
    const DRAWS: usize = 4000;
    let weights = [[0.0f32, 1.0, 0.0, 3.0], [2.0, 1.0, 1.0, 0.0]];
    let logits = Tensor::from(weights).ln() + 500.0;
    let many = tensor!(many[r, n < DRAWS, c] = logits[r, c]);
    let drawn = categorical(&many, &mut Rng::new(0));
    assert_eq!(drawn, categorical(&many, &mut Rng::new(0)));
    for (row, weights) in drawn.to_vec().chunks(DRAWS).zip(weights) {
        for (class, weight) in (0..).zip(weights) {
            let count = row.iter().filter(|&&drawn| drawn == class).count() as f32;
            let expected = weight / 4.0 * DRAWS as f32;
            assert!(
                (count - expected).abs() <= 4.0 * expected.sqrt(),
                "{count}, not {expected}"
            );
        }
    }
}

#[test]
fn bad_arguments_are_named() {
    type Out = Tensor<(Const<1>, Const<1>, Any)>;
    let x = Tensor::<R3<1, 1, 3>>::ones();
    let layer =
        |window| ConvTranspose1d::<_, _>::new(Const::<1>, Const::<1>, window, &mut Rng::new(0));
    let logits = |values: [f32; 2]| Tensor::from([[0.0, 0.0], values]);
    let cases = [
        (
            panic_message(|| -> Out { reflection_pad1d(&x, [3, 0]) }),
            "at most 2 to each end of an axis of 3, not 3",
        ),
        (
            panic_message(|| -> Out { circular_pad1d(&x, [0, 4]) }),
            "at most 3 to each end of an axis of 3, not 4",
        ),
        (
            panic_message(|| -> Tensor<R3<1, 1, 4>> { circular_pad1d(&x, [1, 1]) }),
            "turns an axis of 3 into 5, not 4",
        ),
        (
            panic_message(|| -> Out { layer(Window::new([2]).padding([2])).forward_as(&x) }),
            "padding 2 leaves nothing of an axis of 3",
        ),
        (
            panic_message(|| layer(Window::tiled([2])).output_padding([2])),
            "output padding [2] must be less than the stride [2]",
        ),
        (
            panic_message(|| GroupNorm::<_>::new(4, any(6))),
            "4 groups do not divide 6 channels",
        ),
        (
            panic_message(|| cross_entropy_smoothed(&logits([0.0; 2]), &Tensor::from([0, 1]), 1.5)),
            "from 0 to 1, not 1.5",
        ),
        (
            panic_message(|| categorical(&logits([0.0, f32::NAN]), &mut Rng::new(0))),
            "row 1 is NaN",
        ),
        (
            panic_message(|| categorical(&logits([f32::NEG_INFINITY; 2]), &mut Rng::new(0))),
            "row 1 is -inf",
        ),
    ];
    for (message, cause) in cases {
        assert!(message.contains(cause), "{message}");
    }
}
