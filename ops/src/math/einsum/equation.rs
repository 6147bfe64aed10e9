//! Reading an equation, and matching its letters with the axes of operands.

use crate::support::prelude::*;

/// Within a term, the ellipsis is this one character.
pub(super) const ELLIPSIS: char = '.';

pub(super) struct Equation {
    pub operands: Vec<String>,
    pub output: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Label {
    Letter(char),
    /// An axis within the ellipsis, counted from its end.
    Broadcast(usize),
}

/// The label of every axis, and the size of every label.
pub(super) struct Axes {
    pub operands: Vec<Vec<Label>>,
    pub output: Vec<Label>,
    sizes: Vec<(Label, Dim)>,
}

impl Axes {
    pub fn size(&self, label: Label) -> Dim {
        self.sizes.iter().find(|(other, _)| *other == label).map_or(Dim::UNKNOWN, |&(_, size)| size)
    }

    fn record(&mut self, label: Label, size: Dim) -> Result<()> {
        let Some((_, known)) = self.sizes.iter_mut().find(|(other, _)| *other == label) else {
            self.sizes.push((label, size));
            return Ok(());
        };
        *known = match label {
            Label::Letter(letter) => known.merge(size).map_err(|error| error.context(format!("axis {letter}")))?,
            Label::Broadcast(_) => PartialShape::new([*known]).broadcast(&PartialShape::new([size]))?.dim(0),
        };
        Ok(())
    }
}

impl Equation {
    pub fn of(attrs: &Attrs) -> Result<Equation> {
        let (text, count): (String, usize) = (attrs.get("equation")?, attrs.get("N")?);
        let Some((operands, output)) = text.split_once("->") else {
            bail!(InvalidArgument, "equation {text:?} has no \"->\"");
        };
        let term = |written: &str| {
            let is_plain = !written.replacen("...", "", 1).contains([ELLIPSIS, ',', '-', '>']);
            ensure!(is_plain, InvalidArgument, "cannot read {written:?} in equation {text:?}");
            Ok(written.replace("...", "."))
        };
        let (operands, output) = (operands.split(',').map(term).collect::<Result<Vec<_>>>()?, term(output)?);
        ensure!(operands.len() == count, InvalidArgument, "equation {text:?} does not have {count} operands");
        ensure!(count <= 2, InvalidArgument, "equation {text:?} has more than two operands");
        let is_new = |&letter: &char| letter != ELLIPSIS && !operands.iter().any(|term| term.contains(letter));
        if let Some(letter) = output.chars().find(is_new) {
            bail!(InvalidArgument, "no operand of equation {text:?} has axis {letter}");
        }
        Ok(Equation { operands, output })
    }

    pub fn output_of_unknown_sizes(&self) -> PartialShape {
        let rank = letter_count(&self.output);
        if self.output.contains(ELLIPSIS) { PartialShape::UNKNOWN } else { PartialShape::of_rank(rank) }
    }

    pub fn resolve(&self, shapes: &[&[Dim]]) -> Result<Axes> {
        let (mut axes, mut widest) = (Axes { operands: Vec::new(), output: Vec::new(), sizes: Vec::new() }, 0);
        for (term, dims) in self.operands.iter().zip(shapes) {
            let hidden = dims.len().checked_sub(letter_count(term)).filter(|&n| n == 0 || term.contains(ELLIPSIS));
            let hidden = hidden.ok_or_else(|| error!(InvalidArgument, "{:?} does not fit {dims:?}", written(term)))?;
            let labels = labels_of(term, hidden);
            labels.iter().zip(*dims).try_for_each(|(&label, &size)| axes.record(label, size))?;
            axes.operands.push(labels);
            widest = widest.max(hidden);
        }
        let has_room = widest == 0 || self.output.contains(ELLIPSIS);
        ensure!(has_room, InvalidArgument, "the result needs an ellipsis for {widest} axes");
        axes.output = labels_of(&self.output, widest);
        Ok(axes)
    }
}

pub(super) fn letter_count(term: &str) -> usize {
    term.chars().filter(|&letter| letter != ELLIPSIS).count()
}

/// With the ellipsis spelled out again.
pub(super) fn written(terms: &str) -> String {
    terms.replace(ELLIPSIS, "...")
}

fn labels_of(term: &str, hidden: usize) -> Vec<Label> {
    let mut labels = Vec::new();
    for letter in term.chars() {
        match letter {
            ELLIPSIS => labels.extend((0..hidden).rev().map(Label::Broadcast)),
            _ => labels.push(Label::Letter(letter)),
        }
    }
    labels
}

/// The first occurrence of each item.
pub(super) fn distinct<T: Copy + PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}
