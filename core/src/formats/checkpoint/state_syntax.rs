//! As much of the protocol buffer text format as a flat message of strings and numbers can use.

use crate::{Result, error};

pub enum Value {
    Text(String),
    Number(f64),
}

/// A string literal for `text`.
pub fn quoted(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_ascii_control() => format!("\\{:03o}", character as u8),
        _ => character.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// The names and values in order, with a list given as one pair for each item.
pub fn parse_fields(text: &[u8]) -> Result<Vec<(&str, Value)>> {
    let mut parser = Parser { rest: text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text) };
    parser.fields().ok_or_else(|| {
        let line = text[..text.len() - parser.rest.len()].split(|&byte| byte == b'\n').count();
        error!(DataLoss, "line {line} is not of the form name: \"value\"")
    })
}

struct Parser<'a> {
    rest: &'a [u8],
}

impl<'a> Parser<'a> {
    fn fields(&mut self) -> Option<Vec<(&'a str, Value)>> {
        let mut fields = Vec::new();
        while self.peek().is_some() {
            let name = self.word()?;
            self.eat(b":")?;
            if self.eat(b"[").is_some() {
                while self.eat(b"]").is_none() {
                    fields.push((name, self.value()?));
                    self.eat(b",");
                }
            } else {
                fields.push((name, self.value()?));
            }
            self.eat(b",;");
        }
        Some(fields)
    }

    fn value(&mut self) -> Option<Value> {
        if !matches!(self.peek()?, b'"' | b'\'') {
            return self.word()?.parse().ok().map(Value::Number);
        }
        let mut text = Vec::new();
        // Adjacent literals are one string.
        while let Some(quote) = self.eat(b"\"'") {
            loop {
                match self.next_in_line()? {
                    byte if byte == quote => break,
                    b'\\' => self.escape(&mut text)?,
                    byte => text.push(byte),
                }
            }
        }
        String::from_utf8(text).ok().map(Value::Text)
    }

    fn escape(&mut self, text: &mut Vec<u8>) -> Option<()> {
        if let Some(octal) = self.digits(8, 3) {
            text.push(octal.try_into().ok()?);
            return Some(());
        }
        match self.next_in_line()? {
            b'x' => text.push(self.digits(16, 2)? as u8),
            b'u' => text.extend(char::from_u32(self.digits(16, 4)?)?.to_string().bytes()),
            b'U' => text.extend(char::from_u32(self.digits(16, 8)?)?.to_string().bytes()),
            letter => {
                let position = b"abfnrtv?\\'\"".iter().position(|&known| known == letter)?;
                text.push(b"\x07\x08\x0c\n\r\t\x0b?\\'\""[position]);
            }
        }
        Some(())
    }

    fn digits(&mut self, radix: u32, most: usize) -> Option<u32> {
        let count = self.rest.iter().take(most).take_while(|&&byte| char::from(byte).is_digit(radix)).count();
        u32::from_str_radix(str::from_utf8(self.rest.split_off(..count)?).ok()?, radix).ok()
    }

    fn word(&mut self) -> Option<&'a str> {
        let word = self.take_while(|byte| byte.is_ascii_alphanumeric() || b"_.+-".contains(&byte));
        str::from_utf8(word).ok().filter(|word| !word.is_empty())
    }

    fn next_in_line(&mut self) -> Option<u8> {
        self.rest.first().filter(|&&byte| byte != b'\n')?;
        self.rest.split_off_first().copied()
    }

    /// Takes the next token if it is one of `marks`.
    fn eat(&mut self, marks: &[u8]) -> Option<u8> {
        self.peek().filter(|byte| marks.contains(byte))?;
        self.rest.split_off_first().copied()
    }

    /// Skips white space and comments.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            match self.rest.first() {
                Some(b'#') => self.take_while(|byte| byte != b'\n'),
                next => return next.copied(),
            };
        }
    }

    fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take_while(|&&byte| accept(byte)).count());
        self.rest = rest;
        taken
    }
}
