//! Sharded embedding tables, and other sparse gradients.

use tensorweir::ragged::RaggedTensor;
use tensorweir::sparse::{self, Combiner};
use tensorweir::strategy::ShardedTable;
use tensorweir::train::MultiOptimizer;

use super::*;

const SHAPE: [usize; 2] = [11, 3];
/// Bags of ids with repeats, padding and an empty one. The second batch leaves out rows that the first has moved.
const BATCHES: [[[i64; 3]; 4]; 2] =
    [[[0, 10, 0], [3, -1, -1], [-1, -1, -1], [7, 3, 4]], [[1, 1, 9], [-1, -1, -1], [10, 2, -1], [5, -1, -1]]];

on_cpus_and_tpu!(
    every_form_of_ids_and_each_combiner_match_a_whole_table,
    tables_train_with_optimizers_of_their_own_as_whole_ones_do,
    an_id_beyond_the_table_fails,
);

fn first_values() -> Initializer {
    Initializer::constant(noise(1, &SHAPE))
}

/// The ids that are no padding.
fn cells(ids: Output<'_>) -> sparse::SparseTensor<'_> {
    let cells = sparse::from_dense(ids + 1);
    cells.with_values(cells.values - 1)
}

fn weights_for(ids: Output<'_>) -> Output<'_> {
    ops::cast(ids, DType::F32) * 0.25 + 1
}

fn every_form_of_ids_and_each_combiner_match_a_whole_table(eight: Strategy) -> Result<()> {
    let (g, strategy) = (tensorweir::graph(), first_cores(&eight, 2)?);
    let (ids, whole) = (g.placeholder::<i64>("ids", [4, 3]), g.constant(noise(1, &SHAPE)));
    let table = strategy.scope(&g, || ShardedTable::get(&g, "table", SHAPE, first_values()));
    let cases = [(Combiner::Sum, true), (Combiner::Mean, false), (Combiner::Mean, true), (Combiner::SqrtN, true)];
    let batch = (ids, cells(ids), RaggedTensor::from_sparse(cells(ids)));
    let found = strategy.run(&strategy.split(&batch), |_, (padded, cells, rows)| {
        Ok(cases.map(|(combiner, is_weighted)| {
            let weights = |ids| is_weighted.then(|| weights_for(ids));
            [
                table.lookup_padded(padded, weights(padded), combiner),
                table.lookup_sparse(cells, weights(cells.values), combiner),
                table.lookup_ragged(rows, weights(rows.values), combiner),
            ]
        }))
    })?;
    let (session, feeds) = (started(&strategy, &g)?, [ids.feed(BATCHES[0])]);
    for (case, (combiner, is_weighted)) in cases.into_iter().enumerate() {
        let weights = is_weighted.then(|| weights_for(batch.1.values));
        let forms = [0, 1, 2].map(|form| strategy.gather(&found.map(|own| own[case][form]), 0));
        let (forms, expected) =
            session.run(&feeds, (forms, sparse::embedding_lookup_sparse(whole, batch.1, weights, combiner)))?;
        forms.iter().for_each(|form| assert_close(form, expected.clone()));
    }
    assert_eq!(
        session.run(&[], [table.read(), table.lookup(g.constant(10))])?,
        session.run(&[], [whole, ops::gather(whole, 10)])?
    );
    Ok(())
}

fn tables_train_with_optimizers_of_their_own_as_whole_ones_do(eight: Strategy) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let names = ["users", "items", "words"];
    // Without a strategy, it uses plain variables and the ordinary look-up.
    let train = |strategy: Option<&Strategy>, steps: std::ops::Range<usize>| {
        let (g, path, one) = (tensorweir::graph(), folder.path().join("model"), Strategy::default());
        let (is_plain, strategy, ids) =
            (strategy.is_none(), strategy.unwrap_or(&one), g.placeholder::<i64>("ids", [4, 3]));
        let optimizer = MultiOptimizer::new(train::Adam::new(0.1).lazy(true))
            .route("users", train::Momentum::new(0.1, 0.9))
            .route("items", train::Adagrad::new(0.5));
        let step = strategy.run(&strategy.split(&ids), |_, ids| {
            let [users, items, words] = names.map(|name| match is_plain {
                true => sparse::embedding_lookup_sparse(
                    g.get_variable::<f32>(name, SHAPE, first_values()),
                    cells(ids),
                    None,
                    Combiner::Mean,
                ),
                false => ShardedTable::get(&g, name, SHAPE, first_values()).lookup_padded(ids, None, Combiner::Mean),
            });
            // This one is mirrored, so its slices go to all replicas.
            let tags =
                g.get_variable::<f32>("tags", SHAPE, first_values()).gather(ops::maximum(ops::reduce_max(ids, 1), 0));
            optimizer.minimize(compute_average_loss(ops::square(users * items + words - tags))).map(drop)
        })?;
        let (saver, session) = (train::Saver::new(&g)?, started(strategy, &g)?);
        if steps.start > 0 {
            saver.restore(&session, &path)?;
        }
        steps.into_iter().try_for_each(|number| session.run(&[ids.feed(BATCHES[number % 2])], step.operation()))?;
        saver.save(&session, &path)?;
        let saved = train::load_checkpoint(path)?;
        saved.names().map(|name| Ok((name.to_owned(), saved.tensor(name)?))).collect::<Result<BTreeMap<_, _>>>()
    };
    let whole = train(None, 0..3)?;
    assert!(
        whole.contains_key("users/Momentum")
            && whole.contains_key("items/Adagrad")
            && whole["words"] != noise(1, &SHAPE)
    );
    for strategy in [Strategy::default(), first_cores(&eight, 1)?, first_cores(&eight, 4)?] {
        assert_same_weights(&train(Some(&strategy), 0..3)?, &whole, &strategy);
    }
    // A checkpoint carries over to another number of shards, here one that leaves a replica more examples than the others.
    train(Some(&first_cores(&eight, 4)?), 0..1)?;
    assert_same_weights(&train(Some(&first_cores(&eight, 3)?), 1..3)?, &whole, &eight);
    Ok(())
}

fn an_id_beyond_the_table_fails(eight: Strategy) -> Result<()> {
    for count in [1, 2] {
        let (g, strategy) = (tensorweir::graph(), first_cores(&eight, count)?);
        let ids = g.placeholder::<i32>("ids", [2]);
        let rows = strategy.run(&strategy.split(&ids), |_, ids| {
            Ok(ShardedTable::get(&g, "table", SHAPE, first_values()).lookup(ids))
        })?;
        let session = started(&strategy, &g)?;
        session.run(&[ids.feed([0, 10])], &rows)?;
        assert_fails(session.run(&[ids.feed([0, 11])], &rows), "lookup_among_11_rows");
    }
    Ok(())
}

#[test]
fn a_route_that_leads_nowhere_is_an_error() {
    let g = tensorweir::graph();
    let optimizer = MultiOptimizer::new(train::Adam::new(0.1)).route("user", train::Adagrad::new(0.1));
    assert_fails(optimizer.minimize(g.variable("users", 1f32).read()), "no variable to train is named or in \"user\"");
}
