//! The stages that look at several elements or datasets at once.

use tensorweir_core::NodeBuilder;

use super::dataset::{Components, declared};
use super::functions::{components_of, with_function};
use super::structure::{packed, unpacked};
use super::{Dataset, Remainder, Structure};
use crate::data::consumers::{CARDINALITY, REDUCE};
use crate::data::stages::{combine, sample, scan, window};
use crate::random::{RandomOptions, stateless_categorical};
use crate::support::prelude::*;
use crate::{array, math};

impl<'g, E: Structure<'g>> Dataset<'g, E> {
    /// The number of elements as an `int64` scalar, without reading any: -1 if they never end, and -2 if only reading
    /// would tell, as with files and filters.
    #[track_caller]
    pub fn cardinality(&self) -> Output<'g> {
        self.start(&CARDINALITY, "cardinality").output()
    }

    /// The state after `step` has been applied to it and each element in turn. Each run makes a whole pass. The state
    /// must keep its types and static shapes.
    #[track_caller]
    pub fn reduce<S: Structure<'g>>(&self, initial: S, step: impl FnOnce(S, E) -> S) -> S {
        let (node, state, ()) =
            self.stepping(&REDUCE, "reduce", &initial, |state, element| (step(state, element), Vec::new(), ()));
        unpacked(self.graph(), &initial, &declared(node, &state).all_outputs())
    }

    /// A [`map`](Dataset::map) with a state: `step` gives the next state and an element. The state must keep its types
    /// and static shapes.
    #[track_caller]
    pub fn scan<S: Structure<'g>, F: Structure<'g>>(
        &self,
        initial: S,
        step: impl FnOnce(S, E) -> (S, F),
    ) -> Dataset<'g, F> {
        let (node, _, (form, components)) = self.stepping(&scan::SCAN, "scan", &initial, |state, element| {
            let (state, form) = step(state, element);
            let results = packed(&form);
            let components = components_of(&results);
            (state, results, (form, components))
        });
        Dataset::new(node.attr("preserve_cardinality", true), form, components)
    }

    /// `step` gives the next state, more results, and something to hand back.
    #[track_caller]
    fn stepping<S: Structure<'g>, R>(
        &self,
        op: &'static Op,
        name: &str,
        initial: &S,
        step: impl FnOnce(S, E) -> (S, Vec<Output<'g>>, R),
    ) -> (NodeBuilder<'g>, Components<'g>, R) {
        let (graph, tensors) = (self.graph(), packed(initial));
        let state = components_of(&tensors);
        let (node, params) = (self.start(op, name).inputs(tensors), [&*state, &*self.components].concat());
        let (node, rest) = with_function(graph, node, (name, "f"), &params, |args| {
            let (old, element) = args.split_at(state.len().min(args.len()));
            let (next, more, rest) = step(unpacked(graph, initial, old), unpacked(graph, &self.form, element));
            let next = packed(&next);
            let is_alike = next.iter().map(|new| new.dtype()).eq(state.iter().map(|(old, _)| old.dtype()));
            if !is_alike && !next.iter().any(|new| new.is_poisoned()) {
                return (vec![graph.mistake(error!(InvalidArgument, "the state must keep its types"))], rest);
            }
            let kept = next.into_iter().zip(&state).map(|(new, (_, shape))| {
                if new.shape() == *shape { new } else { array::ensure_shape(new, shape.clone()) }
            });
            (kept.chain(more).collect(), rest)
        });
        (node, state, rest)
    }

    /// Batches of `size` consecutive elements, each starting `shift` after the last. Only full ones are given.
    #[track_caller]
    pub fn sliding_batches(&self, size: i64, shift: i64) -> Dataset<'g, E> {
        let node = self.start(&window::WINDOW, "window").input(size).input(shift).input(1_i64).input(true);
        let handles = vec![self.handle; self.components.len()];
        Dataset::new(node, handles.clone(), components_of(&handles)).flat_map(|windows| {
            self.then(self.graph().node(&combine::ZIP).inputs(windows)).batch_with(size, Remainder::Drop)
        })
    }

    /// Padded batches of elements of similar `length`, which waste little on padding. A new bucket begins at each of
    /// the rising `boundaries`, so `batch_sizes` has one more entry. At the end the batches that are not full follow.
    #[track_caller]
    pub fn bucket_by_length(
        &self,
        boundaries: &[i64],
        batch_sizes: &[i64],
        length: impl FnOnce(E) -> Output<'g>,
    ) -> Dataset<'g, E> {
        if batch_sizes.len() != boundaries.len() + 1 || !boundaries.is_sorted_by(|a, b| a < b) {
            return self
                .poisoned(error!(InvalidArgument, "{boundaries:?} must rise, and be one fewer than {batch_sizes:?}"));
        }
        let graph = self.graph();
        let (node, ()) = self.calling((&window::GROUP_BY_WINDOW, "bucket", "key_func"), |element| {
            let length = array::reshape(math::cast(length(element), DType::I64), Vec::<i64>::new());
            (vec![math::sum(math::cast(math::greater_equal(length, boundaries.to_vec()), DType::I64))], ())
        });
        let size_of = |key: Output<'g>| array::gather(graph.constant(batch_sizes.to_vec()), key);
        let params = components_of(&[graph.constant(0_i64), self.handle]);
        let (node, batches) = with_function(graph, node, ("bucket_batch", "reduce_func"), &params, |args| {
            let batches = Dataset { handle: args[1], ..self.clone() }.padded_batch(size_of(args[0]));
            (vec![batches.handle], batches)
        });
        let size = |args: &[Output<'g>]| (vec![size_of(args[0])], ());
        batches.then(with_function(graph, node, ("bucket_size", "window_size_func"), &params[..1], size).0)
    }

    /// Draws each element from one of the datasets, with chances in proportion to their weights, until all have ended.
    /// Every pass makes the same choices.
    ///
    /// # Panics
    /// If there is no dataset.
    #[track_caller]
    pub fn sample_from(weighted: &[(Dataset<'g, E>, f32)], options: RandomOptions) -> Dataset<'g, E> {
        let (first, _) = weighted.first().expect("sample_from needs at least one dataset");
        let (graph, mut components) = (first.graph(), first.components.clone());
        for (other, weight) in weighted {
            if !(weight.is_normal() && *weight > 0.0) {
                return first.poisoned(error!(InvalidArgument, "a weight must be positive and finite, not {weight}"));
            }
            if let Err(error) = first.check_same_types(other) {
                return first.poisoned(error);
            }
            for ((_, own), (_, theirs)) in components.iter_mut().zip(&other.components) {
                *own = crate::control::either_shape([own.clone(), theirs.clone()].into_iter());
            }
        }
        let ([seed, seed2], like) = (options.seeds(graph).unwrap_or([0, 0]), graph.constant(0_i64));
        let random = Dataset::new(graph.node(&sample::RANDOM).input(seed).input(seed2), like, components_of(&[like]));
        let choices = random.batch(2).map(|seed| {
            let logits = graph.constant(weighted.iter().map(|(_, weight)| weight.ln()).collect::<Vec<_>>());
            let choice = stateless_categorical(array::reshape(logits, [1, -1]), 1, seed);
            math::cast(array::reshape(choice, Vec::<i64>::new()), DType::I64)
        });
        let node = choices.start(&sample::DIRECTED, "sample").inputs(weighted.iter().map(|(other, _)| other.handle));
        Dataset::new(node, first.form.clone(), components)
    }
}
