use std::fs;
use std::ops::Range;
use std::path::Path;

use rand::Rng;

use super::index::{Index, data_path, index_path, write_index};
use super::*;
use crate::formats::samples::{file_names, flips, random_shape, random_tensor, rng, truncations};
use crate::proto::Message;
use crate::proto::bundle::BundleEntry;
use crate::{Code, DType, DTypes, Result, Shape, Tensor};

const USUAL_FILES: [&str; 2] = ["model.data-00000-of-00001", "model.index"];

fn save(prefix: &Path, tensors: &[(&str, Tensor)]) -> Result<()> {
    let mut writer = CheckpointWriter::create(prefix)?;
    tensors.iter().try_for_each(|(name, tensor)| writer.add(name, tensor))?;
    writer.finish()
}

fn load(prefix: &Path, name: &str) -> Result<Tensor> {
    CheckpointReader::open(prefix)?.tensor(name)
}

fn load_all(prefix: &Path) -> Result<Vec<Tensor>> {
    let reader = CheckpointReader::open(prefix)?;
    reader.names().map(|name| reader.tensor(name)).collect()
}

/// A string tensor, a boolean one and one in two slices.
fn save_one_of_each(prefix: &Path) {
    let mut writer = CheckpointWriter::create(prefix).unwrap();
    writer.add("words", &["one", "", "three"].into()).unwrap();
    writer.add("flags", &[true, false].into()).unwrap();
    writer.add_slice("w", &"2 2 -:0,1".parse().unwrap(), &[[1], [3]].into()).unwrap();
    writer.add_slice("w", &"2 2 -:1,1".parse().unwrap(), &[[2], [4]].into()).unwrap();
    writer.finish().unwrap();
}

/// The part of a tensor whose every cell holds its own row-major position.
fn positions(shape: &Shape, ranges: &[Range<usize>]) -> Tensor {
    let cells = ranges.iter().zip(shape.iter()).fold(vec![0_i64], |outer, (range, &size)| {
        outer.iter().flat_map(|base| range.clone().map(move |index| base * size as i64 + index as i64)).collect()
    });
    Tensor::from_vec(region::shape(ranges), cells).unwrap()
}

#[test]
fn every_dtype_survives_a_round_trip() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), rng());
    let prefix = folder.path().join("new/folders/model");
    let mut writer = CheckpointWriter::create(&prefix).unwrap();
    let mut saved = Vec::new();
    for dtype in DTypes::NUMBER.with(DType::Bool).with(DType::String).iter() {
        for n in 0..12 {
            let shape = random_shape(&mut rng, 0);
            let (name, tensor) = (format!("{dtype}/{n}"), random_tensor(&mut rng, dtype, &shape));
            writer.add(&name, &tensor).unwrap();
            saved.push((name, tensor));
        }
    }
    writer.finish().unwrap();
    let reader = CheckpointReader::open(&prefix).unwrap();
    assert_eq!(reader.names().count(), saved.len());
    for (name, tensor) in saved {
        assert_eq!(reader.tensor(&name).unwrap(), tensor);
    }
}

#[test]
fn any_slice_is_read_from_any_partition_across_shards() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), rng());
    let parts = [0, 1].map(|shard| folder.path().join(format!("temp/part-{shard}")));
    let mut writers = parts.each_ref().map(|part| CheckpointWriter::create(part).unwrap());
    let shapes: Vec<_> = (0..60).map(|_| random_shape(&mut rng, 1)).collect();
    for (n, shape) in shapes.iter().enumerate() {
        let mut places = vec![region::whole(shape)];
        for (axis, &size) in shape.iter().enumerate() {
            let cut = rng.random_range(0..size);
            let halves = [0..cut, cut..size].into_iter().filter(|half| !half.is_empty());
            let narrowed = |half: Range<usize>| {
                places
                    .iter()
                    .map(move |place| [&place[..axis], std::slice::from_ref(&half), &place[axis + 1..]].concat())
            };
            places = halves.flat_map(narrowed).collect();
        }
        for place in places {
            let spec = SliceSpec::new(shape, &place).unwrap();
            writers[rng.random_range(0..2)].add_slice(&n.to_string(), &spec, &positions(shape, &place)).unwrap();
        }
    }
    writers.into_iter().for_each(|writer| writer.finish().unwrap());
    merge(&parts, folder.path().join("model"), true).unwrap();
    assert_eq!(file_names(folder.path()), ["model.data-00000-of-00002", "model.data-00001-of-00002", "model.index"]);

    let reader = CheckpointReader::open(folder.path().join("model")).unwrap();
    assert_eq!(reader.names().count(), shapes.len());
    for (n, shape) in shapes.iter().enumerate() {
        assert_eq!(reader.tensor(&n.to_string()).unwrap(), positions(shape, &region::whole(shape)));
        let random_range = |&size| {
            let start = rng.random_range(0..size);
            start..rng.random_range(start + 1..=size)
        };
        let ranges: Vec<_> = shape.iter().map(random_range).collect();
        assert_eq!(reader.slice(&n.to_string(), &ranges).unwrap(), positions(shape, &ranges));
    }
}

#[test]
fn gaps_overlaps_and_repeats_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b, both] = ["a", "b", "both"].map(|name| folder.path().join(name));
    let (pair, spec) = (Tensor::from([1, 2]), |text: &str| text.parse::<SliceSpec>().unwrap());
    let mut writer = CheckpointWriter::create(&a).unwrap();
    writer.add_slice("w", &spec("4 0,2"), &pair).unwrap();
    for wrong in ["4 1,2", "5 2,2", "4 3,1"] {
        assert_eq!(writer.add_slice("w", &spec(wrong), &pair).unwrap_err().code(), Code::InvalidArgument);
    }
    for wrong in ["w", ""] {
        assert_eq!(writer.add(wrong, &pair).unwrap_err().code(), Code::InvalidArgument);
    }
    writer.finish().unwrap();
    assert_eq!(load(&a, "w").unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(merge(&[&a, &a], &both, false).unwrap_err().code(), Code::InvalidArgument);

    let mut writer = CheckpointWriter::create(&b).unwrap();
    writer.add_slice("w", &spec("4 1,2"), &pair).unwrap();
    writer.finish().unwrap();
    merge(&[&a, &b], &both, false).unwrap();
    assert_eq!(load(&both, "w").unwrap_err().code(), Code::DataLoss);
}

#[test]
fn mistakes_get_hints() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("model");
    save(&prefix, &[("dense/weights", 1.into())]).unwrap();
    for (error, hint) in [
        (load(&prefix, "dense/wieghts"), "did you mean \"dense/weights\"?"),
        (load(&index_path(&prefix), "w"), "leave off \".index\""),
        (load(folder.path(), "w"), "latest_checkpoint"),
    ] {
        let error = error.unwrap_err();
        assert!(error.code() == Code::NotFound && error.message().contains(hint), "{error}");
    }
}

#[test]
fn an_unsupported_dtype_fails_only_when_read() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("model");
    save(&prefix, &[("quantized", [1.0f64].into()), ("real", 2.into())]).unwrap();
    let mut entries = Index::read(&prefix).unwrap().entries;
    entries.get_mut(&b"quantized"[..]).unwrap().dtype = 13;
    write_index(&prefix, &entries, 1).unwrap();
    let reader = CheckpointReader::open(&prefix).unwrap();
    assert!(reader.names().eq(["quantized", "real"]));
    assert_eq!(reader.shape("quantized").unwrap(), [1]);
    assert_eq!(reader.tensor("quantized").unwrap_err().code(), Code::Unimplemented);
    assert_eq!(reader.tensor("real").unwrap(), 2.into());
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("model");
    save_one_of_each(&prefix);
    let saved = load_all(&prefix).unwrap();
    for name in USUAL_FILES {
        let path = folder.path().join(name);
        let intact = fs::read(&path).unwrap();
        for damaged in truncations(&intact).chain(flips(&intact)) {
            fs::write(&path, &damaged).unwrap();
            match load_all(&prefix) {
                // An index has padding that nothing reads.
                Ok(loaded) => assert!(loaded == saved && name == "model.index" && damaged.len() == intact.len()),
                Err(error) => {
                    let is_short_data = name != "model.index" && damaged.len() < intact.len();
                    assert_eq!(error.code(), if is_short_data { Code::OutOfRange } else { Code::DataLoss });
                    assert!(error.message().contains(name), "{error}");
                }
            }
        }
        fs::write(&path, intact).unwrap();
    }
}

#[test]
fn false_entries_under_a_true_checksum_are_harmless() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("model");
    save_one_of_each(&prefix);
    let intact = Index::read(&prefix).unwrap().entries;
    for (key, entry) in &intact {
        let load_with = |false_entry: BundleEntry| {
            let mut entries = intact.clone();
            entries.insert(key.clone(), false_entry);
            write_index(&prefix, &entries, 1).unwrap();
            load_all(&prefix)
        };
        for false_entry in flips(&entry.encode_to_vec()).filter_map(|bytes| BundleEntry::decode(&bytes[..]).ok()) {
            let _ = load_with(false_entry);
        }
        let huge = BundleEntry { shape: Some((&Shape::from([1 << 40])).into()), size: 1 << 40, ..entry.clone() };
        assert!(matches!(load_with(huge).unwrap_err().code(), Code::DataLoss | Code::OutOfRange));
    }
}

#[test]
fn a_save_that_stops_early_keeps_the_earlier_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("model");
    save(&prefix, &[("step", 1.into())]).unwrap();
    save(&prefix, &[("step", 2.into())]).unwrap();
    CheckpointWriter::create(&prefix).unwrap().add("step", &3.into()).unwrap();
    assert_eq!(file_names(folder.path()), USUAL_FILES);

    fs::create_dir(data_path(&prefix, 0, 2)).unwrap();
    assert!(save(&prefix, &[("step", 4.into())]).is_err());
    assert_eq!(load(&prefix, "step").unwrap(), 2.into());
}

#[test]
fn a_crash_between_the_two_commits_leaves_a_checkpoint_that_the_next_save_tidies() {
    let folder = tempfile::tempdir().unwrap();
    let (prefix, newer) = (folder.path().join("model"), folder.path().join("newer"));
    save(&prefix, &[("step", 1.into())]).unwrap();
    save(&newer, &[("step", 2.into())]).unwrap();
    commit::install(&prefix, &Index::read(&newer).unwrap().entries, &[data_path(&newer, 0, 1)], 2).unwrap();
    remove(&newer).unwrap();
    assert_eq!(load(&prefix, "step").unwrap(), 2.into());
    save(&prefix, &[("step", 3.into())]).unwrap();
    assert_eq!(load(&prefix, "step").unwrap(), 3.into());
    assert_eq!(file_names(folder.path()), USUAL_FILES);
}

#[test]
fn merging_into_a_source_keeps_the_result() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("model");
    save(&prefix, &[("step", 1.into())]).unwrap();
    merge(&[folder.path().join("./model")], &prefix, true).unwrap();
    assert_eq!(load(&prefix, "step").unwrap(), 1.into());
}

#[test]
fn removal_spares_longer_prefixes() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["model-1", "model-10"] {
        save(&folder.path().join(name), &[]).unwrap();
    }
    for name in ["model-1.meta", "model-1.index.tmp-7.0", "model-1.txt"] {
        fs::write(folder.path().join(name), "").unwrap();
    }
    remove(folder.path().join("model-1")).unwrap();
    remove(folder.path().join("absent/model")).unwrap();
    assert_eq!(file_names(folder.path()), ["model-1.txt", "model-10.data-00000-of-00001", "model-10.index"]);
}
