//! Settings that hold for some of a model's parameters.

use super::{Settings, Step};
use crate::{Visitor, leaf::Leaf, names, prelude::*};
use std::{collections::HashMap, fmt, sync::Arc};

/// Parameters with a learning rate or a weight decay of their own. Push it onto an optimizer's `groups`.
///
/// A parameter takes each setting from the first group that holds it and sets that. A leaf in several fields is in
/// a group if one of the fields is.
///
/// ```
/// # use indicial_nn::{AdamW, ParameterGroup};
/// let mut optimizer = AdamW::new(1e-4);
/// optimizer.groups = vec![
///     ParameterGroup::named("head").rate_factor(10.0),
///     ParameterGroup::matching(|_name, sizes| sizes.len() < 2).weight_decay(0.0),
/// ];
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ParameterGroup {
    members: Members,
    rate: Option<Rate>,
    weight_decay: Option<f64>,
}

type Predicate = dyn Fn(&str, &[usize]) -> bool + Send + Sync;

#[derive(Clone)]
enum Members {
    Named(String),
    Matching(Arc<Predicate>),
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(part) => f.debug_tuple("Named").field(part).finish(),
            Self::Matching(_) => f.debug_tuple("Matching").finish_non_exhaustive(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Rate {
    Fixed(f64),
    Factor(f64),
}

impl ParameterGroup {
    /// The parameters whose names have `part` between dots or ends. `blocks.1` holds `blocks.1.bias` but not
    /// `blocks.10.bias`, and `bias` holds both.
    pub fn named(part: impl Into<String>) -> Self {
        Self::of(Members::Named(part.into()))
    }

    /// The parameters for whose name and sizes the predicate holds.
    pub fn matching(predicate: impl Fn(&str, &[usize]) -> bool + Send + Sync + 'static) -> Self {
        Self::of(Members::Matching(Arc::new(predicate)))
    }

    fn of(members: Members) -> Self {
        Self {
            members,
            rate: None,
            weight_decay: None,
        }
    }

    /// Gives them this learning rate, whatever the optimizer's is.
    pub fn rate(mut self, rate: f64) -> Self {
        self.rate = Some(Rate::Fixed(rate));
        self
    }

    /// Gives them this multiple of the optimizer's learning rate, so that they follow its schedule.
    pub fn rate_factor(mut self, factor: f64) -> Self {
        self.rate = Some(Rate::Factor(factor));
        self
    }

    /// Gives them this weight decay.
    pub fn weight_decay(mut self, weight_decay: f64) -> Self {
        self.weight_decay = Some(weight_decay);
        self
    }

    fn holds(&self, field: &Field) -> bool {
        match &self.members {
            Members::Named(part) => names::has_part(&field.name, part),
            Members::Matching(predicate) => predicate(&field.name, &field.sizes),
        }
    }
}

struct Field {
    name: String,
    sizes: Vec<usize>,
    leaf: Option<Leaf>,
}

struct Fields(Vec<Field>);

impl Visitor for Fields {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &Tensor<S, E>) {
        self.0.push(Field {
            name: name.into(),
            sizes: tensor.sizes().as_ref().into(),
            leaf: Leaf::of(tensor),
        });
    }
}

/// The rate and the decay of each parameter in one step. They go by leaf, so that tied fields stay equal.
pub struct Choices {
    rate: f64,
    weight_decay: f64,
    rates: HashMap<Leaf, f64>,
    weight_decays: HashMap<Leaf, f64>,
}

impl Choices {
    #[track_caller]
    pub fn new(settings: &Settings, model: &impl Module) -> Self {
        let mut fields = Fields(Vec::new());
        if !settings.groups.is_empty() {
            model.visit("", &mut fields);
        }
        let Fields(fields) = fields;
        let mut rates = HashMap::new();
        let mut weight_decays = HashMap::new();
        // An earlier group overwrites a later one.
        for group in settings.groups.iter().rev() {
            let members = Vec::from_iter(fields.iter().filter(|field| group.holds(field)));
            if let (Members::Named(part), []) = (&group.members, &members[..]) {
                let example = fields.first().map_or("", |field| &field.name);
                panic!(
                    "the group `{part}` holds none of the model's {} parameters, which have names such as \
                     `{example}`; `nn::summary` lists them",
                    fields.len()
                );
            }
            let rate = group.rate.map(|rate| match rate {
                Rate::Fixed(rate) => rate,
                Rate::Factor(factor) => factor * settings.rate,
            });
            for field in members {
                rates.extend(field.leaf.clone().zip(rate));
                weight_decays.extend(field.leaf.clone().zip(group.weight_decay));
            }
        }
        Self {
            rate: settings.rate,
            weight_decay: settings.weight_decay,
            rates,
            weight_decays,
        }
    }

    pub fn step<S, E>(&self, parameter: &Tensor<S, E>, count: u64) -> Step {
        let leaf = Leaf::of(parameter);
        let own = |chosen: &HashMap<Leaf, f64>| chosen.get(leaf.as_ref()?).copied();
        Step {
            rate: own(&self.rates).unwrap_or(self.rate),
            weight_decay: own(&self.weight_decays).unwrap_or(self.weight_decay),
            count,
        }
    }
}
