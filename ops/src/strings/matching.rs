//! Matching and replacing with regular expressions.

use std::sync::Arc;

use parking_lot::Mutex;
use regex::bytes::Regex;

use super::pattern::{Extent, compile};
use super::texts::{ELEMENTWISE, Texts, converted, is_continuation, shown, text_of};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&FULL_MATCH, &STATIC_FULL_MATCH, &REPLACE, &STATIC_REPLACE];

const REPLACE_GLOBAL: Attr = Attr::flag("replace_global", true);

/// The pattern that a node was last given, so that it is compiled again only when it changes.
#[derive(Default)]
struct LastPattern(Mutex<Option<(Bytes, Arc<Regex>)>>);

impl LastPattern {
    fn compiled(&self, pattern: &Tensor, extent: Extent) -> Result<Arc<Regex>> {
        let (pattern, mut last) = (text_of(pattern, "pattern")?, self.0.lock());
        if let Some((_, regex)) = last.as_ref().filter(|(source, _)| source == pattern) {
            return Ok(Arc::clone(regex));
        }
        Ok(Arc::clone(&last.insert((pattern.clone(), Arc::new(compile(pattern, extent)?))).1))
    }
}

static FULL_MATCH: Op = ELEMENTWISE
    .renamed("RegexFullMatch")
    .inputs(&["input: string", "pattern: string"])
    .outputs(&["output: bool"])
    .kernel(|_| {
        let last = LastPattern::default();
        Ok(Kernel::single(move |cx| matches(cx.input(0), &*last.compiled(cx.input(1), Extent::Whole)?)))
    });

static STATIC_FULL_MATCH: Op =
    FULL_MATCH.renamed("StaticRegexFullMatch").inputs(&["input: string"]).attrs(&[Attr::string("pattern")]).kernel(
        |setup| {
            let regex = compile(&setup.attr::<Bytes>("pattern")?, Extent::Whole)?;
            Ok(Kernel::single(move |cx| matches(cx.input(0), &regex)))
        },
    );

fn matches(x: &Tensor, regex: &Regex) -> Result<Tensor> {
    converted(x, |text| Ok(regex.is_match(text)))
}

static REPLACE: Op = ELEMENTWISE
    .renamed("RegexReplace")
    .inputs(&["input: string", "pattern: string", "rewrite: string"])
    .attrs(&[REPLACE_GLOBAL])
    .kernel(|setup| {
        let (last, most) = (LastPattern::default(), most_replacements(setup)?);
        Ok(Kernel::single(move |cx| {
            let regex = last.compiled(cx.input(1), Extent::Anywhere)?;
            replaced(cx.input(0), &regex, &parse_rewrite(text_of(cx.input(2), "rewrite")?)?, most)
        }))
    });

static STATIC_REPLACE: Op = ELEMENTWISE
    .renamed("StaticRegexReplace")
    .attrs(&[Attr::string("pattern"), Attr::string("rewrite"), REPLACE_GLOBAL])
    .kernel(|setup| {
        let regex = compile(&setup.attr::<Bytes>("pattern")?, Extent::Anywhere)?;
        let (rewrite, most) = (parse_rewrite(&setup.attr("rewrite")?)?, most_replacements(setup)?);
        Ok(Kernel::single(move |cx| replaced(cx.input(0), &regex, &rewrite, most)))
    });

fn most_replacements(setup: &KernelSetup<'_>) -> Result<usize> {
    Ok(if setup.attr("replace_global")? { usize::MAX } else { 1 })
}

enum Piece {
    Text(Bytes),
    Group(usize),
}

fn parse_rewrite(rewrite: &Bytes) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest) = (Vec::new(), rewrite.clone());
    while let Some(at) = rest.iter().position(|&byte| byte == b'\\') {
        match rest.get(at + 1) {
            Some(b'\\') => pieces.push(Piece::Text(rest.slice(..=at))),
            Some(digit @ b'0'..=b'9') => {
                pieces.extend([Piece::Text(rest.slice(..at)), Piece::Group((digit - b'0').into())])
            }
            _ => bail!(InvalidArgument, r"in rewrite {}, \ must come before a digit or \", shown(rewrite)),
        }
        rest = rest.slice(at + 2..);
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

fn replaced(x: &Tensor, regex: &Regex, rewrite: &[Piece], most: usize) -> Result<Tensor> {
    let groups = rewrite.iter().filter_map(|piece| if let Piece::Group(group) = piece { Some(*group) } else { None });
    let last_group = groups.max();
    // RE2 replaces nothing if the rewrite names a group that the pattern lacks.
    if last_group >= Some(regex.captures_len()) {
        return Ok(x.clone());
    }
    let mut spans = regex.capture_locations();
    Texts::map(x, |text, out| {
        let mut done = 0;
        let splits_char =
            |found: &regex::bytes::Match<'_>| found.is_empty() && text.get(found.start()).is_some_and(is_continuation);
        for found in regex.find_iter(text).filter(|found| !splits_char(found)).take(most) {
            out.push(&text[std::mem::replace(&mut done, found.end())..found.start()])?;
            if last_group.is_some() {
                regex.captures_read_at(&mut spans, text, found.start());
            }
            for piece in rewrite {
                out.push(match piece {
                    Piece::Text(literal) => literal,
                    Piece::Group(group) => spans.get(*group).map_or(&[], |(start, end)| &text[start..end]),
                })?;
            }
        }
        out.push(&text[done..]).map(drop)
    })
}

/// Whether each string as a whole matches `pattern`, which is in RE2's syntax.
#[track_caller]
pub fn regex_full_match<'g>(x: Output<'g>, pattern: impl Operand<'g>) -> Output<'g> {
    x.apply(&FULL_MATCH).input(pattern).output()
}

/// Each string with every match of `pattern` replaced by `rewrite`, in which `\1` to `\9` stand for the groups.
#[track_caller]
pub fn regex_replace<'g>(x: Output<'g>, pattern: impl Operand<'g>, rewrite: impl Operand<'g>) -> Output<'g> {
    x.apply(&REPLACE).input(pattern).input(rewrite).output()
}
