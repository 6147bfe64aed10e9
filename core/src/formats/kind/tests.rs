use std::fs;

use super::*;
use crate::formats::checkpoint::{CheckpointReader, CheckpointState, CheckpointWriter};
use crate::formats::record::RecordWriter;
use crate::formats::samples::{flips, truncations};
use crate::formats::{Compression, npy};
use crate::{GraphDef, Tensor};

const GRAPH: &str = "node { name: 'TFL3' op: 'NoOp' } versions { producer: 27 }";

fn binary(text: &str, kind: FileKind) -> Vec<u8> {
    text::to_binary(text.as_bytes(), signs::schema_of(kind).unwrap()).unwrap()
}

#[test]
fn messages_are_told_apart_in_both_forms() {
    let meta = format!("graph_def {{ {GRAPH} }}");
    let described = format!("meta_info_def {{ stripped_op_list {{ op {{ name: 'NoOp' }} }} tags: 'serve' }} {meta}");
    for (kind, text) in [
        (FileKind::GraphDef, GRAPH.to_owned()),
        (FileKind::GraphDef, "debug_info { a: 1 } library {} versions { producer: 27 }".to_owned()),
        (FileKind::SavedModel, format!("saved_model_schema_version: 1 meta_graphs {{ {described} }}")),
        (FileKind::SavedModel, format!("meta_graphs {{ {meta} }}")),
        (FileKind::MetaGraph, meta),
        (FileKind::MetaGraph, described),
    ] {
        for bytes in [binary(&text, kind), text.clone().into_bytes()] {
            assert_eq!(recognize(&bytes, &bytes), Found::Ours(kind), "{text}");
            match GraphDef::from_bytes(bytes.clone()) {
                Ok(_) => assert_eq!(kind, FileKind::GraphDef),
                Err(error) => assert!(error.message().starts_with(&format!("this is a {kind}, not a GraphDef"))),
            }
            for damaged in truncations(&bytes).chain(flips(&bytes)) {
                let code = GraphDef::from_bytes(damaged).map(drop).map_err(|error| error.code());
                assert!(matches!(code, Ok(()) | Err(crate::Code::InvalidArgument)));
            }
        }
    }
}

#[test]
fn other_programs_files_are_named_wherever_they_are_opened() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    CheckpointState::new(&path, []).write(folder.path()).unwrap();
    let tar = [&b"model/"[..], &[0; 251], b"ustar\0"].concat();
    let v1 = [&b"\0\0\x02\x0a\0"[..], &[0; 70_000], b"\x57\xfb\x80\x8b\x24\x75\x47\xdb"].concat();
    for (bytes, expected) in [
        (&b"\x89HDF\r\n\x1a\n\0\0"[..], "Keras .h5"),
        (b"PK\x03\x04\x14\0metadata.json{\"keras_version\": \"3\"}", "a Keras model"),
        (b"PK\x03\x04\x14\0archive/data.pkl", "PyTorch"),
        (b"PK\x03\x04\x14\0model/saved_model.pb", "zip archive"),
        (b"\x80\x02\x8a\x0a\x6c\xfc", "PyTorch"),
        (b"\x1c\0\0\0TFL3\0\0", "TensorFlow Lite"),
        (b"\x08\x07\x12\x07pytorch\x1a\x031.9\x3a\x7f\x0a\x00", "ONNX"),
        (b"\x40\0\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\"", "safetensors"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html>", "HTML"),
        (b"{\"format\": \"graph-model\", \"modelTopology\": {}}", "TensorFlow.js"),
        (b"\x1f\x8b\x08\0\0\0\0\0", "gzip"),
        (&tar, "tar archive"),
        (&v1, "V1 checkpoint"),
        (b"", "empty file"),
    ] {
        fs::write(&path, bytes).unwrap();
        let as_checkpoint = [CheckpointReader::open(&path).err(), checkpoint::load_checkpoint(folder.path()).err()];
        for error in [FileKind::of(&path).err(), GraphDef::read(&path).err()].into_iter().chain(as_checkpoint) {
            let message = error.unwrap().to_string();
            assert!(message.contains(expected) && message.contains(path.to_str().unwrap()), "{message}");
        }
    }
}

#[test]
fn our_own_files_are_named_in_the_wrong_place() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let mut writer = CheckpointWriter::create(at("run/model")).unwrap();
    writer.add("w", &Tensor::from([1f32, 2.0])).unwrap();
    writer.finish().unwrap();
    CheckpointState::new(at("run/model"), []).write(at("run")).unwrap();
    npy::write(at("array"), &Tensor::from([1f32])).unwrap();
    fs::create_dir_all(at("logs/train")).unwrap();
    for (name, compression, record) in [
        ("plain", Compression::None, &b"data"[..]),
        ("packed", Compression::Gzip, b"data"),
        ("logs/train/a.tfevents.1", Compression::None, b"\x09\0\0\0\0\0\0\0\0\x1a\x0dbrain.Event:2"),
    ] {
        let mut writer = RecordWriter::create_with(at(name), compression).unwrap();
        writer.write(record).unwrap();
        writer.finish().unwrap();
    }
    for (kind, names) in [
        (FileKind::Checkpoint, "run run/model run/model.index run/model.data-00000-of-00001 run/checkpoint"),
        (FileKind::Events, "logs logs/train/a.tfevents.1"),
        (FileKind::Records, "plain packed"),
        (FileKind::Npy, "array"),
    ] {
        for name in names.split(' ') {
            assert_eq!(FileKind::of(at(name)), Ok(kind), "{name}");
            let error = GraphDef::read(at(name)).unwrap_err();
            assert!(error.message().contains(&format!("{kind}, not a GraphDef")), "{error}");
        }
    }
}

#[test]
fn a_cut_graph_and_a_cut_or_unfetched_checkpoint_say_so() {
    let graph = binary(GRAPH, FileKind::GraphDef);
    let error = GraphDef::from_bytes(graph[..graph.len() - 1].to_vec()).unwrap_err();
    assert!(error.message().contains("cut short"), "{error}");

    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("model");
    let mut writer = CheckpointWriter::create(&prefix).unwrap();
    writer.add("w", &Tensor::from([1f32, 2.0])).unwrap();
    writer.finish().unwrap();
    for suffix in ["data-00000-of-00001", "index"] {
        fs::write(prefix.with_extension(suffix), "version https://git-lfs.github.com/spec/v1\n").unwrap();
        let error = CheckpointReader::open(&prefix).and_then(|reader| reader.tensor("w")).unwrap_err();
        assert!(error.to_string().contains("git lfs pull"), "{error}");
    }
}
