//! The stages that are given a closure. It is called once, to build the function that runs for each element.

use tensorweir_core::NodeBuilder;
use tensorweir_core::graph::Enclosed;

use super::dataset::Components;
use super::options::order_name;
use super::structure::{packed, unpacked};
use super::{Dataset, InterleaveOptions, MapOptions, Structure};
use crate::data::engine::AUTOTUNE;
use crate::data::stages::{filter, interleave, map};
use crate::support::prelude::*;

pub(super) fn components_of<'g>(tensors: &[Output<'g>]) -> Components<'g> {
    tensors.iter().map(|&tensor| (tensor, tensor.shape())).collect()
}

impl<'g, E: Structure<'g>> Dataset<'g, E> {
    /// Starts a node with this dataset, a function under the attribute `attr`, and the tensors that it captures.
    /// `build` gives the function's results, and something to hand back.
    #[track_caller]
    pub(super) fn calling<R>(
        &self,
        (op, name, attr): (&'static Op, &str, &'static str),
        build: impl FnOnce(E) -> (Vec<Output<'g>>, R),
    ) -> (NodeBuilder<'g>, R) {
        let (graph, node) = (self.graph(), self.start(op, name));
        with_function(graph, node, (name, attr), &self.components, |args| build(unpacked(graph, &self.form, args)))
    }

    #[track_caller]
    pub(super) fn mapped<F>(
        &self,
        op: &'static Op,
        name: &str,
        map: impl FnOnce(E) -> (F, Vec<Output<'g>>),
    ) -> (NodeBuilder<'g>, F, Components<'g>) {
        let (node, (form, components)) = self.calling((op, name, "f"), |element| {
            let (form, results) = map(element);
            let components = components_of(&results);
            (results, (form, components))
        });
        (node.attr("preserve_cardinality", true), form, components)
    }

    /// What `map` makes of each element. It may use tensors, variables and tables from outside.
    ///
    /// If neither it nor a stage before it has state or effects, it runs on several threads where that pays.
    #[track_caller]
    pub fn map<F: Structure<'g>>(&self, map: impl FnOnce(E) -> F) -> Dataset<'g, F> {
        let (node, form, components) = self.mapped(&map::MAP, "map", |element| with_packed(map(element)));
        Dataset::new(node, form, components)
    }

    /// [`map`](Dataset::map) on several threads. Random ops and updates in it then run in no fixed order.
    #[track_caller]
    pub fn map_with<F: Structure<'g>>(&self, options: MapOptions, map: impl FnOnce(E) -> F) -> Dataset<'g, F> {
        let (node, form, components) = self.mapped(&map::PARALLEL_MAP, "map", |element| with_packed(map(element)));
        let node = node.input(options.calls.to_signed()).attr("deterministic", order_name(options.is_unordered));
        Dataset::new(node, form, components)
    }

    /// The elements for which `predicate` gives true, as a scalar.
    #[track_caller]
    pub fn filter(&self, predicate: impl FnOnce(E) -> Output<'g>) -> Dataset<'g, E> {
        self.tested(&filter::FILTER, "filter", predicate)
    }

    /// The elements before the first for which `predicate` gives false.
    #[track_caller]
    pub fn take_while(&self, predicate: impl FnOnce(E) -> Output<'g>) -> Dataset<'g, E> {
        self.tested(&filter::TAKE_WHILE, "take_while", predicate)
    }

    #[track_caller]
    fn tested(&self, op: &'static Op, name: &str, predicate: impl FnOnce(E) -> Output<'g>) -> Dataset<'g, E> {
        let (node, verdict) = self.calling((op, name, "predicate"), |element| {
            let verdict = predicate(element);
            (vec![verdict], verdict)
        });
        if verdict.is_poisoned() || (verdict.dtype() == DType::Bool && verdict.shape().admits(&[])) {
            return self.then(node);
        }
        self.poisoned(error!(InvalidArgument, "the predicate must give a bool scalar, not {verdict:?}"))
    }

    /// The elements of the datasets that `expand` makes of each element, one dataset after another.
    #[track_caller]
    pub fn flat_map<F: Structure<'g>>(&self, expand: impl FnOnce(E) -> Dataset<'g, F>) -> Dataset<'g, F> {
        let (node, inner) =
            self.calling((&interleave::FLAT_MAP, "flat_map", "f"), |element| with_handle(expand(element)));
        inner.then(node)
    }

    /// Like [`flat_map`](Dataset::flat_map), but several of the datasets take turns.
    #[track_caller]
    pub fn interleave<F: Structure<'g>>(
        &self,
        options: InterleaveOptions,
        expand: impl FnOnce(E) -> Dataset<'g, F>,
    ) -> Dataset<'g, F> {
        let op = if options.calls.is_some() { &interleave::PARALLEL_INTERLEAVE } else { &interleave::INTERLEAVE };
        let (node, inner) = self.calling((op, "interleave", "f"), |element| with_handle(expand(element)));
        let node = node.input(options.cycle_length.to_signed()).input(options.block_length);
        inner.then(match options.calls {
            Some(calls) => {
                let node = node.input(AUTOTUNE).input(AUTOTUNE).input(calls.to_signed());
                node.attr("deterministic", order_name(options.is_unordered))
            }
            None => node,
        })
    }
}

/// Gives a node a function of `params` under the attribute `attr`, and the tensors that it captures.
#[track_caller]
pub(super) fn with_function<'g, R>(
    graph: &'g Graph,
    node: NodeBuilder<'g>,
    (name, attr): (&str, &'static str),
    params: &[(Output<'g>, PartialShape)],
    build: impl FnOnce(&[Output<'g>]) -> (Vec<Output<'g>>, R),
) -> (NodeBuilder<'g>, R) {
    let mut built = None;
    let enclosed = graph.enclose(&format!("{name}_fn"), params, |args| {
        let (results, rest) = build(args);
        built = Some(rest);
        ensure!(!results.is_empty(), InvalidArgument, "the function gives no tensor");
        Ok(results)
    });
    let function = enclosed.and_then(|enclosed| {
        let (captures, awaited) = Enclosed::captures(&[&enclosed]);
        Ok((enclosed.to_function(&captures, &[])?, captures, awaited))
    });
    let node = match function {
        Ok((function, captures, awaited)) => {
            awaited.into_iter().fold(node.inputs(captures).attr(attr, function), NodeBuilder::after)
        }
        Err(error) => node.inputs([graph.mistake(error)]),
    };
    (node, built.expect("the closure is always called"))
}

fn with_packed<'g, F: Structure<'g>>(element: F) -> (F, Vec<Output<'g>>) {
    let components = packed(&element);
    (element, components)
}

fn with_handle<'g, F>(dataset: Dataset<'g, F>) -> (Vec<Output<'g>>, Dataset<'g, F>) {
    (vec![dataset.handle], dataset)
}
