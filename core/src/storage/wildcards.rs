//! Matching one name against a pattern, as POSIX's `fnmatch` does.

use std::ops::RangeInclusive;

pub(super) struct Wildcards(Vec<Token>);

enum Token {
    AnyText,
    Literal(char),
    Set { members: Vec<Member>, negated: bool },
}

enum Member {
    Range(RangeInclusive<char>),
    Class(fn(char) -> bool),
}

impl Wildcards {
    pub fn new(pattern: &str) -> Wildcards {
        let (mut tokens, mut rest) = (Vec::new(), pattern);
        // Once a bracket is left open, looking for the end of each later one would take quadratic time.
        let mut brackets_close = true;
        while let Some(first) = take(&mut rest) {
            tokens.push(match first {
                '*' => Token::AnyText,
                '?' => Token::Set { members: Vec::new(), negated: true },
                '\\' => Token::Literal(take(&mut rest).unwrap_or('\\')),
                '[' if brackets_close => set(&mut rest).unwrap_or_else(|| {
                    brackets_close = false;
                    Token::Literal('[')
                }),
                other => Token::Literal(other),
            });
        }
        Wildcards(tokens)
    }

    pub fn matches(&self, mut name: &str) -> bool {
        // Only the latest star ever has to take more text.
        let (mut position, mut latest_star) = (0, None);
        loop {
            match self.0.get(position) {
                None if name.is_empty() => return true,
                Some(Token::AnyText) => latest_star = Some((position, name)),
                Some(token) if take(&mut name).is_some_and(|next| token.admits(next)) => {}
                _ => {
                    let Some((star, after)) = &mut latest_star else { return false };
                    if take(after).is_none() {
                        return false;
                    }
                    (position, name) = (*star, after);
                }
            }
            position += 1;
        }
    }
}

impl Token {
    fn admits(&self, character: char) -> bool {
        let has = |member: &Member| match member {
            Member::Range(range) => range.contains(&character),
            Member::Class(test) => test(character),
        };
        match self {
            Token::AnyText => true,
            Token::Literal(literal) => *literal == character,
            Token::Set { members, negated } => members.iter().any(has) != *negated,
        }
    }
}

fn take(text: &mut &str) -> Option<char> {
    let first = text.chars().next()?;
    *text = &text[first.len_utf8()..];
    Some(first)
}

/// Takes what follows a `[`, unless it is never closed.
fn set(text: &mut &str) -> Option<Token> {
    let unescaped = |rest: &mut &str| take(rest).and_then(|first| if first == '\\' { take(rest) } else { Some(first) });
    let negated = text.starts_with(['!', '^']);
    let (mut members, mut rest) = (Vec::new(), &text[usize::from(negated)..]);
    while members.is_empty() || !rest.starts_with(']') {
        if let Some((name, test)) = CLASSES.iter().find(|(name, _)| rest.starts_with(name)) {
            members.push(Member::Class(*test));
            rest = &rest[name.len()..];
            continue;
        }
        let low = unescaped(&mut rest)?;
        let mut high = low;
        if let Some(after) = rest.strip_prefix('-').filter(|after| !after.starts_with(']')) {
            rest = after;
            high = unescaped(&mut rest)?;
        }
        members.push(Member::Range(low..=high));
    }
    *text = &rest[1..];
    Some(Token::Set { members, negated })
}

type Class = (&'static str, fn(char) -> bool);

const CLASSES: [Class; 12] = [
    ("[:alnum:]", char::is_alphanumeric),
    ("[:alpha:]", char::is_alphabetic),
    ("[:blank:]", |it| it == ' ' || it == '\t'),
    ("[:cntrl:]", char::is_control),
    ("[:digit:]", |it| it.is_ascii_digit()),
    ("[:graph:]", |it| !it.is_control() && !it.is_whitespace()),
    ("[:lower:]", char::is_lowercase),
    ("[:print:]", |it| !it.is_control()),
    ("[:punct:]", |it| it.is_ascii_punctuation()),
    ("[:space:]", char::is_whitespace),
    ("[:upper:]", char::is_uppercase),
    ("[:xdigit:]", |it| it.is_ascii_hexdigit()),
];
