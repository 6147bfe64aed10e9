//! Regular expressions in RE2's syntax, which is TensorFlow's.

use regex::bytes::Regex;

use super::texts::shown;
use crate::support::prelude::*;

/// How much of a string a pattern must match.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Anywhere,
    Whole,
}

pub(super) fn compile(pattern: &[u8], extent: Extent) -> Result<Regex> {
    let invalid = |reason: &str| error!(InvalidArgument, "pattern {} is invalid: {reason}", shown(pattern));
    let build =
        |source: &str| Regex::new(source).map_err(|e| invalid(e.to_string().lines().last().unwrap_or_default()));
    let source = translated(str::from_utf8(pattern).map_err(|_| invalid("it is not UTF-8"))?);
    // Checked alone first, since parentheses around it could balance its own.
    let regex = build(&source)?;
    if extent == Extent::Whole { build(&format!(r"\A(?:{source})\z")) } else { Ok(regex) }
}

/// The same pattern for the `regex` crate, whose shorthands cover all of Unicode and which has more special characters.
fn translated(pattern: &str) -> String {
    let (mut out, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        let kept = match next {
            '\\' => {
                rest = translate_escape(rest, &mut out);
                continue;
            }
            '[' if in_class => named_class_length(rest),
            '[' => {
                in_class = true;
                let negation = usize::from(rest.starts_with('^'));
                Some(negation + usize::from(rest[negation..].starts_with(']')))
            }
            ']' => std::mem::take(&mut in_class).then_some(0),
            '{' if !in_class => repetition_length(rest),
            '&' | '~' | '}' => None,
            '-' if in_class && out.ends_with('-') && !out.ends_with(r"\-") => None,
            _ => Some(0),
        };
        // `kept` is the length of the syntax that the character begins, or nothing if it stands for itself.
        out.extend(kept.is_none().then_some('\\').into_iter().chain([next]));
        let (syntax, after) = rest.split_at(kept.unwrap_or(0));
        out.push_str(syntax);
        rest = after;
    }
    out
}

/// The length of `:alpha:]`.
fn named_class_length(rest: &str) -> Option<usize> {
    let (name, _) = rest.strip_prefix(':')?.split_once(":]")?;
    name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'^').then_some(name.len() + 3)
}

/// The length of `2}`, `2,}` or `2,5}`.
fn repetition_length(rest: &str) -> Option<usize> {
    let (bounds, _) = rest.split_once('}')?;
    let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
    (!least.is_empty() && least.bytes().chain(most.bytes()).all(|byte| byte.is_ascii_digit()))
        .then_some(bounds.len() + 1)
}

/// Translates what follows a backslash, and returns the rest.
fn translate_escape<'a>(text: &'a str, out: &mut String) -> &'a str {
    let Some(letter) = text.chars().next() else {
        out.push('\\');
        return text;
    };
    let rest = &text[letter.len_utf8()..];
    let octal_digits = text.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    let (replacement, rest) = match letter {
        'd' => ("[0-9]".into(), rest),
        'D' => ("[^0-9]".into(), rest),
        'w' => ("[0-9A-Za-z_]".into(), rest),
        'W' => ("[^0-9A-Za-z_]".into(), rest),
        's' => (r"[\t\n\f\r ]".into(), rest),
        'S' => (r"[^\t\n\f\r ]".into(), rest),
        'b' | 'B' => (format!(r"(?-u:\{letter})"), rest),
        'C' => ("(?s-u:.)".into(), rest),
        '<' | '>' => (letter.into(), rest),
        'Q' => {
            let (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            (regex::escape(quoted), rest)
        }
        'p' | 'P' | 'x' if rest.starts_with('{') => {
            let (argument, rest) = rest.split_at(rest.find('}').map_or(rest.len(), |at| at + 1));
            let negated = argument.strip_prefix("{^").filter(|_| letter != 'x');
            let opposite = if letter == 'p' { 'P' } else { 'p' };
            (negated.map_or(format!(r"\{letter}{argument}"), |name| format!(r"\{opposite}{{{name}")), rest)
        }
        _ if letter == '0' || octal_digits > 1 => {
            let (digits, rest) = text.split_at(octal_digits);
            (format!(r"\x{{{:x}}}", u32::from_str_radix(digits, 8).unwrap_or_default()), rest)
        }
        _ => (format!(r"\{letter}"), rest),
    };
    out.push_str(&replacement);
    rest
}
