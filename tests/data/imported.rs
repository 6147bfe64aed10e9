//! The dataset ops that have no builder, and come only in TensorFlow's graphs.

use tensorweir::custom::{AttrValue, NodeBuilder};
use tensorweir::io::Example;
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, PartialShape, Result};

/// The elements of the dataset that `node` makes, each taken in a new session from the position that the last one saved.
fn resumed_elements<'g>(g: &'g Graph, node: NodeBuilder<'g>, dtypes: &[DType]) -> Result<Vec<Vec<Tensor>>> {
    let shapes = vec![PartialShape::UNKNOWN; dtypes.len()];
    let declared = |node: NodeBuilder<'g>| node.attr("output_types", dtypes).attr("output_shapes", shapes.clone());
    let iterator = declared(g.node_of("IteratorV2").attr("shared_name", "").attr("container", "")).output();
    let start = g.node_of("MakeIterator").input(declared(node).output()).input(iterator).operation();
    let next = declared(g.node_of("IteratorGetNext").input(iterator)).all_outputs();
    let saved = g.node_of("SerializeIterator").input(iterator).output();
    let restore = g.node_of("DeserializeIterator").input(iterator).input(saved).operation();
    let (mut elements, mut position) = (Vec::new(), None::<Tensor>);
    loop {
        let session = Session::new(g)?;
        session.run(&[], start)?;
        position.map_or(Ok(()), |position| session.run(&[saved.feed(position)], restore))?;
        match session.run(&[], &next) {
            Err(error) if error.code() == Code::OutOfRange => return Ok(elements),
            element => elements.push(element?),
        }
        position = Some(session.run(&[], saved)?);
    }
}

fn int64s<const N: usize>(rows: [&[i64]; N]) -> [Vec<Tensor>; N] {
    rows.map(|row| vec![row.into()])
}

#[test]
fn csv_fields_may_be_quoted_missing_or_span_lines() -> Result<()> {
    let (g, file) = (tensorweir::graph(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "id,unread,name\r\n1,x,\"a, \"\"b\"\"\nc\"\r\n,y,plain\nNA,z,").unwrap();
    let node = g.node_of("CSVDataset").input(file.path().to_str().unwrap()).input("").input(1024).input(true);
    let node = node.input(",").input(true).input("NA").input([0, 2]).inputs([Tensor::from([-1]), ["none"].into()]);
    let rows = [(1, "a, \"b\"\nc"), (-1, "plain"), (-1, "none")].map(|(id, name)| vec![Tensor::from(id), name.into()]);
    assert_eq!(resumed_elements(&g, node, &[DType::I32, DType::String])?, rows);
    Ok(())
}

#[test]
fn batches_are_cut_anew_or_made_while_mapping() -> Result<()> {
    let g = tensorweir::graph();
    let numbers = Dataset::range(&g, 0..7);
    let recut = g.node_of("RebatchDatasetV2").input(numbers.batch(3).handle()).input([2, 3]).input(false);
    assert_eq!(resumed_elements(&g, recut, &[DType::I64])?, int64s([&[0, 1], &[2, 3, 4], &[5, 6]]));
    let double: AttrValue = numbers.map(|n| n * 2).handle().operation().attr("f")?;
    let fused = g.node_of("MapAndBatchDataset").input(numbers.handle()).inputs([0; 0]).input(4).input(2).input(false);
    assert_eq!(resumed_elements(&g, fused.attr("f", double), &[DType::I64])?, int64s([&[0, 2, 4, 6], &[8, 10, 12]]));
    Ok(())
}

#[test]
fn unique_remembers_what_it_has_seen() -> Result<()> {
    let g = tensorweir::graph();
    let repeats = Dataset::from_tensor_slices(&g, g.constant([5, 5, 2, 5, 9, 2]));
    let unique = g.node_of("ExperimentalUniqueDataset").input(repeats.handle());
    assert_eq!(resumed_elements(&g, unique, &[DType::I32])?, [5, 2, 9].map(|n| vec![Tensor::from(n)]));
    Ok(())
}

#[test]
fn a_wrong_cardinality_is_found_out() -> Result<()> {
    let g = tensorweir::graph();
    let claimed = |count: i64| {
        let node = g.node_of("AssertCardinalityDataset").input(Dataset::range(&g, 0..2).handle()).input(count);
        resumed_elements(&g, node, &[DType::I64]).map(|elements| elements.len()).map_err(|error| error.code())
    };
    assert_eq!([1, 2, 3].map(claimed), [Err(Code::FailedPrecondition), Ok(2), Err(Code::FailedPrecondition)]);
    Ok(())
}

#[test]
fn batches_of_examples_are_parsed() -> Result<()> {
    let g = tensorweir::graph();
    let records = [Example::new().with("age", 31), Example::new(), Example::new().with("age", 7)];
    let records = g.constant(Vec::from(records.map(|example| Bytes::from(example.encode()))));
    let node = g.node_of("ParseExampleDatasetV2").input(Dataset::from_tensor_slices(&g, records).batch(2).handle());
    let node = node.input(1).inputs([-1_i64]).attr("dense_keys", ["age"]).attr("dense_shapes", [PartialShape::SCALAR]);
    let node = node.attr("sparse_keys", [""; 0]).attr("sparse_types", [DType::I64; 0]);
    assert_eq!(resumed_elements(&g, node, &[DType::I64])?, int64s([&[31, -1], &[7]]));
    Ok(())
}
