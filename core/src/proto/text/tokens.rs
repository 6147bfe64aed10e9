//! The words, strings and marks of the text format.

use std::fmt::Display;

use crate::{Error, Result, error};

pub struct Tokens<'a> {
    text: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Tokens<'a> {
        Tokens { text, rest: text }
    }

    /// The offset of the next token.
    pub fn position(&mut self) -> usize {
        self.peek();
        self.offset()
    }

    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub fn error_at(&self, position: usize, cause: impl Display) -> Error {
        let before = String::from_utf8_lossy(&self.text[..position]);
        let (line, column) = (before.split('\n').count(), before.chars().rev().take_while(|&c| c != '\n').count() + 1);
        error!(InvalidArgument, "line {line}, column {column}: {cause}")
    }

    /// The error for a next token that is not `wanted`.
    pub fn expected(&mut self, wanted: impl Display) -> Error {
        let position = self.position();
        let next = String::from_utf8_lossy(&self.rest[..self.rest.len().min(4)]).chars().next();
        let found = match (self.word(), next) {
            (Some(word), _) => format!("{:?}", &word[..word.len().min(40)]),
            (None, Some(character)) => format!("{character:?}"),
            (None, None) => "the end of the file".to_owned(),
        };
        self.error_at(position, format_args!("expected {wanted}, found {found}"))
    }

    /// Skips white space and comments.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            self.take_while(|byte| byte.is_ascii_whitespace() || byte == 0x0b);
            match self.rest.first() {
                Some(b'#') => self.take_while(|byte| byte != b'\n' && byte != b'\r'),
                next => return next.copied(),
            };
        }
    }

    /// Takes the next token if it is one of `marks`.
    pub fn eat(&mut self, marks: &[u8]) -> Option<u8> {
        self.peek().filter(|byte| marks.contains(byte))?;
        self.rest.split_off_first().copied()
    }

    /// A name or a number.
    pub fn word(&mut self) -> Option<&'a str> {
        self.peek();
        let word = self.take_while(|byte| byte.is_ascii_alphanumeric() || b"_.+-".contains(&byte));
        str::from_utf8(word).ok().filter(|word| !word.is_empty())
    }

    /// What stands between a `[` that has been taken and its `]`.
    pub fn bracketed_name(&mut self) -> Result<String> {
        let mut name = String::new();
        while self.eat(b"]").is_none() {
            let part = self.eat(b"/").map(|_| "/").or_else(|| self.word());
            name += part.ok_or_else(|| self.expected("']'"))?;
        }
        Ok(name)
    }

    pub fn at_string(&mut self) -> bool {
        matches!(self.peek(), Some(b'"' | b'\''))
    }

    /// Adjacent literals, which are one string.
    pub fn string(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(quote) = self.eat(b"\"'") {
            let start = self.offset() - 1;
            loop {
                bytes.extend_from_slice(self.take_while(|byte| byte != quote && byte != b'\\' && byte != b'\n'));
                let position = self.offset();
                match self.rest.split_off_first() {
                    Some(b'\\') => self.escape(&mut bytes).ok_or_else(|| {
                        self.error_at(position, "this escape is not valid; a backslash itself is written \\\\")
                    })?,
                    Some(&byte) if byte == quote => break,
                    _ => return Err(self.error_at(start, "this string is not closed on its line")),
                }
            }
        }
        Ok(bytes)
    }

    fn escape(&mut self, bytes: &mut Vec<u8>) -> Option<()> {
        if let Some(octal) = self.digits(8, 3) {
            bytes.push(octal.try_into().ok()?);
            return Some(());
        }
        match *self.rest.split_off_first()? {
            b'x' | b'X' => bytes.push(self.digits(16, 2)? as u8),
            b'u' => bytes.extend(self.utf16_escape()?.to_string().bytes()),
            b'U' => bytes.extend(char::from_u32(self.digits(16, 8)?)?.to_string().bytes()),
            letter => {
                let position = b"abfnrtv?\\'\"".iter().position(|&known| known == letter)?;
                bytes.push(b"\x07\x08\x0c\n\r\t\x0b?\\'\""[position]);
            }
        }
        Some(())
    }

    fn utf16_escape(&mut self) -> Option<char> {
        let first = self.digits(16, 4)?;
        char::from_u32(first).or_else(|| {
            self.rest = self.rest.strip_prefix(b"\\u")?;
            char::decode_utf16([first as u16, self.digits(16, 4)? as u16]).next()?.ok()
        })
    }

    fn digits(&mut self, radix: u32, most: usize) -> Option<u32> {
        let digits = self.rest.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        let (count, value) = digits.fold((0, 0), |(count, value), digit| (count + 1, value * radix + digit));
        self.rest = &self.rest[count..];
        (count > 0).then_some(value)
    }

    fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take_while(|&&byte| accept(byte)).count());
        self.rest = rest;
        taken
    }
}
