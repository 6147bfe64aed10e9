//! The ops that record media and tensors, and TensorFlow 2's ops that write an event file.

use std::path::Path;

use tensorweir::image::{Channels, decode_png};
use tensorweir::io::storage;
use tensorweir::prelude::*;
use tensorweir::summary::{EventKind, EventReader, FileWriter, LoggedEvent};
use tensorweir::{Bytes, Code, Result};
use tensorweir_core::proto::{Event, EventPayload, Message, SummaryMetadata};

/// The entries that follow the file's version.
pub fn entries(file: &Path) -> Result<Vec<LoggedEvent>> {
    EventReader::open(file)?.skip(1).collect()
}

pub fn outline(entries: &[LoggedEvent]) -> Vec<String> {
    entries.iter().map(|entry| format!("{} {} {}", entry.step(), entry.kind(), entry.tag().unwrap_or("-"))).collect()
}

pub fn pixels(png: Tensor) -> Result<Tensor> {
    let g = tensorweir::graph();
    let pixels = decode_png(g.constant(png), Channels::AsStored);
    Session::new(&g)?.run(&[], pixels)
}

fn logged(summary: Output<'_>) -> Result<Vec<LoggedEvent>> {
    let folder = tempfile::tempdir().unwrap();
    let writer = FileWriter::new(&folder)?;
    writer.add_summary(&Session::new(summary.graph())?.run(&[], summary)?, 1)?;
    writer.flush()?;
    entries(&writer.path())
}

#[test]
fn each_float_image_is_scaled_by_itself_and_bad_pixels_turn_red() -> Result<()> {
    let g = tensorweir::graph();
    let batch = [[[[0.0, 1.0, 2.0], [f32::NAN, 9.0, 9.0]]], [[[-1.0, 0.0, 1.0], [0.5; 3]]], [[[0.0; 3]; 2]]];
    let found = logged(summary::image("x", g.constant(batch), 2))?;
    assert_eq!(outline(&found), ["1 image x/image/0", "1 image x/image/1"]);
    assert_eq!(pixels(found[0].value()?.unwrap())?, [[[0u8, 127, 255], [255, 0, 0]]].into());
    assert_eq!(pixels(found[1].value()?.unwrap())?, [[[1u8, 128, 255], [191; 3]]].into());
    let error = logged(summary::image("pairs", g.constant([[[[1u8, 2]]]]), 1)).unwrap_err();
    assert!(error.code() == Code::InvalidArgument && error.message().contains("\"pairs\""), "{error}");
    Ok(())
}

#[test]
fn audio_is_clipped_and_all_three_ops_encode_it_alike() -> Result<()> {
    let g = tensorweir::graph();
    let clips = g.constant([[[0.5f32, -2.0], [2.0, 0.0]]]);
    let found = logged(summary::audio("x", clips, 8000.0, 1))?;
    assert_eq!(outline(&found), ["1 audio x/audio"]);
    let file = found[0].value()?.unwrap();
    let bytes = file.scalar::<Bytes>()?;
    assert_eq!((&bytes[..4], bytes[22], &bytes[24..28]), (&b"RIFF"[..], 2, &8000u32.to_le_bytes()[..]));
    assert_eq!(bytes[44..], [16384, i16::MIN, i16::MAX, 0].map(i16::to_le_bytes).concat());
    let older = g.node_of("AudioSummary").input("x").input(clips).attr("sample_rate", 8000f32).output();
    assert_eq!(logged(older)?[0].value()?.unwrap(), file);
    let encoded = g.node_of("EncodeWav").input(ops::reshape(clips, [2, 2])).input(8000).output();
    assert_eq!(Session::new(&g)?.run(&[], encoded)?, file);
    assert_eq!(logged(summary::audio("y", clips, 0.0, 1)).unwrap_err().code(), Code::InvalidArgument);
    Ok(())
}

#[test]
fn text_and_tensors_come_back_whole() -> Result<()> {
    let g = tensorweir::graph();
    let (words, numbers) = (g.constant(["a", "é"]), g.constant([[1i64, 2]]));
    let older = g.node_of("TensorSummary").named("older").input(numbers).output();
    let found =
        logged(summary::merge(&g, &[summary::text("words", words), summary::tensor("numbers", numbers), older]))?;
    assert_eq!(outline(&found), ["1 text words", "1 tensor numbers", "1 tensor older"]);
    assert_eq!(found[0].value()?, Some(["a", "é"].into()));
    assert_eq!(found[2].value()?, Some([[1i64, 2]].into()));
    Ok(())
}

#[test]
fn the_writer_ops_fill_a_file_between_its_creation_and_its_closing() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let writer = g.node_of("SummaryWriter").output();
    let op = |name| g.node_of(name).input(writer);
    let write = |name| op(name).input(5i64);
    let metadata = Bytes::from(SummaryMetadata::for_plugin("scalars", "").encode_to_vec());
    let event = Bytes::from(Event::now(9, EventPayload::SessionLog(Default::default())).encode_to_vec());
    let writes = [
        write("WriteSummary").input(2.5f64).input("tensor").input(metadata),
        write("WriteScalarSummary").input("scalar").input(3),
        write("WriteHistogramSummary").input("flags").input([true, false]),
        write("WriteImageSummary").input("pixel").input([[[[7u8]]]]).input([0u8]),
        write("WriteAudioSummary").input("clip").input([[0f32]]).input(8000f32),
        write("WriteGraphSummary").input(""),
        write("WriteRawProtoSummary").input(summary::scalar("raw", g.constant(1))),
        op("ImportEvent").input(event),
        op("FlushSummaryWriter"),
    ]
    .map(|node| node.operation());
    let create = op("CreateSummaryFileWriter").input(folder.path().to_str().unwrap()).input(99).input(-1).input(".v2");
    let (create, close) = (create.operation(), op("CloseSummaryWriter").operation());
    let garbage = op("ImportEvent").input("not an event").operation();

    let session = Session::new(&g)?;
    assert_eq!(session.run(&[], writes[0]).unwrap_err().code(), Code::NotFound);
    [create, create].into_iter().chain(writes).try_for_each(|op| session.run(&[], op))?;
    let [file] = &storage::glob(folder.path().join("*.v2"))?[..] else { panic!("not one file") };
    let found = entries(file)?;
    let expected = "5 scalar tensor, 5 scalar scalar, 5 histogram flags, 5 image pixel/image/0, 5 audio clip/audio/0, \
        5 graph -, 5 scalar raw, 9 session_log -";
    assert_eq!(outline(&found).join(", "), expected);
    assert_eq!((found[0].scalar(), found[1].scalar()), (Some(2.5), Some(3.0)));
    assert_eq!(session.run(&[], garbage).unwrap_err().code(), Code::DataLoss);

    [writes[1], close].into_iter().try_for_each(|op| session.run(&[], op))?;
    assert_eq!(entries(file)?[found.len()].kind(), EventKind::Scalar);
    assert_eq!(session.run(&[], writes[0]).unwrap_err().code(), Code::NotFound);

    storage::remove(file)?;
    [create, writes[1]].into_iter().try_for_each(|op| session.run(&[], op))?;
    drop(session);
    assert_eq!(outline(&entries(&storage::glob(folder.path().join("*.v2"))?[0])?), ["5 scalar scalar"]);
    Ok(())
}
