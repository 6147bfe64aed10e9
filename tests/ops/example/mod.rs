//! Parsing `Example` and `SequenceExample`.

mod sequences;

use rand::Rng;
use rand::rngs::SmallRng;
use tensorweir::io::{Example, Feature, FeatureSpec, parse_example, parse_single_example};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code, Result};

use crate::harness::{eval, eval_all, failure, seeded, try_eval};

fn serialized(examples: &[Example]) -> Vec<Bytes> {
    examples.iter().map(|example| example.encode().into()).collect()
}

/// A length-delimited field of fewer than 128 bytes.
fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    [vec![number << 3 | 2, parts.concat().len() as u8], parts.concat()].concat()
}

/// A message whose field `map` has one entry.
fn entry(map: u8, key: &str, value: &[u8]) -> Vec<u8> {
    field(map, &[&field(1, &[&field(1, &[key.as_bytes()]), &field(2, &[value])])])
}

fn parse_one(record: Vec<u8>, spec: FeatureSpec) -> Result<Tensor> {
    try_eval(|g| parse_single_example(g.constant(Bytes::from(record)), &[("x", spec)]).dense("x"))
}

#[test]
fn a_batch_is_parsed_in_every_form() {
    let examples = [
        Example::new().with("age", 31).with("words", ["a", "b"]).with("scores", 0.5f32).with("unread", 1),
        Example::new().with("clicks", [-1, 1i64 << 40, 3, 4]).with("age", Feature::Unset),
        Example::new().with("age", 7).with("words", "").with("clicks", [5, 6]).with("scores", [1f32, 2.0]),
    ];
    let results = eval_all(|g| {
        let specs = [
            ("scores", FeatureSpec::ragged::<f32>()),
            ("age", FeatureSpec::fixed_len::<i64>([]).default_value(-1)),
            ("words", FeatureSpec::var_len::<Bytes>()),
            ("clicks", FeatureSpec::fixed_len_sequence::<i64>([2]).default_value(9)),
        ];
        let parsed = parse_example(g.constant(serialized(&examples)), &specs);
        let (words, scores) = (parsed.sparse("words"), parsed.ragged("scores"));
        assert_eq!(parsed.dense("clicks").shape(), [3, -1, 2].into());
        let dense = [parsed.dense("age"), parsed.dense("clicks")];
        [&dense[..], &[words.indices, words.values, words.dense_shape, scores.values, scores.row_splits]].concat()
    });
    let clicks = [[[9i64, 9], [9, 9]], [[-1, 1 << 40], [3, 4]], [[5, 6], [9, 9]]];
    assert_eq!(results[..2], [[31i64, -1, 7].into(), clicks.into()]);
    assert_eq!(results[2..5], [[[0i64, 0], [0, 1], [2, 0]].into(), ["a", "b", ""].into(), [3i64, 2].into()]);
    assert_eq!(results[5..], [[0.5f32, 1.0, 2.0].into(), [0i64, 1, 1, 3].into()]);
}

fn random_lists(rng: &mut SmallRng) -> Vec<Vec<i64>> {
    let mut list = |_| (0..rng.random_range(0..5)).map(|_| rng.random::<i64>() >> rng.random_range(0..64)).collect();
    (0..12).map(&mut list).collect()
}

fn example_of(lists: &[Vec<i64>]) -> Example {
    lists.iter().enumerate().fold(Example::new(), |example, (key, list)| example.with(key.to_string(), &list[..]))
}

#[test]
fn large_batches_of_many_features_keep_their_order() {
    let (mut rng, names) = (seeded(1), (0..12).map(|key| key.to_string()).collect::<Vec<_>>());
    for count in [0, 1, 17, 600] {
        let rows: Vec<_> = (0..count).map(|_| random_lists(&mut rng)).collect();
        let examples: Vec<_> = rows.iter().map(|lists| example_of(lists)).collect();
        assert!(examples.iter().all(|example| Example::decode(example.encode()).as_ref() == Ok(example)));
        let results = eval_all(|g| {
            let specs: Vec<_> = names.iter().map(|name| (name.as_str(), FeatureSpec::ragged::<i64>())).collect();
            let parsed = parse_example(g.constant(serialized(&examples)), &specs);
            names.iter().map(|name| parsed.ragged(name).values).collect()
        });
        for (key, values) in results.iter().enumerate() {
            assert_eq!(
                values.to_vec::<i64>().unwrap(),
                rows.iter().flat_map(|row| row[key].clone()).collect::<Vec<_>>()
            );
        }
    }
}

#[test]
fn unpacked_lists_and_joined_examples_are_read() {
    let integers = entry(1, "x", &field(3, &[&[8, 5, 8, 0x81, 1]]));
    assert_eq!(parse_one(integers.clone(), FeatureSpec::fixed_len::<i64>([2])), Ok([5i64, 129].into()));
    let floats = entry(1, "x", &field(2, &[&[13], &1.5f32.to_le_bytes(), &[13], &2f32.to_le_bytes()]));
    assert_eq!(parse_one(floats.clone(), FeatureSpec::fixed_len::<f32>([2])), Ok([1.5f32, 2.0].into()));
    let unknown_field = vec![7 << 3, 1];
    let joined = [floats, integers, unknown_field, Example::new().with("x", Feature::Unset).encode()].concat();
    assert_eq!(parse_one(joined, FeatureSpec::fixed_len::<i64>([2])), Ok([5i64, 129].into()));
}

#[test]
fn errors_name_the_feature_and_the_first_bad_example() {
    let with = |feature: Feature| Example::new().with("label", feature);
    for (bad, cause) in [(Example::new(), "missing"), (with(1f32.into()), "float32"), (with([1, 2].into()), "2 values")]
    {
        let mut examples = vec![with(1.into()); 2000];
        (examples[700], examples[1900]) = (bad.clone(), bad);
        let specs = [("label", FeatureSpec::fixed_len::<i64>([]))];
        let error = failure(|g| parse_example(g.constant(serialized(&examples)), &specs).dense("label"));
        assert_eq!(error.code(), Code::InvalidArgument);
        assert!(error.message().contains("\"label\" of example 700") && error.message().contains(cause), "{error}");
    }
    let specs = [("label", FeatureSpec::var_len::<i64>())];
    let mistake = |name| failure(|g| parse_single_example(g.constant(""), &specs).dense(name)).to_string();
    assert!(mistake("lable").contains("did you mean \"label\"") && mistake("label").contains("Sparse"));
    let misfit = parse_one(Vec::new(), FeatureSpec::fixed_len::<i64>([2]).default_value(1)).unwrap_err();
    assert!(misfit.message().contains("the default of feature \"x\""), "{misfit}");
}

#[test]
fn damaged_examples_give_errors_and_no_panic() -> Result<()> {
    let (g, mut rng) = (tensorweir::graph(), seeded(2));
    let record = g.placeholder::<Bytes>("record", []);
    let specs = [
        ("a", FeatureSpec::var_len::<i64>()),
        ("b", FeatureSpec::fixed_len_sequence::<f32>([2])),
        ("c", FeatureSpec::fixed_len::<Bytes>([2]).default_value(["", ""])),
    ];
    let (fetch, session) = (parse_single_example(record, &specs).dense("c"), Session::new(&g)?);
    let whole = Example::new().with("a", [-1, 300]).with("b", [1f32, 2.0]).with("c", ["x", "yz"]).encode();
    for _ in 0..3000 {
        let mut bytes = whole.clone();
        bytes[rng.random_range(0..whole.len())] = rng.random();
        let _ = Example::decode(bytes.clone());
        let outcome = session.run(&[record.feed(Bytes::from(bytes))], fetch);
        assert!(outcome.err().is_none_or(|error| error.code() == Code::InvalidArgument));
    }
    assert!((1..whole.len()).all(|length| Example::decode(whole[..length].to_vec()).is_err()));
    Ok(())
}

#[test]
fn strings_share_the_record() {
    let record = Bytes::from(Example::new().with("x", vec![7u8; 1000]).encode());
    let specs = [("x", FeatureSpec::fixed_len::<Bytes>([]))];
    let text = eval(|g| parse_single_example(g.constant(record.clone()), &specs).dense("x")).scalar::<Bytes>().unwrap();
    assert!(text.len() == 1000 && record.as_ptr_range().contains(&text.as_ptr()));
}
