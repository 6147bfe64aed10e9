//! Variables of which each replica has a part of its own.
//!
//! The first part has the name, and inside a step stands for that of whichever replica runs it. Checkpoints hold the
//! whole, so they do not depend on the number of replicas.

use tensorweir_core::{Graph, Operation, Output, PartialShape, Result, ensure};
use tensorweir_ops::state::{Variable, Variables};
use tensorweir_ops::{array, basic, math};

use super::Aggregation;

/// The collection of all parts but the first ones.
const FURTHER_PARTS: &str = "_further_parts";

#[derive(Clone, Debug)]
pub(crate) struct Spread<'g> {
    pub parts: Vec<Variable<'g>>,
    pub form: Form,
}

/// How the parts make the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Combined(Aggregation),
    /// The parts take so many rows in turn. Each is filled up to one length, with at least one row to spare.
    Rows(usize),
}

const AGGREGATIONS: [Aggregation; 3] = [Aggregation::Sum, Aggregation::Mean, Aggregation::FirstReplica];

impl Form {
    fn code(self) -> i64 {
        match self {
            Form::Rows(rows) => rows as i64,
            Form::Combined(own) => -1 - AGGREGATIONS.iter().take_while(|&&other| other != own).count() as i64,
        }
    }

    fn from_code(code: i64) -> Option<Form> {
        usize::try_from(code)
            .map(Form::Rows)
            .ok()
            .or_else(|| AGGREGATIONS.get(!code as usize).copied().map(Form::Combined))
    }

    /// What each of `count` parts holds of `whole`.
    fn parts_of(self, whole: Output<'_>, count: usize) -> Vec<Output<'_>> {
        match self {
            Form::Combined(Aggregation::Sum) => {
                (0..count).map(|part| if part == 0 { whole } else { array::zeros_like(whole) }).collect()
            }
            Form::Combined(_) => vec![whole; count],
            Form::Rows(rows) => {
                let (graph, each) = (whole.graph(), rows.div_ceil(count) + 1);
                // The rows that fill up copy a real one, since an optimizer's slots may not be zero.
                let part = |first: usize| {
                    let own = math::range(graph, first as i64, (each * count) as i64, count as i64);
                    let part = array::gather(whole, math::minimum(own, rows as i64 - 1));
                    array::ensure_shape(part, PartialShape::from([each as i64]).concat(&whole.shape().skip(1)))
                };
                (0..count).map(part).collect()
            }
        }
    }
}

/// It holds the code of the form, and then the parts.
fn collection_of(first: Output<'_>) -> String {
    format!("_parts_of/{}", first.operation().name())
}

impl<'g> Spread<'g> {
    /// Makes `count` parts of what `whole` builds. `create` makes a variable under a full name.
    pub fn new(
        graph: &'g Graph,
        name: &str,
        (form, count): (Form, usize),
        whole: impl FnOnce() -> Output<'g>,
        create: impl Fn(&str, Output<'g>) -> Variable<'g>,
    ) -> Spread<'g> {
        graph.init_scope(|| {
            let values = graph.name_scope(&format!("{name}/Initializer/"), || form.parts_of(whole(), count));
            let part = |(number, value)| match number {
                0 => create(name, value),
                _ => create(&format!("{name}/replica_{number}"), value),
            };
            let parts: Vec<_> = graph.name_scope("", || values.into_iter().enumerate().map(part).collect());
            let collection = collection_of(parts[0].handle());
            graph.add_to_collection(&collection, graph.name_scope(&format!("{name}/"), || graph.constant(form.code())));
            parts.iter().for_each(|part| graph.add_to_collection(&collection, part.handle()));
            parts[1..].iter().for_each(|part| graph.add_to_collection(FURTHER_PARTS, part.handle()));
            Spread { parts, form }
        })
    }

    /// The spread whose first part has this handle.
    pub fn behind(handle: Output<'g>) -> Option<Spread<'g>> {
        Variable::from_handle(handle).ok()?;
        let members = handle.graph().collection(&collection_of(handle));
        let form = Form::from_code(members.first()?.static_value()?.scalar().ok()?)?;
        let parts: Vec<_> = members[1..].iter().map(|&part| Variable::from_handle(part).ok()).collect::<Option<_>>()?;
        (!parts.is_empty()).then_some(Spread { parts, form })
    }

    pub fn check_replicas(&self, count: usize) -> Result<()> {
        let (name, made) = (self.parts[0].name(), self.parts.len());
        let remedy = "make it in the scope of the strategy that runs it";
        ensure!(made == count, InvalidArgument, "{name:?} was made for {made} replicas, not {count}; {remedy}");
        Ok(())
    }

    pub fn read(&self) -> Output<'g> {
        let values = || Vec::from_iter(self.parts.iter().map(|part| part.read()));
        match self.form {
            Form::Combined(Aggregation::Sum) => math::add_n(&values()),
            Form::Combined(Aggregation::Mean) => math::add_n(&values()) / self.parts.len() as i64,
            Form::Combined(_) => self.parts[0].read(),
            Form::Rows(rows) => {
                let width = self.parts[0].shape().dim(1).to_signed();
                array::slice(array::reshape(array::stack(&values(), 1), [-1, width]), [0, 0], [rows as i64, width])
            }
        }
    }

    pub fn assign(&self, whole: Output<'g>) -> Operation<'g> {
        let whole = array::ensure_shape(whole, self.shape());
        let parts = self.parts.iter().zip(self.form.parts_of(whole, self.parts.len()));
        basic::group(whole.graph(), parts.map(|(part, value)| part.assign(value)))
    }

    pub fn shape(&self) -> PartialShape {
        match self.form {
            Form::Combined(_) => self.parts[0].shape(),
            Form::Rows(rows) => PartialShape::from([rows as i64]).concat(&self.parts[0].shape().skip(1)),
        }
    }
}

/// The variable with this full name, if there is one.
pub(crate) fn existing<'g>(graph: &'g Graph, name: &str) -> Option<Variable<'g>> {
    graph.variables().into_iter().find(|variable| variable.name() == name)
}

/// `variables`, with each spread one listed once, by its first part.
pub(crate) fn wholes<'g>(variables: &[Variable<'g>]) -> Vec<Variable<'g>> {
    let further = variables.first().map_or(Vec::new(), |first| first.graph().collection(FURTHER_PARTS));
    variables.iter().copied().filter(|variable| !further.contains(&variable.handle())).collect()
}

/// The value of a variable, or of the whole whose first part it is.
pub(crate) fn read_whole(variable: Variable<'_>) -> Output<'_> {
    match Spread::behind(variable.handle()) {
        Some(spread) => variable.graph().colocate_with(variable.handle(), || spread.read()),
        None => variable.read(),
    }
}

pub(crate) fn assign_whole<'g>(variable: Variable<'g>, value: Output<'g>) -> Operation<'g> {
    Spread::behind(variable.handle()).map_or_else(|| variable.assign(value), |spread| spread.assign(value))
}

pub(crate) fn whole_shape(variable: Variable<'_>) -> PartialShape {
    Spread::behind(variable.handle()).map_or_else(|| variable.shape(), |spread| spread.shape())
}

pub(crate) fn parts(variable: Variable<'_>) -> Vec<Variable<'_>> {
    Spread::behind(variable.handle()).map_or_else(|| vec![variable], |spread| spread.parts)
}
