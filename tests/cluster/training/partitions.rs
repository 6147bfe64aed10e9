//! Partitioned variables, and checkpoints across tasks.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::Partitioner::{FixedShards, MaxShardBytes};
use tensorweir::distributed::ServerOptions;
use tensorweir::train::Saver;

use super::*;
use crate::Cluster;

#[test]
fn any_partitioning_trains_like_a_plain_table() -> Result<()> {
    let mut random = SmallRng::seed_from_u64(7);
    for _ in 0..20 {
        let (g, rows) = (tensorweir::graph(), random.random_range(1..12));
        let start = Initializer::constant((0..rows * 2).map(|_| random.random()).collect::<Vec<f32>>());
        let rule = [FixedShards(random.random_range(1..6)), MaxShardBytes(random.random_range(1..50))][rows % 2];
        let parts = g.get_partitioned_variable::<f32>("parts", [rows, 2], start.clone(), rule);
        if let MaxShardBytes(limit) = rule {
            assert_eq!(parts.shards().len(), rows.div_ceil((limit / 8).max(1)));
        }
        let (plain, ids) = (g.get_variable::<f32>("plain", [rows, 2], start), g.placeholder::<i32>("ids", [2, -1]));
        let found = [parts.gather(ids), plain.gather(ids)];
        let update = train::Adagrad::new(0.1).minimize(ops::sum(ops::square(found[0]) + ops::square(found[1])))?;
        let session = Session::new(&g)?;
        session.run(&[], g.initializer())?;
        for count in [3, 0, 5] {
            let chosen = (0..2 * count).map(|_| random.random_range(0..rows as i32)).collect();
            let ([a, b], ()) = session.run(&[ids.feed(Tensor::from_vec([2, count], chosen)?)], (found, update))?;
            assert_eq!(a.shape(), b.shape());
            assert_close(a.as_slice()?, b.as_slice()?, 1e-5);
        }
        let (a, b) = session.run(&[], (parts.read(), plain))?;
        assert_close(a.as_slice()?, b.as_slice()?, 1e-5);
        for outside in [-1, rows as i32] {
            assert!(session.run(&[ids.feed([[0], [outside]])], found[0]).is_err());
        }
    }
    Ok(())
}

#[test]
fn only_rows_travel_and_any_number_of_shards_restores() -> Result<()> {
    let (folder, g) = (tempfile::tempdir().unwrap(), tensorweir::graph());
    let cluster = Cluster::with_options(2, 1, ServerOptions::new().allow_path(folder.path()))?;
    let table = |g, shards| {
        let start = Initializer::default().seed(1);
        let table = Graph::get_partitioned_variable::<f32>(g, "table", [20_000, 16], start, FixedShards(shards));
        let update = optimizer().minimize(ops::sum(table.gather([5, 19_999, 5, 7000])));
        update.map(|update| (table, update))
    };
    let (spread, update) = train::replica_device_setter(2, "/job:worker/task:0").scope(&g, || table(&g, 3))?;
    let (saver, session, prefix) = (Saver::new(&g)?, cluster.connect(&g)?, folder.path().join("model"));
    session.run(&[], g.initializer())?;
    session.run(&[], update)?;
    saver.save(&session, &prefix)?;
    session.run(&[], update)?;
    saver.restore(&session, &prefix)?;
    let moved: u64 = cluster.servers().map(|server| server.traffic().bytes_sent).sum();
    assert!(moved < 200_000, "{moved} bytes were sent for a table of 1,280,000");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 4, "an index, two data files and the state");

    let (whole, reader) = (session.run(&[], spread.read())?, train::load_checkpoint(&prefix)?);
    assert_eq!(reader.names().collect::<Vec<_>>(), ["table", "table/Momentum"]);
    assert_eq!(reader.tensor("table")?, whole);
    assert_ne!(whole.as_slice::<f32>()?[..16], whole.as_slice::<f32>()?[6667 * 16..][..16]);
    let others = [1, 5].map(|shards| (tensorweir::graph(), shards));
    for (g, shards) in &others {
        let (other, session) = (table(g, *shards)?.0, Session::new(g)?);
        Saver::new(g)?.restore(&session, &prefix)?;
        assert_eq!(session.run(&[], other.read())?, whole);
    }

    // One task's damaged file changes no variable on any task.
    session.run(&[], update)?;
    let before = session.run(&[], spread.read())?;
    std::fs::write(folder.path().join("model.data-00001-of-00002"), "damaged").unwrap();
    assert!(saver.restore(&session, &prefix).is_err());
    assert_eq!(session.run(&[], spread.read())?, before);
    Ok(())
}
