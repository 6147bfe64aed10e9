//! Embedding tables whose rows are shared out among the replicas.

use tensorweir_core::{DType, Graph, Output, PartialShape, Shape, error};
use tensorweir_ops::control::own_rows;
use tensorweir_ops::ragged::RaggedTensor;
use tensorweir_ops::sparse::{Combiner, SparseTensor};
use tensorweir_ops::state::{Initializer, TRAINABLE_VARIABLES, Variable, Variables};
use tensorweir_ops::{array, basic, math};

use super::batch::row_count;
use super::spread::{Form, Spread, existing, read_whole, whole_shape};
use super::{Context, Phase, ReduceOp, Replica};

/// A `float32` embedding table of which each of `n` replicas keeps every `n`th row, so that a core needs an `n`th of
/// the memory. Look-ups and training give what they would with a whole table, and checkpoints hold it whole.
///
/// Make it in a strategy's scope, and use it in a step. A negative id is padding: it gives zeros, and trains nothing.
/// To give a table an optimizer of its own, use [`MultiOptimizer`](crate::MultiOptimizer).
#[derive(Clone, Copy, Debug)]
pub struct ShardedTable<'g> {
    shard: Variable<'g>,
    shape: [usize; 2],
}

impl<'g> ShardedTable<'g> {
    /// The table with this name in the current variable scope, made with `shape`, its rows and their width, if there is
    /// none yet.
    #[track_caller]
    pub fn get(graph: &'g Graph, name: &str, shape: [usize; 2], initializer: Initializer) -> ShardedTable<'g> {
        let (context, full_name) = (Context::of(graph), format!("{}{name}", graph.variable_prefix()));
        let refuse = |error| graph.untrained_variable(name, graph.mistake(error));
        let shard = graph.as_caller(|| match existing(graph, &full_name) {
            _ if shape.contains(&0) => {
                refuse(error!(InvalidArgument, "table {full_name:?} cannot have shape {shape:?}"))
            }
            Some(shard) if whole_shape(shard).admits(&shape) => shard,
            Some(shard) => {
                let own = whole_shape(shard);
                refuse(error!(
                    InvalidArgument,
                    "{full_name:?} exists with shape {own}, and cannot be reused as {shape:?}"
                ))
            }
            None if context.replicas == 1 && !context.is_compiled => {
                graph.get_variable::<f32>(name, shape, initializer)
            }
            None => {
                let whole = || initializer.build(graph, DType::F32, &Shape::from(shape));
                let create = |name: &str, value| graph.untrained_variable(name, value);
                let first =
                    Spread::new(graph, &full_name, (Form::Rows(shape[0]), context.replicas), whole, create).parts[0];
                graph.add_to_collection(TRAINABLE_VARIABLES, first.handle());
                first
            }
        });
        ShardedTable { shard, shape }
    }

    /// What to take gradients by, and to give to an optimizer. In a step it stands for the replica's own rows.
    pub fn variable(self) -> Variable<'g> {
        self.shard
    }

    /// The whole table. Use it outside steps.
    #[track_caller]
    pub fn read(self) -> Output<'g> {
        self.shard.graph().as_caller(|| read_whole(self.shard))
    }

    /// The row of each id, along one more axis. An id beyond the table fails the run.
    #[track_caller]
    pub fn lookup(self, ids: Output<'g>) -> Output<'g> {
        let (graph, width) = (ids.graph(), self.shape[1] as i32);
        let build = || {
            let flat = array::reshape(math::cast(ids, DType::I64), [-1]);
            let rows = match Spread::behind(self.shard.handle()) {
                None => self.look_up_whole(flat, |ids| self.shard.gather(ids)),
                Some(_) if Context::of(graph).phase == Phase::Across => {
                    self.look_up_whole(flat, |ids| array::gather(basic::stop_gradient(self.read()), ids))
                }
                Some(spread) => self.exchange(flat, spread.parts.len()),
            };
            let shaped = array::reshape(rows, array::concat(&[array::shape(ids), graph.constant([width])], 0));
            array::ensure_shape(shaped, ids.shape().concat(&PartialShape::from([i64::from(width)])))
        };
        graph.as_caller(|| graph.name_scope(&format!("lookup_among_{}_rows", self.shape[0]), build))
    }

    fn look_up_whole(self, ids: Output<'g>, gather: impl FnOnce(Output<'g>) -> Output<'g>) -> Output<'g> {
        let places = array::argwhere(math::greater_equal(ids, 0));
        let shape = array::stack(&[array::size(ids), ids.graph().constant(self.shape[1] as i32)], 0);
        array::scatter_nd(places, gather(array::gather_nd(ids, places)), math::cast(shape, DType::I64))
    }

    /// Each replica answers for its rows among the ids of all. For the other ids it reads its spare row, so that no
    /// shape depends on the ids, and no real row looks used to an optimizer.
    fn exchange(self, ids: Output<'g>, shards: usize) -> Output<'g> {
        let replica = Replica::current(ids.graph());
        let (all, rows, spare) = (replica.all_gather(ids), self.shape[0] as i64, self.shape[0].div_ceil(shards) as i64);
        let is_own = math::equal(math::floor_mod(all, shards), math::cast(replica.id(), DType::I64));
        let is_own = math::logical_and(is_own, math::greater_equal(all, 0));
        let own = math::select(is_own, math::floor_div(all, shards), spare);
        let found = self.shard.gather(math::select(math::less(all, rows), own, math::maximum(all, spare + 1)));
        let answers = replica.all_reduce(ReduceOp::Sum, math::select(array::expand_dims(is_own, 1), found, 0));
        if shards == 1 { answers } else { own_rows(answers, ids) }
    }

    /// For each row of the matrix `ids`, padded with negative ones, combines the rows that it names. `weights` has its shape.
    ///
    /// Its shapes are the same in each step, so on an accelerator prefer it to the sparse and ragged forms, which are
    /// compiled for each number of ids.
    #[track_caller]
    pub fn lookup_padded(self, ids: Output<'g>, weights: Option<Output<'g>>, combiner: Combiner) -> Output<'g> {
        self.combine(ids, weights, combiner, |values| math::reduce_sum(values, 1))
    }

    /// For each row of `ids`, combines the rows that it names. `weights` has a number for each id. No ids give zeros.
    #[track_caller]
    pub fn lookup_sparse(self, ids: SparseTensor<'g>, weights: Option<Output<'g>>, combiner: Combiner) -> Output<'g> {
        let bags = array::gather_with(ids.indices, 0, array::GatherOptions::default().axis(1));
        let count = array::gather(ids.dense_shape, 0);
        self.combine(ids.values, weights, combiner, |values| math::unsorted_segment_sum(values, bags, count))
    }

    /// Like [`lookup_sparse`](ShardedTable::lookup_sparse), for ragged ids.
    #[track_caller]
    pub fn lookup_ragged(self, ids: RaggedTensor<'g>, weights: Option<Output<'g>>, combiner: Combiner) -> Output<'g> {
        let positions = math::cast(math::range(ids.values.graph(), 0, row_count(ids.values), 1), DType::I64);
        let bags = math::searchsorted(ids.row_splits, positions, math::Side::Right) - 1;
        let count = array::size(ids.row_splits) - 1;
        self.combine(ids.values, weights, combiner, |values| math::unsorted_segment_sum(values, bags, count))
    }

    #[track_caller]
    fn combine(
        self,
        ids: Output<'g>,
        weights: Option<Output<'g>>,
        combiner: Combiner,
        sum_by_bag: impl Fn(Output<'g>) -> Output<'g>,
    ) -> Output<'g> {
        ids.graph().as_caller(|| {
            let is_real = math::cast(math::greater_equal(ids, 0), DType::F32);
            let weights = array::expand_dims(weights.map_or(is_real, |weights| weights * is_real), -1);
            let sums = sum_by_bag(self.lookup(ids) * weights);
            match combiner {
                Combiner::Mean => math::div_no_nan(sums, sum_by_bag(weights)),
                Combiner::SqrtN => math::div_no_nan(sums, math::sqrt(sum_by_bag(math::square(weights)))),
                _ => sums,
            }
        })
    }
}
