use tensorweir::prelude::*;
use tensorweir::summary::FileWriter;
use tensorweir::{Code, Result};
use tensorweir_core::formats::event::read_events;
use tensorweir_core::proto::{EventPayload, SummaryPayload};

#[test]
fn the_graph_and_merged_summaries_are_in_the_file_after_a_flush() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let loss = g.constant(0.25).named("loss");
    summary::scalar("loss", loss);
    summary::scalar("loss", loss * 2);
    g.name_scope("layer", || summary::histogram("größe <b>", g.constant([1, 2, 2])));
    let writer = FileWriter::new(folder.path().join("run"))?;
    writer.add_graph(&g)?;
    let node_count = g.node_count();
    writer.add_summary(&Session::new(&g)?.run(&[], summary::merge_all(&g))?, 7)?;
    writer.add_scalar("outside", 1.5, 8)?;
    writer.flush()?;
    let mut found = Vec::new();
    for event in read_events(writer.path())? {
        let event = event?;
        match event.what {
            Some(EventPayload::GraphDef(bytes)) => {
                found.push(format!("{} nodes", GraphDef::from_bytes(bytes)?.nodes().len()))
            }
            Some(EventPayload::Summary(summary)) => {
                found.extend(summary.value.into_iter().map(|entry| match entry.value {
                    Some(SummaryPayload::SimpleValue(value)) => format!("{} {} {value}", event.step, entry.tag),
                    Some(SummaryPayload::Histo(counts)) => format!("{} {} sum {}", event.step, entry.tag, counts.sum),
                    _ => panic!("an unexpected summary"),
                }))
            }
            _ => {}
        }
    }
    assert_eq!(
        found,
        [&format!("{node_count} nodes"), "7 loss 0.25", "7 loss_1 0.5", "7 layer/größe__b_ sum 5", "8 outside 1.5"]
    );
    Ok(())
}

#[test]
fn what_is_no_summary_is_refused() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let (session, writer) = (Session::new(&g)?, FileWriter::new(folder.path())?);
    writer.add_summary(&session.run(&[], summary::merge_all(&g))?, 0)?;
    assert_eq!(writer.add_summary(&1.5.into(), 0).unwrap_err().code(), Code::InvalidArgument);
    let error = session.run(&[], summary::histogram("weights", g.constant([f32::NAN]))).unwrap_err();
    assert!(error.message().contains("\"weights\""), "{error}");
    let once = summary::scalar("once", g.constant(1));
    assert_eq!(
        session.run(&[], summary::merge(&g, &[once, once])).unwrap_err().message(),
        "two summaries have the tag \"once\""
    );
    assert!(summary::scalar("vector", g.constant([1, 2])).is_poisoned());
    Ok(())
}
