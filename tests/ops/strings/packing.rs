use tensorweir::prelude::*;
use tensorweir::strings;

use crate::harness::eval;
use crate::math::assert_invalid;

#[test]
fn segments_are_joined_in_order() {
    let joined = eval(|g| strings::unsorted_segment_join(g.constant(["a", "b", "c"]), [2, 0, 2], 3, "-"));
    assert_eq!(joined, Tensor::from(["b", "", "a-c"]));
    assert_invalid("3", |g| strings::unsorted_segment_join(g.constant(["a"]), [3], 2, "-"));
}

#[test]
fn a_serialised_tensor_is_parsed_back() {
    for value in [Tensor::from([[1.5_f32], [2.0]]), Tensor::from(["a", ""]), Tensor::from(true)] {
        let parsed =
            eval(|g| strings::parse_tensor(strings::serialize_tensor(g.constant(value.clone())), value.dtype()));
        assert_eq!(parsed, value);
    }
    assert_invalid("has type", |g| strings::parse_tensor(strings::serialize_tensor(g.constant(1)), DType::F32));
}

#[test]
fn text_is_decoded_to_code_points_and_encoded_back() {
    fn round_trip<'g>(g: &'g Graph, errors: &str) -> Output<'g> {
        let texts = [&b"a\xc3\xa9"[..], b"", b"\xe2\x82z"].map(tensorweir::Bytes::from_static);
        let decode = g.node_of("UnicodeDecode").input(g.constant(texts)).attr("input_encoding", "UTF-8");
        let [splits, points] = decode.attr("errors", errors.to_owned()).outputs();
        g.node_of("UnicodeEncode").input(points).input(splits).attr("output_encoding", "UTF-8").output()
    }
    assert_eq!(eval(|g| round_trip(g, "replace")), Tensor::from(["aé", "", "\u{fffd}z"]));
    assert_eq!(eval(|g| round_trip(g, "ignore")), Tensor::from(["aé", "", "z"]));
    assert_invalid("at byte 0", |g| round_trip(g, "strict"));
}
