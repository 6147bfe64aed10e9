use tensorweir::prelude::*;
use tensorweir::strings::{self, CsvOptions, Notation, NumberFormat};

use crate::array::{assert_invalid, raw};
use crate::harness::{eval, eval_all};

#[test]
fn numbers_are_parsed_strictly() {
    let texts = [" 1.5\n", "-0x1.8p1", "inf"];
    assert_eq!(eval(|g| strings::to_number(g.constant(texts), DType::F64)), [1.5, -3.0, f64::INFINITY].into());
    assert_eq!(eval(|g| strings::to_number(g.constant("+007"), DType::I32)), 7.into());
    for text in ["", "1x", "1.0", "2147483648"] {
        assert_invalid("not a valid int32", |g| strings::to_number(g.constant(text), DType::I32));
    }
}

#[test]
fn numbers_are_written_as_by_printf() {
    let written = |format| eval(|g| strings::as_string_with(g.constant([-1500.0, 0.00001, f64::INFINITY]), format));
    let plain = NumberFormat::default();
    assert_eq!(written(plain), ["-1500.000000", "0.000010", "inf"].into());
    assert_eq!(written(plain.notation(Notation::Shortest)), ["-1500", "1e-05", "inf"].into());
    assert_eq!(written(plain.notation(Notation::Scientific).precision(1)), ["-1.5e+03", "1.0e-05", "inf"].into());
    assert_eq!(written(plain.precision(0).width(6).zero_padded()), ["-01500", "000000", "   inf"].into());
    assert_eq!(eval(|g| strings::as_string(g.constant(u64::MAX))), "18446744073709551615".into());
    assert_eq!(eval(|g| strings::as_string(g.constant(true))), "true".into());
    assert_invalid("no precision", |g| strings::as_string_with(g.constant(1), plain.precision(2)));
}

#[test]
fn templates_show_the_ends_of_tensors() {
    let text = eval(|g| {
        let values = [g.constant([1, 2, 3, 4, 5, 6, 7]), g.constant([[0.1_f32], [1e20]]), g.constant("a\n")];
        strings::format(g, "{}, {} and {}!", &values)
    });
    assert_eq!(text, "[1 2 3 ... 5 6 7], [[0.1]\n [1e+20]] and \"a\\n\"!".into());
    assert_invalid("2 placeholders", |g| strings::format(g, "{}{}", &[g.constant(1)]));
}

/// The values are from TensorFlow's documentation.
#[test]
fn buckets_are_tensorflows() {
    let results = eval_all(|g| {
        let x = g.constant(["Hello", "TensorFlow", "2.x"]);
        let legacy = raw("StringToHashBucket", &[x]).attr("num_buckets", 3).output();
        vec![
            strings::to_hash_bucket_fast(x, 3),
            legacy,
            strings::to_hash_bucket_strong(g.constant(["Hello", "TF"]), 3, [1, 2]),
        ]
    });
    assert_eq!(results, [[0_i64, 2, 2].into(), [2_i64, 0, 1].into(), [2_i64, 0].into()]);
}

#[test]
fn bytes_are_decoded() {
    assert_eq!(eval(|g| strings::decode_raw(g.constant(["\x01\x02"]), DType::I16)), [[0x0201_i16]].into());
    assert_invalid("equally long", |g| strings::decode_raw(g.constant(["a", "ab"]), DType::U8));
    assert_eq!(eval(|g| strings::encode_base64(g.constant("??>a"))), "Pz8-YQ".into());
    assert_eq!(eval(|g| strings::decode_base64(g.constant(["YQ", "YQ=="]))), ["a", "a"].into());
    assert_invalid("Base64", |g| strings::decode_base64(g.constant("YQ=")));
}

#[test]
fn csv_fields_are_quoted_defaulted_and_selected() {
    let lines = [r#"1,"a,""b""",2.5"#, ",,"];
    let columns = eval_all(|g| strings::decode_csv(g.constant(lines), &[7.into(), "none".into(), 0.5.into()]));
    assert_eq!(columns, [[1, 7].into(), [r#"a,"b""#, "none"].into(), [2.5, 0.5].into()]);
    let options = CsvOptions::default().delimiter(b';').without_quoting().na_value("NA").select_cols(&[0, 2]);
    let columns = eval_all(|g| strings::decode_csv_with(g.constant(r#""a;x;NA;y"#), &["".into(), 3.into()], options));
    assert_eq!(columns, [r#""a"#.into(), 3.into()]);
}

#[test]
fn malformed_csv_is_refused() {
    let cases =
        [("1,2,3", "3 fields"), ("1,", "required"), ("1,x", "not a valid"), ("1,\"2", "quote"), ("1\",2", "quoted")];
    for (line, mention) in cases {
        assert_invalid(mention, |g| strings::decode_csv(g.constant(line), &[0.into(), [0; 0].into()])[0]);
    }
}

/// One length for each path through the hash, with the buckets that TensorFlow 2.22 gives.
#[test]
fn fingerprints_of_every_length_are_tensorflows() {
    let texts = [0, 3, 7, 16, 32, 64, 65, 128, 200].map(|length| (0..length).collect::<tensorweir::Bytes>());
    let buckets = eval(|g| strings::to_hash_bucket_fast(g.constant(texts), 1_000_003));
    assert_eq!(
        buckets.to_vec::<i64>().unwrap(),
        [377723, 28779, 787455, 898433, 700527, 849313, 559327, 105633, 568369]
    );
}
