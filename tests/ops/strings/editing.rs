use tensorweir::strings::{self, Unit};

use crate::array::{assert_invalid, raw};
use crate::harness::{eval, eval_all, opaque};

#[test]
fn units_are_bytes_or_characters() {
    let in_units = |unit| {
        eval_all(|g| {
            let x = g.constant("aÉß");
            vec![
                strings::length(x, unit),
                strings::lower(x, unit),
                strings::upper(x, unit),
                strings::substr(x, -2, 9, unit),
            ]
        })
    };
    assert_eq!(in_units(Unit::Byte), [5.into(), "aÉß".into(), "AÉß".into(), "ß".into()]);
    assert_eq!(in_units(Unit::Char), [3.into(), "aéß".into(), "AÉSS".into(), "Éß".into()]);
}

#[test]
fn strings_are_trimmed_and_cut() {
    assert_eq!(eval(|g| strings::strip(g.constant(["\x0b a b\n", " "]))), ["a b", ""].into());
    assert_eq!(eval(|g| strings::substr(g.constant("abc"), [0, 3], [2, 1], Unit::Byte)), ["ab", ""].into());
    assert_invalid("pos 4", |g| strings::substr(g.constant("abc"), 4, 1, Unit::Char));
}

#[test]
fn splitting_gives_a_sparse_matrix() {
    let results = eval_all(|g| {
        let tokens = strings::split(g.constant([" a  b", "", "c"]), "");
        vec![tokens.indices, tokens.values, tokens.dense_shape]
    });
    assert_eq!(results, [[[0_i64, 0], [0, 1], [2, 0]].into(), ["a", "b", "c"].into(), [3_i64, 2].into()]);
    assert_eq!(eval(|g| strings::split(g.constant(["a<><>b", ""]), "<>").values), ["a", "", "b", ""].into());
    assert_eq!(
        eval(|g| raw("StringSplit", &[g.constant(["a,;b"])]).input(";,").operation().output(1)),
        ["a", "b"].into()
    );
    assert_invalid("vector", |g| strings::split(opaque(g, "a"), " ").values);
}

#[test]
fn strings_are_joined() {
    let x = [["a", "b"], ["c", "d"]];
    assert_eq!(eval(|g| strings::join(&[g.constant(x[0]), g.constant("!")], "-")), ["a-!", "b-!"].into());
    assert_eq!(eval(|g| strings::reduce_join(g.constant(x), 0, ",")), ["a,c", "b,d"].into());
    assert_eq!(eval(|g| strings::reduce_join(g.constant(x), [0, 1], "")), "acbd".into());
    assert_invalid("cannot join", |g| strings::join(&[opaque(g, x), opaque(g, x[0])], ""));
}

#[test]
fn ngrams_are_padded_or_kept_short() {
    let ngrams = |pad_width: i64| {
        eval_all(|g| {
            let node = raw("StringNGrams", &[g.constant(["a", "b", "c"])]).input([0, 2, 3]).attr("ngram_widths", [2]);
            let node = node.attr("separator", " ").attr("left_pad", "<").attr("right_pad", ">");
            node.attr("pad_width", pad_width).attr("preserve_short_sequences", true).all_outputs()
        })
    };
    assert_eq!(ngrams(-1), [["< a", "a b", "b >", "< c", "c >"].into(), [0, 3, 5].into()]);
    assert_eq!(ngrams(0), [["a b", "c"].into(), [0, 1, 2].into()]);
}

#[test]
fn patterns_mean_what_they_do_in_re2() {
    let cases = [
        (r"(\d+)(\w)", r"\2\\\1", "12a ٣é", r"a\12 ٣é"),
        (r"\W", "_", "aé!", "a__"),
        (r"\p{^L}", "", "é1!b", "éb"),
        (r"[[:punct:]&&[]", "", "a&[.b", "ab"),
        (r"a{|\Q.*\E|\142", "_", "a{.*b.", "___."),
        ("x*", "-", "aé", "-a-é-"),
        ("a", r"\1", "a", "a"),
    ];
    for (pattern, rewrite, text, expected) in cases {
        assert_eq!(eval(|g| strings::regex_replace(g.constant(text), pattern, rewrite)), expected.into(), "{pattern}");
    }
    assert_eq!(eval(|g| strings::regex_full_match(g.constant(["ab", "abc"]), "a|ab")), [true, false].into());
    assert_invalid("invalid", |g| strings::regex_full_match(g.constant("a"), "a)(b"));
}
