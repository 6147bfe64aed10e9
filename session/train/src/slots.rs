//! Variables that accompany another one, such as its momentum.

use std::cell::RefCell;

use tensorweir_core::{Output, Tensor};
use tensorweir_ops::array;
use tensorweir_ops::state::{Variable, Variables};

use crate::strategy::spread::{Spread, whole_shape};

/// The slots that one optimizer has made, so that a second update of a variable shares them.
#[derive(Debug, Default)]
pub(crate) struct Slots<'g>(RefCell<Vec<(Variable<'g>, Vec<Variable<'g>>)>>);

impl<'g> Slots<'g> {
    /// The slots of `primary`, made if need be with every element of each at its value in `initial`.
    /// They get TensorFlow's names, `{primary}/{name}`, `{primary}/{name}_1` and so on, so that checkpoints carry over.
    pub fn get_or_fill(&self, primary: Variable<'g>, name: &str, initial: &[f64]) -> Vec<Variable<'g>> {
        let graph = primary.graph();
        let filled = |&value: &f64| {
            let name = format!("{}/{name}", primary.name());
            let whole = || {
                let value = Tensor::from(value).convert(primary.dtype());
                let value = value.map_or_else(|error| graph.mistake(error), |value| graph.constant(value));
                match whole_shape(primary).to_shape() {
                    Some(shape) => array::fill(graph, &shape[..], value),
                    None => array::fill(graph, array::shape(initial_value(primary)), value),
                }
            };
            let Some(Spread { parts, form }) = Spread::behind(primary.handle()) else {
                return companion(primary, &name, whole);
            };
            let name = graph.name_scope("", || graph.free_name(&name));
            let create = |name: &str, value| graph.untrained_variable(name, value);
            graph
                .colocate_with(primary.handle(), || Spread::new(graph, &name, (form, parts.len()), whole, create))
                .parts[0]
        };
        self.get_or_make(primary, || initial.iter().map(filled).collect())
    }

    pub fn get_or_make(&self, primary: Variable<'g>, make: impl FnOnce() -> Vec<Variable<'g>>) -> Vec<Variable<'g>> {
        self.get(primary).unwrap_or_else(|| {
            let slots = make();
            self.0.borrow_mut().push((primary, slots.clone()));
            slots
        })
    }

    pub fn get(&self, primary: Variable<'g>) -> Option<Vec<Variable<'g>>> {
        self.0.borrow().iter().find(|(owner, _)| *owner == primary).map(|(_, slots)| slots.clone())
    }

    pub fn all(&self) -> Vec<Variable<'g>> {
        self.0.borrow().iter().flat_map(|(_, slots)| slots.clone()).collect()
    }
}

/// An untrained variable on the device of `primary`, under a full name.
pub(crate) fn companion<'g>(primary: Variable<'g>, name: &str, initial: impl FnOnce() -> Output<'g>) -> Variable<'g> {
    let graph = primary.graph();
    let build = || {
        let name = graph.free_name(name);
        graph.untrained_variable(&name, graph.name_scope(&format!("{name}/Initializer/"), initial))
    };
    graph.init_scope(|| graph.colocate_with(primary.handle(), || graph.name_scope("", build)))
}

/// The tensor that the variable's initializer assigns.
pub(crate) fn initial_value(variable: Variable<'_>) -> Output<'_> {
    variable.initializer().input(1)
}
