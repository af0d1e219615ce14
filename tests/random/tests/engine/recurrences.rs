//! Random recurrences against the same statements unrolled, and their derivatives against finite differences.

use crate::{
    array,
    gradients::{flat, require_most},
    lowered, seeds,
};
use fastrand::Rng;
use indicial_ir::{
    evaluate::{DenseValues, evaluate},
    *,
};
use std::collections::HashSet;
use tensors::{
    __private::{Argument, RawTensor, Site, from_any},
    AnyTensor, Dyn, KernelKind, Tensor, trace,
};

/// An axis has one of three sizes. The first is that of time.
type Class = usize;
const TIME: Class = 0;
const TIME_INDEX: IndexId = 0;
const STEP: f64 = 1e-5;

type Flat = Tensor<(Dyn<'_'>,), f64>;

struct Generator {
    rng: Rng,
    program: Program,
    /// By tensor. Those of the loop come first.
    axes: Vec<Vec<Class>>,
    count: usize,
    is_elementwise: bool,
    /// Where the steps that have run lie.
    back: i64,
    scope: Vec<(Class, IndexId)>,
}

impl Generator {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut this = Self {
            program: Program {
                numbers: 3,
                ..Program::default()
            },
            axes: vec![],
            count: rng.usize(1..5),
            is_elementwise: rng.u32(..3) == 0,
            back: if rng.bool() { -1 } else { 1 },
            scope: vec![],
            rng,
        };
        this.program.add_index("t", Range::Axis);
        let rank = this.rng.usize(1..4);
        for _ in 0..this.count {
            let mut axes: Vec<_> = (0..3)
                .filter(|&class| match this.is_elementwise {
                    true => class < rank,
                    false => class == TIME || this.rng.u32(..4) > 0,
                })
                .collect();
            if this.rng.u32(..3) == 0 {
                this.rng.shuffle(&mut axes);
            }
            this.program.add_tensor("state", Role::Defined);
            this.axes.push(axes);
        }
        (0..this.count).for_each(|tensor| this.define(tensor));
        let last = this.count - 1;
        this.program.results = (0..this.count)
            .filter(|&it| it == last || this.rng.bool())
            .collect();
        this
    }

    fn define(&mut self, tensor: TensorId) {
        let index = |&class: &Class| match class {
            TIME => (class, TIME_INDEX),
            _ => (class, self.program.add_index("i", Range::Axis)),
        };
        self.scope = self.axes[tensor].iter().map(index).collect();
        let all = self.input(self.scope.clone());
        let mut value = Op::Tanh.of([all + self.value(tensor, 2)]);
        if let Some(&(class, index)) = self.rng.choice(&self.scope)
            && class != TIME
            && !self.is_elementwise
            && self.rng.u32(..6) == 0
        {
            value = Expr::Along(
                *self.rng.choice(Along::ALL).unwrap(),
                vec![index],
                value.into(),
            );
        }
        let target = Access::whole(tensor, self.scope.iter().map(|it| it.1));
        self.program.statements.push(Statement {
            target,
            mode: Mode::Define,
            value,
        });
    }

    fn input(&mut self, mut axes: Vec<(Class, IndexId)>) -> Expr {
        self.rng.shuffle(&mut axes);
        self.axes.push(axes.iter().map(|it| it.0).collect());
        let tensor = self.program.add_tensor("input", Role::Input);
        Expr::Read(Access::whole(tensor, axes.iter().map(|it| it.1)))
    }

    fn some_input(&mut self, also: &[(Class, IndexId)]) -> Expr {
        let some: Vec<_> = self
            .scope
            .iter()
            .copied()
            .filter(|_| self.rng.bool())
            .collect();
        self.input([&some, also].concat())
    }

    fn value(&mut self, defined: TensorId, depth: u32) -> Expr {
        let choice = self.rng.u32(if depth == 0 { 0..4 } else { 3..8 });
        let mut part = || self.value(defined, depth.saturating_sub(1));
        match choice {
            0 => self.some_input(&[]),
            1..=3 => self.state(defined),
            4 => part() * part(),
            5 => part() - part(),
            6 => Op::Sigmoid.of([part()]) * part(),
            _ => part() + Expr::Index(TIME_INDEX).cast(DType::F64) * 0.125,
        }
    }

    /// A read of one of the loop's tensors, reduced over the axes that the statement lacks.
    fn state(&mut self, defined: TensorId) -> Expr {
        let tensor = self.rng.usize(..self.count);
        let lag = self
            .rng
            .choice(&[0, 0, 1, 1, 1, 2][if tensor < defined { 0 } else { 2 }..])
            .unwrap();
        let mut bound = Vec::new();
        let mut is_stencil = false;
        let mut subscripts = Vec::new();
        for class in self.axes[tensor].clone() {
            let own = self.scope.iter().find(|it| it.0 == class).map(|it| it.1);
            subscripts.push(
                match (
                    own,
                    if self.is_elementwise {
                        0
                    } else {
                        self.rng.u32(..8)
                    },
                ) {
                    _ if class == TIME && *lag > 0 => {
                        Subscript::shifted(TIME_INDEX, self.back * lag)
                    }
                    _ if class == TIME => Subscript::Whole(TIME_INDEX),
                    (Some(index), 0..5) => Subscript::Whole(index),
                    (Some(index), 5) => {
                        is_stencil = true;
                        Subscript::shifted(index, self.rng.i64(-1..=1))
                    }
                    _ => {
                        bound.push((class, self.program.add_index("k", Range::Axis)));
                        Subscript::Whole(bound[bound.len() - 1].1)
                    }
                },
            );
        }
        let access = Access { tensor, subscripts };
        let start = match self.rng.u32(..3) {
            0 => self.some_input(&bound),
            choice => Expr::float(f64::from(choice - 1) / 2.0),
        };
        let read = if *lag == 0 && !is_stencil {
            Expr::Read(access)
        } else if is_stencil || self.rng.bool() {
            Expr::Pad(access, start.into())
        } else {
            let time = Expr::Index(TIME_INDEX);
            let has_run = match self.back {
                -1 => Op::Ge.of([time, Expr::int(*lag)]),
                _ => Op::Lt.of([time + Expr::int(*lag), Expr::Number(TIME)]),
            };
            Op::Select.of([has_run, Expr::Read(access), start])
        };
        if bound.is_empty() {
            return read;
        }
        let weight = self.some_input(&bound);
        let bound: Vec<_> = bound.iter().map(|it| it.1).collect();
        match self.rng.u32(..5) {
            0 => (read + weight).over(Reducer::LogSumExp, &bound),
            1 => (read + weight).over(Reducer::Max, &bound),
            _ => (read * weight).over(Reducer::Sum, &bound) * 0.25,
        }
    }

    fn shape(&self, tensor: TensorId, sizes: [usize; 3]) -> Vec<usize> {
        self.axes[tensor]
            .iter()
            .map(|&class| sizes[class])
            .collect()
    }

    /// Runs the statements once for each step. Reads of other steps see what the round before has made, so each round
    /// settles one more step.
    fn unrolled(&self, inputs: &[RawTensor], sizes: [usize; 3]) -> Vec<DenseValues> {
        let mut program = self.program.clone();
        let earlier = program.tensors.len();
        let mut operands: Vec<_> = inputs.iter().map(array).collect();
        for tensor in 0..self.count {
            program.add_tensor("earlier", Role::Input);
            let sizes = self.shape(tensor, sizes);
            operands.push(DenseValues {
                values: vec![Scalar::Float(0.0); sizes.iter().product()],
                sizes,
            });
        }
        for statement in &mut program.statements {
            statement.value.rewrite(&mut |expr| {
                if let Expr::Read(access) | Expr::Pad(access, _) = expr
                    && access
                        .subscripts
                        .iter()
                        .flat_map(Subscript::terms)
                        .any(|it| it.atom == Atom::Index(TIME_INDEX))
                {
                    access.tensor += earlier;
                }
            });
        }
        let signature = Signature {
            operands: operands
                .iter()
                .map(|it| (DType::F64, it.sizes.len()))
                .collect(),
            numbers: vec![DType::I64; 3],
        };
        let typed = elaborate(&program, &signature).unwrap();
        let numbers = sizes.map(|size| Scalar::Int(size as i64));
        for _ in 0..sizes[TIME] {
            let tensors = evaluate(&typed, &operands, &numbers).unwrap();
            operands.splice(inputs.len().., tensors.into_iter().take(self.count));
        }
        program
            .results
            .iter()
            .map(|result| operands[inputs.len() + result].clone())
            .collect()
    }
}

struct Trial {
    generator: Generator,
    site: Site,
    sizes: [usize; 3],
    shapes: Vec<Vec<usize>>,
}

impl Trial {
    fn new(seed: u64, widest: usize) -> Self {
        let mut generator = Generator::new(seed);
        let sizes = [0..7, 1..5, 1..widest].map(|range| generator.rng.usize(range));
        let shapes = generator
            .program
            .operands()
            .map(|it| generator.shape(it, sizes))
            .collect();
        let site = Site::of(generator.program.clone());
        Self {
            generator,
            site,
            sizes,
            shapes,
        }
    }

    fn lengths(&self) -> Vec<usize> {
        self.shapes
            .iter()
            .map(|shape| shape.iter().product())
            .collect()
    }

    /// The elements of all inputs.
    fn point(&mut self) -> Flat {
        let len = Dyn(self.lengths().iter().sum());
        Tensor::from_fn_of((len,), |_| self.generator.rng.f64() * 2.0 - 1.0)
    }

    /// Bit `n` of `tracked` says whether input `n` stays tracked.
    fn inputs(&self, point: &Flat, tracked: u64) -> Vec<RawTensor> {
        let input = |(number, part): (usize, Flat)| {
            let part = if tracked >> (number % 64) & 1 == 1 {
                part
            } else {
                part.detach()
            };
            from_any(AnyTensor::from(part).reshape(&self.shapes[number]).unwrap())
        };
        point
            .split::<0>(&self.lengths())
            .into_iter()
            .enumerate()
            .map(input)
            .collect()
    }

    fn run(&self, inputs: &[RawTensor]) -> Vec<RawTensor> {
        let arguments = self.sizes.map(Argument::new);
        self.site
            .run(&Vec::from_iter(inputs), &mut [], &arguments)
            .unwrap()
            .into_vec()
    }

    fn loss(&self, point: &Flat, tracked: u64) -> Tensor<(), f64> {
        let results = self.run(&self.inputs(point, tracked));
        results.into_iter().fold(point.sum_all() * 0.0, |sum, it| {
            sum + flat(it).sin().sum_all()
        })
    }
}

#[test]
fn recurrences_match_the_evaluator_unrolled() {
    let mut kinds = HashSet::new();
    for seed in seeds(0..300) {
        let mut trial = Trial::new(seed, if seed % 4 == 0 { 40 } else { 6 });
        let point = trial.point();
        let inputs = trial.inputs(&point, 0);
        let expected = trial.generator.unrolled(&inputs, trial.sizes);
        let (usual, kernels) = trace(|| trial.run(&inputs));
        let on_fast_paths = lowered(&mut Rng::with_seed(seed)).apply(|| trial.run(&inputs));
        for (found, expected) in usual
            .iter()
            .zip(&expected)
            .chain(on_fast_paths.iter().zip(&expected))
        {
            let found = array(found);
            let is_close = |(a, b): (&Scalar, &Scalar)| (a.to_f64() - b.to_f64()).abs() < 1e-9;
            assert!(
                found.sizes == expected.sizes
                    && found.values.iter().zip(&expected.values).all(is_close),
                "seed {seed}: {:?}",
                trial.generator.program.statements
            );
        }
        kinds.extend(kernels.kernels().iter().map(|kernel| kernel.kind));
    }
    assert!(kinds.contains(&KernelKind::Recurrence) && kinds.contains(&KernelKind::Loop));
}

/// Whether `function` was smooth at the point, so that its slope could be compared.
fn has_slope(found: f64, point: &Flat, direction: &Flat, function: impl Fn(&Flat) -> f64) -> bool {
    let [below, here, above] = [-STEP, 0.0, STEP].map(|by| function(&(direction * by + point)));
    let tolerance = 1e-5 * (1.0 + found.abs());
    let is_smooth = (above - 2.0 * here + below).abs() / STEP < 100.0 * tolerance;
    let expected = (above - below) / (2.0 * STEP);
    assert!(
        !is_smooth || (found - expected).abs() < 50.0 * tolerance,
        "{found}, not {expected}"
    );
    is_smooth && found != 0.0
}

#[test]
fn gradients_of_recurrences_match_finite_differences() {
    require_most(seeds(0..300), |seed| {
        let mut trial = Trial::new(seed, 6);
        let (point, direction) = (trial.point(), trial.point());
        let tracked = trial.generator.rng.u64(..) | trial.generator.rng.u64(..);
        let leaf = point.clone().requires_grad();
        let gradient = trial.loss(&leaf, tracked).backward().of(&leaf);
        let moves = trial
            .lengths()
            .into_iter()
            .enumerate()
            .flat_map(|(number, len)| vec![(tracked >> (number % 64) & 1) as f64; len]);
        let direction = Tensor::from_vec(moves.collect(), direction.shape()).unwrap() * direction;
        has_slope(
            gradient.matmul(&direction).item(),
            &point,
            &direction,
            |x| trial.loss(x, 0).item(),
        )
    });
}

#[test]
fn second_derivatives_of_recurrences_match_finite_differences() {
    require_most(seeds(0..150), |seed| {
        let mut trial = Trial::new(seed, 4);
        let [point, direction, other] = [(); 3].map(|()| trial.point());
        let slope = |x: &Flat| {
            trial
                .loss(x, u64::MAX)
                .backward_tracked()
                .of(x)
                .matmul(&other)
        };
        let leaf = point.clone().requires_grad();
        let found = (slope(&leaf) + leaf.sum_all() * 0.0)
            .backward()
            .of(&leaf)
            .matmul(&direction)
            .item();
        has_slope(found, &point, &direction, |x| {
            slope(&x.clone().requires_grad()).item()
        })
    });
}
