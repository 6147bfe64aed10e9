use std::fs;
use std::path::Path;

use tensorweir::io::FileKind;
use tensorweir::io::storage::{self, MemoryFileSystem};
use tensorweir::lookup::{self, Field};
use tensorweir::model::{Export, LoadOptions, MetaGraph, Model, Signature};
use tensorweir::prelude::*;
use tensorweir::train::Saver;
use tensorweir::{Bytes, Code, Result};

const SERVE: &str = Signature::DEFAULT;

/// `y = 3x + offset`, of which only the slope is trainable.
fn export_line(folder: &Path) -> Result<()> {
    let g = tensorweir::graph();
    let (x, slope) = (g.placeholder::<f32>("in", [-1]), g.variable("slope", 3f32));
    let y = x * slope + g.untrained_variable("offset", 1f32);
    train::Adam::new(0.1).minimize(ops::sum(y))?;
    let session = Session::new(&g)?;
    let export = Export::new(&g).signature(SERVE, Signature::new().input("x", x).output("line", y));
    assert_eq!(export.write_saved_model(&session, folder).unwrap_err().code(), Code::FailedPrecondition);
    session.run(&[], g.initializer())?;
    export.write_saved_model(&session, folder)
}

fn line_at(model: &Model, x: f32) -> Result<f32> {
    Ok(model.call(SERVE, [("x", [x])])?.get("line")?.to_vec()?[0])
}

#[test]
fn a_saved_model_is_described_and_called_from_many_threads() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("line/1");
    export_line(&path)?;
    let stored = MetaGraph::read(path.join("saved_model.pb"))?;
    assert_eq!((stored.kind(), stored.tags()), (FileKind::SavedModel, &["serve".to_owned()][..]));
    let input = stored.signature(SERVE)?.find_input("x")?;
    assert_eq!((input.name(), input.dtype(), input.shape()), ("in:0", Some(DType::F32), &[-1].into()));
    assert!(stored.signatures().len() == 1 && stored.graph_def().nodes().all(|(name, _)| !name.contains("Adam")));

    let model = &Model::load(&path)?;
    std::thread::scope(|scope| {
        for x in [0.0, 1.0, 2.0] {
            scope.spawn(move || assert_eq!(line_at(model, x), Ok(3.0 * x + 1.0)));
        }
    });
    let no_inputs: [(&str, f32); 0] = [];
    for (error, cause) in [
        (model.call("serving_defualt", no_inputs).unwrap_err(), "did you mean \"serving_default\""),
        (model.call(SERVE, [("X", [1f32])]).unwrap_err(), "did you mean \"x\""),
        (model.call(SERVE, no_inputs).unwrap_err(), "lacks input \"x\" (float32[?])"),
        (model.call(SERVE, [("x", [1f32])])?.get("lime").unwrap_err(), "did you mean \"line\""),
        (Model::load_with(&path, &LoadOptions::new().tags(["train"])).unwrap_err(), "it has [\"serve\"]"),
        (Model::load(folder.path().join("line")).unwrap_err(), "it holds"),
        (export_line(&path).unwrap_err(), "is not empty"),
    ] {
        assert!(error.to_string().contains(cause), "{error}");
    }
    Ok(())
}

#[test]
fn a_loaded_model_is_applied_trained_and_exported_again() -> Result<()> {
    storage::register_file_system("models", MemoryFileSystem::new())?;
    export_line(Path::new("models://first"))?;
    let g = tensorweir::graph();
    let model = Model::load_into(&g, "models://first", &LoadOptions::new())?;
    assert_eq!(model.variables(&g)?.len(), 2);
    assert_eq!(g.trainable_variables().iter().map(|each| each.name()).collect::<Vec<_>>(), ["slope"]);
    assert!(model.apply(&g, SERVE, [("x", g.constant([1, 2]))]).is_err());
    let apply = |x| model.apply(&g, SERVE, [("x", x)])?.single();
    assert_eq!(model.session().run(&[], apply(apply(g.constant([1f32]))?)?)?, [13f32].into());

    let step = train::Momentum::new(0.1, 0.5).minimize(ops::mean(ops::square(apply(g.constant([1f32]))? - 6.0)))?;
    model.initialize_new_variables(&g)?;
    assert_eq!(line_at(&model, 1.0)?, 4.0);
    (0..60).try_for_each(|_| model.session().run(&[], step))?;
    Export::of_model(&g, &model)?.write_saved_model(model.session(), "models://second")?;
    assert!((line_at(&Model::load("models://second")?, 2.0)? - 11.0).abs() < 1e-4);
    Ok(())
}

#[test]
fn tables_and_their_files_travel_with_a_model_and_are_frozen() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let (vocabulary, path) = (folder.path().join("words.txt"), folder.path().join("model"));
    let (words, file) = (g.placeholder::<Bytes>("words", [-1]), g.constant(vocabulary.to_str().unwrap()));
    let ids = lookup::text_file_table::<Bytes>(&g, file, Field::WholeLine, Field::LineNumber, -1_i64).lookup(words);
    let (counts, session) = (lookup::mutable_table::<Bytes>(&g, 0_i64), Session::new(&g)?);
    session.run(&[], counts.insert(["dog"], [70_i64]))?;
    let signature = Signature::new().input("words", words).output("y", (ids + counts.lookup(words)).named("y"));
    let export = Export::new(&g).signature(SERVE, signature);
    assert_eq!(export.write_saved_model(&session, &path).unwrap_err().code(), Code::NotFound);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    fs::write(&vocabulary, "cat\ndog\n").unwrap();
    export.write_saved_model(&session, &path)?;
    fs::remove_file(&vocabulary).unwrap();

    let (loaded, expected) = (tensorweir::graph(), Tensor::from([71_i64, -1, 0]));
    let model = Model::load_into(&loaded, &path, &LoadOptions::new())?;
    assert_eq!(model.call(SERVE, [("words", ["dog", "bird", "cat"])])?.single()?, expected);
    train::freeze(model.session(), &[loaded.tensor("y")?])?.write(folder.path().join("frozen.pb"))?;
    let frozen = Model::load(folder.path().join("frozen.pb"))?;
    for _ in 0..2 {
        assert_eq!(frozen.session().run(&[Feed::named("words", ["dog", "bird", "cat"])], "y")?, expected);
    }
    fs::remove_file(path.join("assets/words.txt")).unwrap();
    assert!(Model::load(&path).unwrap_err().message().contains("words.txt"));
    Ok(())
}

#[test]
fn a_meta_graph_restores_by_its_own_keys_and_keeps_its_collections() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let count = g.device("/gpu:0", || g.variable("count", 5));
    g.add_operation_to_collection("train_op", count.assign_add(1));
    let options = SessionOptions::new().soft_placement(true);
    let (saver, session) = (Saver::with_keys(&[("other", count)])?, Session::with_options(&g, &options)?);
    session.run(&[], count.assign(7))?;
    saver.save(&session, folder.path().join("model.ckpt"))?;
    Export::new(&g).write_meta_graph(Some(&saver), folder.path().join("model.ckpt.meta"))?;

    assert!(Model::load(folder.path().join("model.ckpt.meta")).unwrap_err().to_string().contains("GPU:0"));
    let g = tensorweir::graph();
    let model = Model::load_into(&g, folder.path().join("model.ckpt"), &LoadOptions::new().session(options))?;
    assert_eq!(model.meta_graph().kind(), FileKind::MetaGraph);
    model.session().run(&[], g.collected_operations("train_op"))?;
    assert_eq!(model.session().run(&[], g.trainable_variables())?, [8.into()]);
    Ok(())
}

#[test]
fn damaged_models_give_errors_and_never_panic() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    export_line(folder.path())?;
    let file = folder.path().join("saved_model.pb");
    let whole = fs::read(&file).unwrap();
    for position in (0..whole.len()).step_by(7) {
        fs::write(&file, &whole[..position]).unwrap();
        assert!(Model::load(folder.path()).unwrap_err().message().contains("saved_model.pb"));
        let mut changed = whole.clone();
        changed[position] ^= 1 << (position % 8);
        fs::write(&file, changed).unwrap();
        let outcome = Model::load(folder.path()).and_then(|model| model.call(SERVE, [("x", [1f32])]));
        assert_ne!(outcome.err().map(|error| error.code()), Some(Code::Internal), "{position}");
    }
    fs::write(&file, whole).unwrap();
    fs::remove_dir_all(folder.path().join("variables")).unwrap();
    assert!(Model::load(folder.path()).unwrap_err().message().contains("no variables/variables.index"));
    Ok(())
}

#[test]
fn all_that_is_unsupported_is_listed_at_once() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", []);
    ops::cond(ops::greater(x, 0.0), || ops::cosh(x), || ops::tanh(x)).named("branch");
    (g.tensor("branch")? + ops::sinh(x)).named("sum");
    (x + 1.0).named("fine");
    let mut bytes = g.to_graph_def()?.to_bytes();
    for op in [b"Cosh", b"Tanh", b"Sinh"] {
        let is_op = |window: &[u8]| window[..2] == [0x12, 4] && window[2..] == *op;
        let position = bytes.windows(6).position(is_op).unwrap();
        bytes[position + 5] = b'x';
    }
    let g = tensorweir::graph();
    g.import(&GraphDef::from_bytes(bytes)?)?;
    assert_eq!(g.unsupported().iter().map(|each| each.op()).collect::<Vec<_>>(), ["Cosx", "Sinx", "Tanx"]);
    let run = |fetch| Session::new(&g)?.run(&[Feed::named("x", 1f32)], fetch);
    let mentioned = |fetch| ["Cosx", "Sinx", "Tanx"].map(|op| run(fetch).unwrap_err().to_string().contains(op));
    assert_eq!((mentioned("sum"), mentioned("branch")), ([true; 3], [true, false, true]));
    assert_eq!(run("fine")?, 2f32.into());
    Ok(())
}
