use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, DTypes, f16};

#[test]
fn tensors_convert_from_and_to_vectors() {
    let tensor = Tensor::from_vec([2, 2], vec![1_u16, 2, 3, 4]).unwrap();
    assert_eq!(tensor, [[1_u16, 2], [3, 4]].into());
    assert_eq!(Vec::<u16>::try_from(tensor.clone()).unwrap(), [1, 2, 3, 4]);
    assert_eq!(tensor.to_vec::<f32>().unwrap_err().message(), "the tensor holds uint16, not float32");
    assert_eq!(Tensor::from_vec([3], vec![1, 2]).unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(Tensor::from(vec!["a", "雨"]).to_vec::<Bytes>().unwrap(), ["a", "雨"]);
}

#[test]
fn a_write_leaves_clones_alone() {
    let original = Tensor::full([100], 1_f32);
    let (mut copy, rows) = (original.clone(), original.rows(10..90).unwrap());
    copy.as_mut_slice::<f32>().unwrap().fill(2.0);
    assert_eq!((original, rows), (Tensor::full([100], 1_f32), Tensor::full([80], 1_f32)));
}

#[test]
fn display_is_readable_and_short() {
    assert_eq!(Tensor::from([f16::from_f32(0.5)]).to_string(), "[0.5]");
    assert_eq!(Tensor::from([true, false]).to_string().replace(' ', ""), "[true,false]");
    assert_eq!(Tensor::from("a\"b").to_string(), r#""a\"b""#);
    let large = Tensor::zeros::<f32>([1000, 1000]).to_string();
    assert!(large.len() < 1000 && large.contains("..."), "{large}");
}

#[test]
fn conversion_keeps_integers_exact() {
    for dtype in DTypes::NUMBER.iter() {
        assert_eq!(Tensor::from([0, 100]).convert(dtype).unwrap().convert(DType::I32).unwrap(), [0, 100].into());
    }
    assert!(Tensor::from(300).convert(DType::U8).is_err());
    assert!(Tensor::from(0.5).convert(DType::I32).is_err());
}
