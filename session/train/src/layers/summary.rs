//! The table of a network's layers.

use tensorweir_core::{Graph, PartialShape};
use tensorweir_ops::state::{Variable, Variables};

/// One use of a layer. Those inside it come before it.
#[derive(Debug)]
pub(super) struct Applied {
    pub scope: String,
    pub kind: String,
    pub shape: PartialShape,
}

pub(super) fn table(graph: &Graph, applied: &[Applied]) -> String {
    let count = |variables: Vec<Variable<'_>>, start: &str| -> usize {
        let own = variables.into_iter().filter(|variable| variable.name().starts_with(start));
        own.filter_map(|variable| variable.shape().element_count().get()).sum()
    };
    let is_inside = |inner: &Applied, outer: &Applied| inner.scope.starts_with(&format!("{}/", outer.scope));
    // An outer layer moves before its first inner one.
    let mut ordered: Vec<&Applied> = Vec::new();
    for layer in applied {
        let inner = ordered.iter().rev().take_while(|inner| is_inside(inner, layer)).count();
        ordered.insert(ordered.len() - inner, layer);
    }
    let row = |layer: &&Applied| {
        let depth = applied.iter().filter(|outer| is_inside(layer, outer)).map(|outer| &outer.scope);
        let indent = "  ".repeat(depth.collect::<std::collections::HashSet<_>>().len());
        let name = layer.scope.rsplit('/').next().unwrap_or_default();
        let weights = count(graph.variables(), &format!("{}/", layer.scope));
        [format!("{indent}{name} ({})", layer.kind), layer.shape.to_string(), weights.to_string()]
    };
    let rows: Vec<_> =
        [["layer", "output", "weights"].map(String::from)].into_iter().chain(ordered.iter().map(row)).collect();
    let [first, second, third] = [0, 1, 2].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let lines =
        rows.iter().map(|[name, shape, weights]| format!("{name:first$}  {shape:second$}  {weights:>third$}\n"));
    let (all, trainable) = (count(graph.variables(), ""), count(graph.trainable_variables(), ""));
    format!("{}{all} weights, of which {trainable} are trainable", lines.collect::<String>())
}
