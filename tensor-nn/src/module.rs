//! Walking the named tensors of a model.

use crate::{
    leaf::{Leaf, Seen},
    prelude::*,
};
use std::collections::HashMap;

/// Something that holds named tensors. Derive it; saving, loading and optimizers build on it.
///
/// A field is named after itself, and the items of a `Vec`, an array or a tuple by their positions, as in PyTorch:
/// `blocks.0.weight`. An enum shows the fields of its current variant. `Option`, `Box`, `&mut` and a variant with one
/// unnamed field add nothing to a name.
///
/// A tied weight is one field, or clones of one leaf in several. So `clone` and `vec![layer; 2]` tie weights, and
/// [`deep_copy`] does not. On a field,
/// - `#[module(buffer)]` marks a tensor that is saved but not trained;
/// - `#[module(skip)]` leaves it out;
/// - `#[module(rename = "…")]` names it, and an empty name lifts its contents into this module.
///
/// If the dependency is renamed, put `#[module(nn = its_name::nn)]` on the type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Module`",
    label = "derive `Module` for it, or mark the field `#[module(skip)]` or `#[module(buffer)]`"
)]
pub trait Module {
    /// Shows each tensor to the visitor, in a fixed order. `name` is this module's own, and empty at the top.
    fn visit(&self, name: &str, visitor: &mut impl Visitor);

    /// The same tensors under the same names, to be changed.
    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut);
}

/// Looks at the tensors of a [`Module`].
pub trait Visitor {
    /// A tensor that is trained, unless it is frozen.
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &Tensor<S, E>);

    /// A tensor that is only saved.
    fn buffer<S: Shape, E: Element>(&mut self, _name: &str, _tensor: &Tensor<S, E>) {}
}

/// Changes the tensors of a [`Module`].
pub trait VisitorMut {
    /// A tensor that is trained, unless it is frozen.
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &mut Tensor<S, E>);

    /// A tensor that is only saved.
    fn buffer<S: Shape, E: Element>(&mut self, _name: &str, _tensor: &mut Tensor<S, E>) {}
}

/// The name of a module's field, for an implementation by hand.
pub fn field_name(module: &str, field: &str) -> String {
    [
        module,
        if module.is_empty() || field.is_empty() {
            ""
        } else {
            "."
        },
        field,
    ]
    .concat()
}

#[diagnostic::do_not_recommend]
impl<S: Shape, E: Float> Module for Tensor<S, E> {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        visitor.parameter(name, self);
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        visitor.parameter(name, self);
    }
}

/// `$items` lists the modules inside, each with its name.
macro_rules! containers {
    ($([$($generics:tt)*] $Container:ty, |$this:ident| $items:expr, $items_mut:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<M: Module, $($generics)*> Module for $Container {
            fn visit(&self, name: &str, visitor: &mut impl Visitor) {
                let $this = self;
                $items.into_iter().for_each(|(field, item)| M::visit(item, &field_name(name, &field.to_string()), visitor));
            }

            fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
                let $this = self;
                $items_mut.into_iter().for_each(|(field, item)| M::visit_mut(item, &field_name(name, &field.to_string()), visitor));
            }
        }
    )*};
}

containers! {
    [] Vec<M>, |list| list.iter().enumerate(), list.iter_mut().enumerate();
    [const N: usize] [M; N], |list| list.iter().enumerate(), list.iter_mut().enumerate();
    [] Option<M>, |item| item.as_ref().map(|item| ("", item)), item.as_mut().map(|item| ("", item));
    [] Box<M>, |item| [("", &**item)], [("", &mut **item)];
}

#[diagnostic::do_not_recommend]
impl<M: Module> Module for &mut M {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        M::visit(self, name, visitor);
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        M::visit_mut(self, name, visitor);
    }
}

macro_rules! tuples {
    ($(($($M:ident $field:tt),*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($M: Module),*> Module for ($($M,)*) {
            fn visit(&self, name: &str, visitor: &mut impl Visitor) {
                $(self.$field.visit(&field_name(name, stringify!($field)), visitor);)*
            }

            fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
                $(self.$field.visit_mut(&field_name(name, stringify!($field)), visitor);)*
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// A copy that trains on its own, where a clone's parameters are the same leaves as the original's.
///
/// What is frozen stays frozen, and fields that held one leaf hold one new leaf. The copy shares memory until either
/// is written. A field marked `skip` is only cloned.
#[must_use]
pub fn deep_copy<M: Module + Clone>(module: &M) -> M {
    /// What each leaf has become.
    struct Renew(HashMap<Leaf, AnyTensor>);

    impl VisitorMut for Renew {
        fn parameter<S: Shape, E: Float>(&mut self, _: &str, tensor: &mut Tensor<S, E>) {
            let Some(leaf) = Leaf::of(tensor) else {
                return self.buffer("", tensor);
            };
            let renewed = || tensor.detach().requires_grad().into();
            let renewed = self.0.entry(leaf).or_insert_with(renewed).try_into_tensor();
            *tensor = renewed
                .expect("a leaf has one shape and type")
                .__with_values(tensor.clone());
        }

        fn buffer<S: Shape, E: Element>(&mut self, _: &str, tensor: &mut Tensor<S, E>) {
            *tensor = tensor.detach();
        }
    }

    let mut copy = module.clone();
    copy.visit_mut("", &mut Renew(HashMap::new()));
    copy
}

/// Builds a model to [`load`](crate::load) into, without drawing its weights.
///
/// While `build` runs on this thread, `uniform` and `normal` give floats that are all NaN and take the memory of one
/// element, and leave their generator as it is. That covers the layers here and your own. A weight that no file fills
/// makes the model's results NaN, so build a new head outside the closure.
pub fn skip_init<M>(build: impl FnOnce() -> M) -> M {
    crate::__private::skipping_draws(build)
}

/// Moves every parameter and buffer to a device. Parameters that are tracked become leaves there, and fields that
/// held one leaf still do.
///
/// An optimizer's state follows on its next step.
#[track_caller]
pub fn to(module: &mut impl Module, device: &Device) {
    struct Move<'a> {
        device: &'a Device,
        /// What each leaf has become.
        moved: HashMap<Leaf, AnyTensor>,
    }

    impl VisitorMut for Move<'_> {
        fn parameter<S: Shape, E: Float>(&mut self, _: &str, tensor: &mut Tensor<S, E>) {
            if tensor.device() == *self.device {
                return;
            }
            let values = tensor.detach().to(self.device);
            let leaf = Leaf::of(tensor);
            if let Some(tied) = leaf.as_ref().and_then(|leaf| self.moved.get(leaf)) {
                // A clone keeps its leaf through writes, so its values may differ from those of the earlier field.
                *tensor = tied
                    .try_into_tensor()
                    .expect("a leaf has one shape and type");
                return no_grad(|| tensor!(mut tensor[..] = values[..]));
            }
            *tensor = if tensor.is_tracked() {
                values.requires_grad()
            } else {
                values
            };
            self.moved
                .extend(leaf.map(|leaf| (leaf, tensor.clone().into())));
        }

        fn buffer<S: Shape, E: Element>(&mut self, _: &str, tensor: &mut Tensor<S, E>) {
            *tensor = no_grad(|| tensor.to(self.device));
        }
    }

    module.visit_mut(
        "",
        &mut Move {
            device,
            moved: HashMap::new(),
        },
    );
}

struct Tracking(bool);

impl VisitorMut for Tracking {
    fn parameter<S: Shape, E: Float>(&mut self, _: &str, tensor: &mut Tensor<S, E>) {
        *tensor = if self.0 {
            tensor.clone().requires_grad()
        } else {
            tensor.detach()
        };
    }
}

/// Stops training the parameters. Their gradients are then not even computed.
pub fn freeze(module: &mut impl Module) {
    module.visit_mut("", &mut Tracking(false));
}

/// Makes every parameter a tracked leaf, as those of new layers are.
pub fn unfreeze(module: &mut impl Module) {
    module.visit_mut("", &mut Tracking(true));
}

/// The number of elements in all parameters, frozen ones too. A leaf in several fields counts once.
pub fn parameter_count(module: &impl Module) -> usize {
    #[derive(Default)]
    struct Count {
        elements: usize,
        seen: Seen,
    }

    impl Visitor for Count {
        fn parameter<S: Shape, E: Float>(&mut self, _: &str, tensor: &Tensor<S, E>) {
            if self.seen.is_new(tensor) {
                self.elements += tensor.len();
            }
        }
    }

    let mut count = Count::default();
    module.visit("", &mut count);
    count.elements
}

/// For each field that is a parameter, its device and its leaf if it is trained.
pub(crate) fn parameter_fields(module: &impl Module) -> Vec<(Device, Option<Leaf>)> {
    struct Fields(Vec<(Device, Option<Leaf>)>);

    impl Visitor for Fields {
        fn parameter<S: Shape, E: Float>(&mut self, _: &str, tensor: &Tensor<S, E>) {
            self.0.push((tensor.device(), Leaf::of(tensor)));
        }
    }

    let mut fields = Fields(Vec::new());
    module.visit("", &mut fields);
    fields.0
}
