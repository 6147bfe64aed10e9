//! Different optimizers for different variables.

use std::fmt;

use tensorweir_core::op::Grad;
use tensorweir_core::{Operation, Result, ensure};
use tensorweir_ops::basic;
use tensorweir_ops::state::Variable;

use super::Optimizer;

/// Gives each variable to an optimizer by its name, as for an embedding table that has an optimizer of its own.
pub struct MultiOptimizer<'g> {
    /// The first has no name, and takes what no other does.
    routes: Vec<(String, Box<dyn Optimizer<'g> + 'g>)>,
}

impl<'g> MultiOptimizer<'g> {
    /// One that gives all variables to `default`.
    pub fn new(default: impl Optimizer<'g> + 'g) -> MultiOptimizer<'g> {
        MultiOptimizer { routes: vec![(String::new(), Box::new(default))] }
    }

    /// Gives `optimizer` the variable with this name, or those in the variable scope with this name. A later route wins.
    #[must_use]
    pub fn route(mut self, name: &str, optimizer: impl Optimizer<'g> + 'g) -> MultiOptimizer<'g> {
        self.routes.push((format!("{}/", name.trim_end_matches('/')), Box::new(optimizer)));
        self
    }

    fn route_of(&self, variable: Variable<'g>) -> Option<usize> {
        let name = format!("{}/", variable.name());
        self.routes.iter().rposition(|(start, _)| name.starts_with(start))
    }
}

impl<'g> Optimizer<'g> for MultiOptimizer<'g> {
    fn apply_gradients(&self, grads: &[(Grad<'g>, Variable<'g>)]) -> Result<Operation<'g>> {
        let mut updates = Vec::new();
        for (position, (name, optimizer)) in self.routes.iter().enumerate() {
            let own: Vec<_> = grads.iter().copied().filter(|pair| self.route_of(pair.1) == Some(position)).collect();
            let is_known = position == 0 || !own.is_empty();
            ensure!(is_known, InvalidArgument, "no variable to train is named or in {:?}", name.trim_end_matches('/'));
            if own.iter().any(|(grad, _)| !grad.is_absent()) {
                updates.push(optimizer.apply_gradients(&own)?);
            }
        }
        match updates.first() {
            Some(first) => basic::group(first.graph(), updates).check(),
            None => self.routes[0].1.apply_gradients(grads),
        }
    }

    fn variables(&self) -> Vec<Variable<'g>> {
        self.routes.iter().flat_map(|(_, optimizer)| optimizer.variables()).collect()
    }
}

impl fmt::Debug for MultiOptimizer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MultiOptimizer").field(&Vec::from_iter(self.routes[1..].iter().map(|route| &route.0))).finish()
    }
}
