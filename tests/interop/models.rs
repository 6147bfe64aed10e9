//! Keras models run and train here, and TensorFlow loads each kind of file that we write.

use std::path::Path;

use tensorweir::io::npy;
use tensorweir::lookup::{self, Field};
use tensorweir::model::{Export, LoadOptions, Model, Signature};
use tensorweir::prelude::*;
use tensorweir::train::Saver;
use tensorweir::{Bytes, Result};

use crate::in_script;

const WORDS: [&str; 3] = ["dog", "bird", "cat"];

#[track_caller]
fn assert_close(ours: &Tensor, file: impl AsRef<Path>) {
    let theirs = npy::read(&file).unwrap();
    let mut pairs = ours.as_slice::<f32>().unwrap().iter().zip(theirs.as_slice::<f32>().unwrap());
    let is_close = ours.shape() == theirs.shape() && pairs.all(|(a, b)| (a - b).abs() <= 1e-5 + 1e-4 * b.abs());
    assert!(is_close, "{}: {ours:?} is not {theirs:?}", file.as_ref().display());
}

/// Leaves the tuned model as a SavedModel and frozen, with its new output.
fn fine_tune(folder: &Path, name: &str, trainable_count: usize) -> Result<()> {
    let (g, expected) = (tensorweir::graph(), folder.join(format!("{name}_expected")));
    let model = Model::load_into(&g, folder.join(name), &LoadOptions::new())?;
    let (session, x) = (model.session(), npy::read(expected.join("x.npy"))?);
    let predict = || model.call(Signature::DEFAULT, [("x", x.clone())])?.single();
    assert_close(&predict()?, expected.join("y.npy"));

    let y = model.apply(&g, Signature::DEFAULT, [("x", g.constant(x.clone()))])?.single()?;
    let (loss, weights) = (ops::mean(ops::square(y)), g.trainable_variables());
    assert_eq!(weights.len(), trainable_count, "{weights:?}");
    for (index, gradient) in gradients(loss, &weights[..])?.into_iter().enumerate() {
        assert_close(&session.run(&[], gradient.to_dense().unwrap())?, expected.join(format!("gradient_{index}.npy")));
    }

    let y = model.outputs(&g, Signature::DEFAULT)?.single()?;
    let (loss, feeds) = (ops::mean(ops::square(y - 1.0)), model.feeds(Signature::DEFAULT, [("x", x.clone())])?);
    let step = train::Adam::new(0.03).minimize(loss)?;
    model.initialize_new_variables(&g)?;
    let losses = (0..40).map(|_| session.run(&feeds, (loss, step))?.0.scalar()).collect::<Result<Vec<f32>>>()?;
    assert!(losses[39] < losses[0] / 5.0, "{losses:?}");

    npy::write(expected.join("y.npy"), &predict()?)?;
    train::freeze(session, &[y])?.write(folder.join(format!("{name}_frozen.pb")))?;
    Export::of_model(&g, &model)?.write_saved_model(session, folder.join(format!("{name}_exported")))
}

fn restore_by_keras_name(folder: &Path) -> Result<()> {
    let g = tensorweir::graph();
    let gamma = g.variable("gamma", [0f32; 4]);
    let (saver, session) = (Saver::with_keys(&[("convnet/norm/gamma", gamma)])?, Session::new(&g)?);
    saver.restore(&session, folder.join("convnet/variables/variables"))?;
    assert_eq!(session.run(&[], gamma)?, [1f32; 4].into());
    Ok(())
}

/// Writes a model with a vocabulary in every format. Returns its output after one more step of training.
fn write_word_model(folder: &Path) -> Result<Tensor> {
    let (g, vocabulary) = (tensorweir::graph(), folder.join("words.txt"));
    std::fs::write(&vocabulary, "?\ncat\ndog\n").unwrap();
    let x = g.placeholder::<Bytes>("x", [-1]);
    let path = g.constant(vocabulary.to_str().unwrap());
    let ids = lookup::text_file_table::<Bytes>(&g, path, Field::WholeLine, Field::LineNumber, 0_i64).lookup(x);
    let y = ops::tanh(g.get_variable::<f32>("embedding", [3, 2], Initializer::normal(0.0, 1.0)).gather(ids)).named("y");
    let step = train::Adam::new(0.1).minimize(ops::sum(y))?;
    g.add_operation_to_collection("train_op", step);
    let (session, saver, feeds) = (Session::new(&g)?, Saver::new(&g)?, [x.feed(WORDS)]);
    session.run(&[], (g.initializer(), lookup::tables_initializer(&g)))?;
    session.run(&feeds, step)?;
    std::fs::create_dir(folder.join("words_expected")).unwrap();
    npy::write(folder.join("words_expected/y.npy"), &session.run(&feeds, y)?)?;

    let export = Export::new(&g).signature(Signature::DEFAULT, Signature::new().input("x", x).output("y", y));
    export.write_saved_model(&session, folder.join("words_exported"))?;
    saver.save_at_step(&session, folder.join("training/ours"), 1)?;
    export.write_meta_graph(Some(&saver), folder.join("training/ours-1.meta"))?;
    train::freeze(&session, &[y])?.write(folder.join("words_frozen.pb"))?;
    session.run(&feeds, step)?;
    session.run(&feeds, y)
}

#[test]
#[ignore = "needs TensorFlow"]
fn keras_models_are_fine_tuned_here_and_tensorflow_loads_every_kind_of_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    in_script("models.py", "export_keras_models", folder);
    fine_tune(folder, "convnet", 6)?;
    fine_tune(folder, "lstm", 5)?;
    restore_by_keras_name(folder)?;
    let trained_on = write_word_model(folder)?;
    in_script("models.py", "load_our_files", folder);

    assert_close(&trained_on, folder.join("training/y.npy"));
    let theirs = Model::load(folder.join("training/theirs.meta"))?;
    assert_close(&theirs.session().run(&[Feed::named("x", WORDS)], "y")?, folder.join("training/y.npy"));
    Ok(())
}
