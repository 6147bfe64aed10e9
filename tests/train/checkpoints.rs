use std::fs;
use std::path::Path;

use tensorweir::prelude::*;
use tensorweir::train::{Saver, latest_checkpoint};
use tensorweir::{Code, DTypes, Result};

fn initialized(g: &Graph) -> Result<Session> {
    let session = Session::new(g)?;
    session.run(&[], g.initializer()).map(|()| session)
}

fn index_files(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut prefixes: Vec<_> = names.filter_map(|name| name.strip_suffix(".index").map(str::to_owned)).collect();
    prefixes.sort();
    prefixes
}

#[test]
fn every_dtype_is_restored_into_a_fresh_session() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let numbers = DTypes::NUMBER.iter().map(|dtype| Tensor::from([[1, 2], [3, 4]]).convert(dtype).unwrap());
    let values: Vec<_> = numbers.chain([true.into(), ["", "雨"].into(), Tensor::zeros::<f32>([0, 3])]).collect();
    let variables: Vec<_> = values.iter().map(|value| g.variable("v", value)).collect();
    let (saver, prefix) = (Saver::new(&g)?, folder.path().join("new/folders/model.ckpt"));
    saver.save(&initialized(&g)?, &prefix)?;
    for place in [&prefix, prefix.parent().unwrap()] {
        let fresh = Session::new(&g)?;
        saver.restore(&fresh, place)?;
        assert_eq!(fresh.run(&[], &variables)?, values);
    }
    Ok(())
}

#[test]
fn a_checkpoint_that_does_not_fit_changes_nothing_and_every_mismatch_is_listed() -> Result<()> {
    let (source, g, folder) = (tensorweir::graph(), tensorweir::graph(), tempfile::tempdir().unwrap());
    let prefix = folder.path().join("model");
    for (name, value) in
        [("fits", Tensor::from(1)), ("shape", [[1, 2], [3, 4]].into()), ("dtype", 1.5.into()), ("kernel", 1.into())]
    {
        source.variable(name, value);
    }
    Saver::new(&source)?.save(&initialized(&source)?, &prefix)?;
    let [fits, .., misspelt] =
        [g.variable("fits", 0), g.variable("shape", [0; 4]), g.variable("dtype", 0), g.variable("kernal", 0)];
    let session = initialized(&g)?;
    let error = Saver::new(&g)?.restore(&session, &prefix).unwrap_err();
    assert_eq!(error.code(), Code::InvalidArgument);
    for part in
        ["\"shape\" is int32[2, 2] in", "the variable is int32[4]", "\"dtype\" is float64[]", "did you mean \"kernel\""]
    {
        assert!(error.to_string().contains(part), "no {part:?} in {error}");
    }
    assert_eq!(session.run(&[], fits)?, 0.into());
    Saver::with_keys(&[("kernel", misspelt)])?.restore(&session, &prefix)?;
    assert_eq!(session.run(&[], [misspelt, fits])?, [1, 0].map(Tensor::from));
    Ok(())
}

#[test]
fn only_the_oldest_of_a_series_are_deleted_even_across_savers() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    g.variable("v", 1);
    let (session, folder) = (initialized(&g)?, folder.path());
    Saver::new(&g)?.save(&session, folder.join("best"))?;
    Saver::new(&g)?.save_at_step(&session, folder.join("model-ema"), 1)?;
    for step in [1, 2, 3, 3, 4] {
        let path = Saver::new(&g)?.max_to_keep(Some(2)).save_at_step(&session, folder.join("model"), step)?;
        assert_eq!(latest_checkpoint(folder)?, Some(path));
    }
    assert_eq!(index_files(folder), ["best", "model-3", "model-4", "model-ema-1"]);
    Ok(())
}

#[test]
fn a_failed_save_leaves_the_last_checkpoint_and_damage_is_data_loss() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let v = g.variable("v", Tensor::full([100], 7));
    let (saver, prefix, empty) = (Saver::new(&g)?, folder.path().join("model"), Session::new(&g)?);
    assert_eq!(saver.restore(&empty, folder.path()).unwrap_err().code(), Code::NotFound);
    saver.save(&initialized(&g)?, &prefix)?;
    assert_eq!(saver.save(&empty, &prefix).unwrap_err().code(), Code::FailedPrecondition);
    saver.restore(&empty, &prefix)?;
    assert_eq!(empty.run(&[], v)?, Tensor::full([100], 7));
    fs::write(folder.path().join("model.data-00000-of-00001"), [0; 400]).unwrap();
    assert_eq!(saver.restore(&empty, &prefix).unwrap_err().code(), Code::DataLoss);
    Ok(())
}

#[test]
fn the_ops_of_a_sharded_saver_write_slices_and_merge_them() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let prefix = folder.path().join("model").to_str().unwrap().to_owned();
    let shards = [0, 1]
        .map(|shard| g.node_of("ShardedFilename").input(format!("{prefix}_temp/part")).input(shard).input(2).output());
    let save = |shard: usize, slice: &str, values: [i32; 2]| {
        g.node_of("SaveV2").input(shards[shard]).input(["v"]).input([slice]).inputs([values]).operation()
    };
    let saves = [save(0, "4 0,2", [1, 2]), save(1, "4 2,2", [3, 4])];
    let merge = g.control_dependencies(saves, || {
        g.node_of("MergeV2Checkpoints").input(ops::stack(&shards, 0)).input(&*prefix).operation()
    });
    let restore =
        g.node_of("RestoreV2").input(&*prefix).input(["v", "v"]).input(["", "4 1,2"]).attr("dtypes", [DType::I32; 2]);
    let values = Session::new(&g)?.run(&[], restore.after(merge).outputs::<2>())?;
    assert_eq!(values, [[1, 2, 3, 4].into(), [2, 3].into()]);
    Ok(())
}
