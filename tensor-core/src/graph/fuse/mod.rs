//! Joins the programs of many calls into one. Sizes and numbers are known, and become literals.

mod views;

use crate::{
    Device, Error, ErrorKind, Layout, Result,
    raw::{Form, RawTensor, Results, Symbol, Value},
    site::Specialised,
};
use indicial_cpu::Hints;
use indicial_ir::{
    rewrite::Rewrite,
    sizes::{SizeRules, Sizes},
    *,
};
use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

#[derive(Clone)]
pub struct Fusion(Arc<Mutex<Fuser>>);

/// One of the joint program's tensors, as a symbol.
struct Fused {
    fusion: Fusion,
    tensor: TensorId,
}

/// A view of one of the joint program's tensors.
#[derive(Clone, PartialEq)]
struct Provenance {
    tensor: TensorId,
    layout: Layout,
}

struct Fuser {
    typed: Typed,
    device: Device,
    shapes: Vec<Vec<usize>>,
    constants: Vec<(RawTensor, TensorId)>,
    /// The positions in `constants` of those that start at an address.
    constants_at: HashMap<usize, Vec<usize>>,
    calls: HashMap<CallKey, Vec<InlinedCall>>,
}

/// The tensor and offset of each operand, and the numbers. Few calls share these.
type CallKey = (Vec<(TensorId, usize)>, Vec<Scalar>);

/// A call that has been added, so that its like need not be.
struct InlinedCall {
    program: Program,
    operands: Vec<Provenance>,
    /// Its results, and then its places.
    outputs: Vec<TensorId>,
}

impl Fusion {
    pub fn new(device: Device) -> Self {
        let typed = Typed::empty(Program::default(), vec![], true);
        Self(Arc::new(
            Fuser {
                typed,
                device,
                shapes: vec![],
                constants: vec![],
                constants_at: HashMap::new(),
                calls: HashMap::new(),
            }
            .into(),
        ))
    }

    fn lock(&self) -> MutexGuard<'_, Fuser> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The symbol for a further operand, which will have the sizes and type of `like`.
    pub fn input(&self, name: &str, like: &RawTensor) -> Result<RawTensor> {
        let mut builder = self.lock();
        let tensor = builder.add(name, Role::Input, like.dtype(), like.sizes());
        self.symbol(&builder, tensor)
    }

    fn symbol(&self, builder: &Fuser, tensor: TensorId) -> Result<RawTensor> {
        let layout = Layout::row_major(&builder.shapes[tensor])?;
        let form = Form {
            layout,
            dtype: builder.typed.dtypes[tensor],
            device: builder.device.clone(),
        };
        Ok(Value::Symbol(
            form.into(),
            Arc::new(Fused {
                fusion: self.clone(),
                tensor,
            }),
        )
        .into())
    }

    fn source(&self, builder: &mut Fuser, operand: &RawTensor) -> Result<Provenance> {
        if let Some(symbol) = operand.value.downcast::<Fused>() {
            return match Arc::ptr_eq(&symbol.fusion.0, &self.0) {
                true => Ok(Provenance {
                    tensor: symbol.tensor,
                    layout: operand.layout().clone(),
                }),
                false => Err(Error::new(
                    ErrorKind::Graph,
                    "a tensor was kept from an earlier call of `apply`",
                )),
            };
        }
        let address = operand.array()?.origin().pointer() as usize;
        let known = builder
            .constants_at
            .get(&address)
            .into_iter()
            .flatten()
            .map(|&position| &builder.constants[position])
            .find(|(other, _)| {
                other
                    .dense()
                    .zip(operand.dense())
                    .is_some_and(|(one, other)| one.is_same_view(other))
            })
            .map(|&(_, tensor)| tensor);
        let tensor = known.unwrap_or_else(|| {
            let tensor = builder.add("constant", Role::Input, operand.dtype(), operand.sizes());
            builder
                .constants_at
                .entry(address)
                .or_default()
                .push(builder.constants.len());
            builder.constants.push((operand.detached(), tensor));
            tensor
        });
        Ok(Provenance {
            tensor,
            layout: Layout::row_major(operand.sizes())?,
        })
    }

    /// The program that computes `results`, and the constants that it takes after the inputs.
    pub fn finish<'a>(
        self,
        results: impl Iterator<Item = &'a RawTensor>,
    ) -> Result<(Specialised, Vec<RawTensor>)> {
        let mut builder = self.lock();
        let statements = builder.typed.program.statements.iter();
        let computed: HashSet<_> = statements
            .filter(|it| !matches!(it.value, Expr::Read(_)))
            .map(|it| it.target.tensor)
            .collect();
        for result in results {
            let source = self.source(&mut builder, result)?;
            let is_ready = builder.is_whole(&source) && computed.contains(&source.tensor);
            let tensor = if is_ready {
                source.tensor
            } else {
                builder.copy(&source, true)
            };
            builder.typed.program.results.push(tensor);
        }
        let constants = builder
            .constants
            .iter()
            .map(|(constant, _)| constant.to(&builder.device))
            .collect::<Result<_>>()?;
        Ok((
            Specialised::new(builder.typed.clone().with_its_precision(), Hints::none()),
            constants,
        ))
    }
}

impl Symbol for Fused {
    fn inline(
        &self,
        typed: &Typed,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let fusion = &self.fusion;
        let operands = inputs
            .iter()
            .copied()
            .chain(places.iter().map(|place| &**place));
        let sizes = SizeRules::new(&typed.program).resolve(
            &typed.program,
            operands.clone().map(RawTensor::sizes),
            numbers,
        );
        let sizes = sizes.map_err(|message| Error::new(ErrorKind::Shape, message))?;
        let mut builder = fusion.lock();
        let operands = operands
            .map(|operand| fusion.source(&mut builder, operand))
            .collect::<Result<Vec<_>>>()?;

        let key = (
            operands
                .iter()
                .map(|it| (it.tensor, it.layout.offset()))
                .collect(),
            numbers.to_vec(),
        );
        let is_alike =
            |call: &&InlinedCall| call.operands == operands && call.program == typed.program;
        let known = builder
            .calls
            .get(&key)
            .and_then(|calls| calls.iter().find(is_alike));
        let outputs = known.map(|call| call.outputs.clone()).unwrap_or_else(|| {
            let outputs = builder.append(typed, &sizes, &operands);
            builder.calls.entry(key).or_default().push(InlinedCall {
                program: typed.program.clone(),
                operands,
                outputs: outputs.clone(),
            });
            outputs
        });
        let mut outputs = outputs
            .into_iter()
            .map(|tensor| fusion.symbol(&builder, tensor))
            .collect::<Result<Results>>()?;
        places
            .iter_mut()
            .zip(outputs.drain(typed.program.results.len()..))
            .for_each(|(place, written)| **place = written);
        Ok(outputs)
    }
}

impl Fuser {
    fn add(&mut self, name: &str, role: Role, dtype: DType, sizes: &[usize]) -> TensorId {
        self.shapes.push(sizes.into());
        self.typed.add_tensor(name, role, dtype)
    }

    fn index(&mut self, name: &str, size: usize) -> IndexId {
        self.typed.program.add_index(
            name,
            Range::Given(Int::Literal(i64::try_from(size).unwrap_or(i64::MAX))),
        )
    }

    /// Returns the call's results, and then its places.
    fn append(&mut self, typed: &Typed, sizes: &Sizes, operands: &[Provenance]) -> Vec<TensorId> {
        let (program, first_index) = (&typed.program, self.typed.program.indices.len());
        program
            .indices
            .iter()
            .zip(&sizes.indices)
            .for_each(|(index, &size)| _ = self.index(&index.name, size));
        let mut tensors = Vec::new();
        for (tensor, TensorDecl { name, role }) in program.tensors.iter().enumerate() {
            let source = program
                .operands()
                .position(|operand| operand == tensor)
                .map(|position| &operands[position]);
            tensors.push(match (role, source) {
                (Role::Input, Some(source)) => Err(source),
                (_, Some(source)) => Ok(self.copy(source, true)),
                (_, None) => Ok(self.add(
                    name,
                    Role::Defined,
                    typed.dtypes[tensor],
                    &sizes.shapes[tensor],
                )),
            });
        }
        let places = program
            .operands()
            .filter(|&tensor| program.tensors[tensor].role == Role::Place);
        let outputs: Vec<_> = program
            .results
            .iter()
            .copied()
            .chain(places)
            .flat_map(|tensor| tensors[tensor])
            .collect();
        let mut inliner = Inliner {
            builder: self,
            sizes,
            tensors,
            first_index,
        };
        for statement in &program.statements {
            let mut statement = inliner.statement(statement);
            // The planner would keep an intermediate in its compute type, but the call's result was rounded.
            let dtype = inliner.builder.typed.dtypes[statement.target.tensor];
            let is_view = matches!(&statement.value, Expr::Read(read) if inliner.builder.typed.dtypes[read.tensor] == dtype);
            if dtype != dtype.compute() && outputs.contains(&statement.target.tensor) && !is_view {
                if let Mode::Update(op) = statement.mode
                    && inliner
                        .builder
                        .typed
                        .program
                        .is_injective(&statement.target, false)
                {
                    (statement.mode, statement.value) = (
                        Mode::Assign,
                        op.of([Expr::Read(statement.target.clone()), statement.value]),
                    );
                }
                statement.value = statement.value.cast(dtype);
            }
            statement.value.rewrite(&mut |expr| {
                if let Expr::Cast(to @ Type::OfNumber(_), _) = expr
                    && let Type::OfNumber(slot) = *to
                {
                    *to = Type::Fixed(typed.numbers[slot]);
                }
            });
            inliner.builder.typed.program.statements.push(statement);
        }
        outputs
    }
}

struct Inliner<'a> {
    builder: &'a mut Fuser,
    sizes: &'a Sizes<'a>,
    /// What each tensor of the call has become: one of its own, or a view that it only reads.
    tensors: Vec<Result<TensorId, &'a Provenance>>,
    first_index: IndexId,
}

impl Rewrite for Inliner<'_> {
    fn access(&mut self, access: &Access) -> Access {
        let subscripts: Vec<_> = access
            .subscripts
            .iter()
            .map(|subscript| self.subscript(subscript))
            .collect();
        let source = match self.tensors[access.tensor] {
            Ok(tensor) => return Access { tensor, subscripts },
            Err(source) => source,
        };
        let fits = |(subscript, &size): (&Subscript, _)| {
            subscript.is_affine() && self.sizes.fits(subscript, size)
        };
        let fit: Vec<_> = access
            .subscripts
            .iter()
            .zip(source.layout.sizes())
            .map(fits)
            .collect();
        let composed = self.builder.compose(source, &subscripts, &fit);
        composed.unwrap_or_else(|| Access {
            tensor: self.builder.copy(source, false),
            subscripts,
        })
    }

    fn index(&self, index: IndexId) -> IndexId {
        self.first_index + index
    }

    fn int(&self, int: &Int) -> Int {
        Int::Literal(self.sizes.int(int))
    }

    fn leaf(&self, leaf: &Expr) -> Expr {
        match leaf {
            Expr::Number(slot) => Expr::Literal(self.sizes.numbers[*slot]),
            Expr::Index(index) => Expr::Index(self.index(*index)),
            _ => leaf.clone(),
        }
    }
}
