//! What `FileWriter` records straight from Rust: values, traces, hyperparameters and embeddings.

use std::fs;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::prelude::*;
use tensorweir::summary::{Embedding, Experiment, FileWriter, Trial, TrialStatus};
use tensorweir::trace::Tracer;
use tensorweir::{Bytes, Code, Result, RunOptions};
use tensorweir_core::formats::event::read_events;
use tensorweir_core::proto::hparams::{HParamsPluginData, ValueKind};
use tensorweir_core::proto::projector::ProjectorConfig;
use tensorweir_core::proto::{EventPayload, Message};

use crate::summary_ops::{entries, outline, pixels};

#[test]
fn values_and_traces_keep_their_tags() -> Result<()> {
    let (g, folder, tracer) = (tensorweir::graph(), tempfile::tempdir().unwrap(), Tracer::new());
    let (writer, x) = (FileWriter::new(&folder)?, g.placeholder::<f32>("x", []));
    Session::new(&g)?.run_with(&RunOptions::new().traced_by(&tracer), &[x.feed(1f32)], ops::square(x))?;
    writer.add_image("a <b>", [[1u8, 2]], 1)?;
    writer.add_text("notes", "é\n<i>", 2)?;
    writer.add_histogram("spread", vec![1.0, 2.0], 3)?;
    writer.add_audio("clip", [0f32; 4], 8000.0, 4)?;
    writer.add_trace("run", &tracer.take(), 5)?;
    writer.flush()?;
    let found = entries(&writer.path())?;
    let expected = ["1 image a <b>", "2 text notes", "3 histogram spread", "4 audio clip", "5 run_metadata run"];
    assert_eq!(outline(&found), expected);
    assert_eq!(pixels(found[0].value()?.unwrap())?, [[[1u8], [2]]].into());
    assert_eq!(found[1].value()?, Some("é\n<i>".into()));
    Ok(())
}

#[test]
fn what_tensorboard_could_not_show_is_refused_by_name_and_leaves_nothing() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (writer, point) = (FileWriter::new(&folder)?, || Embedding::new([[1f32, 2.0]]));
    let refusals = [
        writer.add_image("x", [1u8], 0),
        writer.add_audio("x", [0f32], f32::NAN, 0),
        writer.add_histogram("x", [f64::INFINITY], 0),
        writer.start_trial(&Trial::new().with("x", f64::NAN)),
        writer.add_experiment(&Experiment::new().interval("x", 1.0..=0.0)),
        writer.add_experiment(&Experiment::new().discrete("x", [0; 0])),
        writer.add_experiment(&Experiment::new().discrete("x", [1]).discrete("x", [2])),
        writer.add_embedding("x", &Embedding::new([1f32])),
        writer.add_embedding("x", &Embedding::new([[f32::NAN]])),
        writer.add_embedding("x", &point().labels("name", ["a", "b"])),
        writer.add_embedding("x", &point().thumbnails([[[1u8]], [[2]]])),
        writer.add_embedding("x", &point().thumbnails(Tensor::zeros::<u8>([1, 1, 9000]))),
    ];
    for error in refusals.map(Result::unwrap_err) {
        assert!(error.code() == Code::InvalidArgument && error.message().contains("\"x\""), "{error}");
    }
    writer.flush()?;
    assert_eq!((entries(&writer.path())?.len(), fs::read_dir(&folder).unwrap().count()), (0, 1));
    Ok(())
}

#[test]
fn an_experiment_and_a_trial_are_in_the_metadata_of_their_summaries() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let writer = FileWriter::new(&folder)?;
    writer.add_experiment(&Experiment::new().discrete("kind", ["a", "b"]).metric_in("test", "loss"))?;
    writer.start_trial(&Trial::new().id("one").with("rate", 0.1f32).with("bias", false))?;
    writer.end_trial(TrialStatus::Failure)?;
    let mut found = HParamsPluginData::default();
    for event in read_events(writer.path())? {
        if let Some(EventPayload::Summary(mut summary)) = event?.what {
            found.merge(summary.value.remove(0).metadata.unwrap().plugin_data.unwrap().content).unwrap();
        }
    }
    let (experiment, start) = (found.experiment.unwrap(), found.session_start_info.unwrap());
    assert_eq!(experiment.hparam_infos[0].domain_discrete.as_ref().unwrap().values.len(), 2);
    assert_eq!(experiment.metric_infos[0].name.as_ref().unwrap().group, "test");
    let values: Vec<_> = start.hparams.into_values().filter_map(|value| value.kind).collect();
    assert_eq!(values, [ValueKind::Bool(false), ValueKind::Number(0.1)]);
    assert_eq!((start.group_name.as_str(), found.session_end_info.unwrap().status), ("one", 2));
    Ok(())
}

#[test]
fn an_embedding_replaces_its_namesake_and_keeps_the_others() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (config, read) =
        (folder.path().join("projector_config.pbtxt"), |path| fs::read(folder.path().join(path)).unwrap());
    fs::write(&config, "embeddings { tensor_name: 'theirs' bookmarks_path: 'marks' }").unwrap();
    let (name, points) = ("../\"é\"\n", Embedding::new([[1f32, 1e-30], [0.5, 2.0], [3.0, 4.0]]));
    FileWriter::new(&folder)?.add_embedding(name, &Embedding::new([[0]]))?;
    let writer = FileWriter::new(&folder)?;
    writer.add_embedding("other", &Embedding::new([[9]]))?;
    writer.add_embedding(name, &points.labels("", ["a\tb", " ", "c"]).thumbnails([[[1u8, 2]], [[3, 4]], [[5, 6]]]))?;

    let [theirs, ours, other] = &ProjectorConfig::from_text(&fs::read(&config).unwrap())?.embeddings[..] else {
        panic!("not three embeddings");
    };
    assert_eq!((theirs.bookmarks_path.as_str(), ours.tensor_name.as_str()), ("marks", name));
    assert_eq!(read(other.tensor_path.clone()), b"9.0\n");
    assert_eq!(read(ours.tensor_path.clone()), b"1.0\t1e-30\n0.5\t2.0\n3.0\t4.0\n");
    assert_eq!(read(ours.metadata_path.clone()), b"a\\tb\n\" \"\nc\n");
    let sprite = ours.sprite.clone().unwrap();
    assert_eq!(sprite.single_image_dim, [2, 1]);
    assert_eq!(pixels(Bytes::from(read(sprite.image_path)).into())?.as_slice::<u8>()?, [1, 2, 3, 4, 5, 6, 0, 0]);

    fs::write(&config, "embeddings {").unwrap();
    assert_eq!(writer.add_embedding("other", &Embedding::new([[9]])).unwrap_err().code(), Code::DataLoss);
    Ok(())
}

#[test]
fn no_label_moves_another_to_a_different_point_or_column() -> Result<()> {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(6));
    let letters = ['\t', '\n', '\r', ' ', '\u{feff}', '"', 'é'];
    let mut label = || (0..rng.random_range(0..3)).map(|_| letters[rng.random_range(0..letters.len())]).collect();
    let (writer, mut points) = (FileWriter::new(&folder)?, Embedding::new(Tensor::zeros::<f32>([300, 2])));
    for columns in 1..=3 {
        let labels: Vec<String> = (0..=300).map(|_| label()).collect();
        points = points.labels(&labels[0], &labels[1..]);
        writer.add_embedding("points", &points)?;
        let file = fs::read_to_string(folder.path().join("projector/0/metadata.tsv")).unwrap();
        let lines = file.split(['\n', '\r']).filter(|line| !line.replace('\u{feff}', "").trim().is_empty());
        let widths: Vec<_> = lines.map(|line| line.split('\t').count()).collect();
        assert_eq!(widths, vec![columns; 300 + usize::from(columns > 1)]);
    }
    Ok(())
}
