//! A list in XLA.
//!
//! It is a bundle of its facts, its length and its items. The items have the form of one of them, with each tensor in
//! that [stacked](Stacked), so a list can hold optionals and lists too. They are unset until a write shows that form.

use tensorweir_core::op::lowering::{ListFacts, StackLayout, Stacked};

use super::list::item_shape_of;
use crate::support::prelude::*;

pub(super) struct LoweredList<'a, 'b> {
    cx: &'a Lowering<'a, 'b>,
    pub facts: ListFacts,
    /// An `int32` scalar.
    pub len: Item<'b>,
    items: Item<'b>,
}

impl<'a, 'b> LoweredList<'a, 'b> {
    /// A list of `len` unset items, whose `element_shape` is the input with this index.
    pub fn new(cx: &'a Lowering<'a, 'b>, shape_input: usize, len: usize) -> Result<Self> {
        let (dtype, item_shape) = (cx.attr("element_dtype")?, item_shape_of(cx.constant(shape_input)?)?);
        let facts = ListFacts { dtype, item_shape, limit: None, longest: len, has_gaps: len > 0 };
        Ok(LoweredList { cx, facts, len: length(len)?, items: Item::Unset })
    }

    /// A list of the rows of `rows`.
    pub fn from_rows(cx: &'a Lowering<'a, 'b>, shape_input: usize, rows: hlo::Value<'b>) -> Result<Self> {
        let mut list = LoweredList::new(cx, shape_input, count_rows(rows)?)?;
        list.facts.has_gaps = false;
        list.set_rows(rows).map(|()| list)
    }

    /// The first input, which must hold the node's `element_dtype`.
    pub fn input(cx: &'a Lowering<'a, 'b>) -> Result<Self> {
        let [Item::Facts(facts), len, items] = parts_of(&cx.items()[0]) else {
            bail!(Unimplemented, "the input is not a list")
        };
        let dtype = cx.attr("element_dtype").unwrap_or(facts.dtype);
        ensure!(facts.dtype == dtype, InvalidArgument, "the list holds {}, not {dtype}", facts.dtype);
        Ok(LoweredList { cx, facts: ListFacts::clone(facts), len: len.clone(), items: items.clone() })
    }

    pub fn into_outputs(self) -> Vec<Item<'b>> {
        vec![Item::Bundle([Item::Facts(self.facts.into()), self.len, self.items].into())]
    }

    pub fn known_len(&self) -> Result<usize> {
        let len = self.len.known().ok_or_else(|| error!(Unimplemented, "XLA must know the length of the list"))?;
        Ok(len.scalar::<i32>()? as usize)
    }

    fn len_value(&self) -> hlo::Value<'b> {
        self.len.value(self.cx.builder())
    }

    /// Requires the length to be in `least..=most`.
    pub fn require_len(&self, least: usize, most: usize, cause: &str) -> Result<()> {
        match self.known_len() {
            Ok(len) => ensure!((least..=most).contains(&len), InvalidArgument, "{cause}"),
            Err(_) => {
                self.cx.require(self.len_value().ge(least) & self.len_value().le(most.min(self.facts.longest)), cause)
            }
        }
        Ok(())
    }

    /// The input with this index, all of whose elements must be positions in the list.
    pub fn positions(&self, input: usize) -> Result<hlo::Value<'b>> {
        let positions = self.cx.input(input);
        match self.known_len() {
            Ok(len) => self.cx.require_indices(input, len, "position in the list")?,
            Err(_) => self.cx.require(positions.ge(0) & positions.lt(self.len_value()), "the list has no such item"),
        }
        Ok(positions)
    }

    fn add_to_len(&mut self, change: i32) {
        self.len = match self.known_len() {
            Ok(len) => Tensor::from(len as i32 + change).into(),
            Err(_) => (self.len_value() + change).into(),
        };
        self.facts.longest = self
            .facts
            .longest
            .saturating_add_signed(change as isize)
            .min(self.facts.limit.unwrap_or(usize::MAX).max(self.facts.longest));
    }

    pub fn push(&mut self, item: &Item<'b>) -> Result<()> {
        if let Some(limit) = self.facts.limit {
            ensure!(limit > 0, InvalidArgument, "the list is full at 0 items");
            if self.facts.longest >= limit {
                self.require_len(0, limit - 1, &format!("the list is full at {limit} items"))?;
            }
        }
        let position = self.len_value();
        self.add_to_len(1);
        self.set(position, item)
    }

    pub fn pop(&mut self, shape_input: usize) -> Result<Item<'b>> {
        self.require_len(1, usize::MAX, "cannot pop from an empty list")?;
        let item = self.get(self.len_value() - 1, shape_input)?;
        self.add_to_len(-1);
        Ok(item)
    }

    pub fn set(&mut self, position: hlo::Value<'b>, item: &Item<'b>) -> Result<()> {
        item.shape().map_or(Ok(()), |shape| self.check_item(&shape))?;
        self.items = written(&self.items, position.reshape(Shape::SCALAR), item, self.facts.longest.max(1))?;
        Ok(())
    }

    /// An item, of the shape that the input with this index asks for.
    pub fn get(&self, position: hlo::Value<'b>, shape_input: usize) -> Result<Item<'b>> {
        let (position, has_gaps) = (position.reshape(Shape::SCALAR), self.facts.has_gaps);
        if self.facts.dtype == DType::Variant {
            ensure!(!has_gaps, Unimplemented, "XLA has no unset lists or optionals");
        } else if has_gaps || matches!(self.items, Item::Stacked(_)) {
            let each = self.item_shape(shape_input)?;
            if has_gaps {
                return Ok(row_at(self.rows(self.facts.longest.max(1), &each)?, position).into());
            }
        }
        Ok(read(&self.items, position, self.facts.longest.max(1)))
    }

    fn check_item(&self, given: &[usize]) -> Result<()> {
        let own = &self.facts.item_shape;
        ensure!(own.admits(given), InvalidArgument, "the list's items have shape {own}, not {given:?}");
        Ok(())
    }

    /// The shape of the items, as far as it is known.
    pub fn held_shape(&self) -> PartialShape {
        match &self.items {
            Item::Stacked(items) => Shape::from(&items.rows.shape()[1..]).into(),
            _ => self.facts.item_shape.clone(),
        }
    }

    /// The shape of the items, which must fit the `element_shape` that is the input with this index.
    pub fn item_shape(&self, input: usize) -> Result<Shape> {
        let (cx, held) = (self.cx, self.held_shape());
        match held.to_shape() {
            Some(each) if cx.items()[input].known().is_none() && cx.shape(input) == [each.rank()] => {
                let (wanted, sizes) = (cx.input(input).convert(DType::I64), cx.builder().constant(&each[..]));
                cx.require(
                    wanted.eq(-1) | wanted.eq(sizes.convert(DType::I64)),
                    format_args!("the items have shape {each}"),
                );
                Ok(each)
            }
            _ => complete(&held.merge(&item_shape_of(cx.constant(input)?)?)?),
        }
    }

    /// No item at all. Their shape is then what the list and the input with this index declare, whatever the list holds.
    pub fn no_rows(&self, input: usize) -> Result<hlo::Value<'b>> {
        let each = complete(&self.facts.item_shape.merge(&item_shape_of(self.cx.constant(input)?)?)?)?;
        Ok(self.cx.builder().zeros(self.facts.dtype, Shape::from_iter([0].into_iter().chain(each.iter().copied()))))
    }

    /// The first `count` items, which have the shape `each`.
    pub fn rows(&self, count: usize, each: &[usize]) -> Result<hlo::Value<'b>> {
        match &self.items {
            Item::Unset => Ok(self.cx.builder().zeros(self.facts.dtype, [&[count], each].concat())),
            Item::Stacked(items) if items.rows.shape()[1..] == *each => Ok(with_room(items, count).narrow(0, 0..count)),
            _ => bail!(Unimplemented, "XLA needs one shape for all items of a list"),
        }
    }

    fn set_rows(&mut self, rows: hlo::Value<'b>) -> Result<()> {
        self.check_item(&rows.shape()[1..])?;
        self.items = StackLayout { kind: rows.kind(), depth: 1, common: None }.holding(rows).into();
        Ok(())
    }

    /// New items are unset.
    pub fn resize(&mut self, len: usize) -> Result<()> {
        let old = self.known_len().ok();
        if old.is_none_or(|old| old < len) {
            self.facts.has_gaps = true;
            if !matches!(self.items, Item::Unset) {
                let rows = self.rows(len, &complete(&self.held_shape())?)?;
                let is_kept = self.cx.builder().iota(DType::I32, rows.shape(), 0).lt(self.len_value());
                self.set_rows(is_kept.select(rows, 0))?;
            }
        }
        (self.len, self.facts.longest) = (length(len)?, len);
        Ok(())
    }

    /// Lengthens the list to have the positions that are the input with this index.
    pub fn reach(&mut self, input: usize) -> Result<()> {
        let needed = self.cx.ints(input)?.into_iter().map(|position| position + 1).fold(0, i64::max) as usize;
        self.resize(needed.max(self.known_len()?))
    }

    /// Sets the items at the positions that are the input with this index to the rows of `rows`.
    pub fn scatter(&mut self, rows: hlo::Value<'b>, input: usize) -> Result<()> {
        let (count, given) = (count_rows(rows)?, self.cx.shape(input));
        ensure!(given == [count], InvalidArgument, "there are {count} rows for indices of shape {given}");
        if count == 0 {
            return Ok(());
        }
        let all = self.rows(self.facts.longest, &rows.shape()[1..])?;
        let points = crate::array::scatter_nd::last_of_equals(self.positions(input)?.expand_dims(1), &all.shape());
        self.set_rows(all.scatter_nd(points, rows, |_, new| new))
    }
}

/// Nothing, if the item is not a bundle.
pub(super) fn parts_of<'i, 'b>(item: &'i Item<'b>) -> &'i [Item<'b>] {
    if let Item::Bundle(parts) = item { parts } else { &[] }
}

pub(super) fn complete(shape: &PartialShape) -> Result<Shape> {
    shape.to_shape().ok_or_else(|| error!(Unimplemented, "XLA must know all of the element shape {shape}"))
}

fn length<'b>(len: usize) -> Result<Item<'b>> {
    Ok(crate::array::ints::index_tensor(DType::I32, [], &[len])?.into())
}

fn count_rows(rows: hlo::Value<'_>) -> Result<usize> {
    rows.shape().first().copied().ok_or_else(|| error!(InvalidArgument, "a scalar has no rows to take apart"))
}

fn with_room<'b>(items: &Stacked<'b>, count: usize) -> hlo::Value<'b> {
    let mut layout = items.layout.clone();
    layout.kind.shape[0] = layout.kind.shape[0].max(count);
    layout.padded(items.rows)
}

fn corner<'b>(rows: hlo::Value<'b>, position: hlo::Value<'b>) -> Vec<hlo::Value<'b>> {
    std::iter::once(position).chain(std::iter::repeat_n(position.like(0), rows.rank() - 1)).collect()
}

pub(super) fn row_at<'b>(rows: hlo::Value<'b>, position: hlo::Value<'b>) -> hlo::Value<'b> {
    let each = &rows.shape()[1..];
    rows.dynamic_slice(&corner(rows, position), [&[1], each].concat()).reshape(each)
}

pub(super) fn with_row<'b>(rows: hlo::Value<'b>, position: hlo::Value<'b>, row: hlo::Value<'b>) -> hlo::Value<'b> {
    rows.dynamic_update(row.expand_dims(0), &corner(rows, position))
}

/// An item that is set, of a list that has `count` at most.
fn read<'b>(items: &Item<'b>, position: hlo::Value<'b>, count: usize) -> Item<'b> {
    match items {
        Item::Bundle(parts) => Item::Bundle(parts.iter().map(|part| read(part, position, count)).collect()),
        Item::Stacked(items) => {
            let (row, common) = (row_at(with_room(items, count), position), items.layout.common.clone());
            match items.layout.depth - 1 {
                0 => common.map_or(row.into(), Item::from),
                depth => StackLayout { kind: row.kind(), depth, common }.holding(row).into(),
            }
        }
        same_in_all => same_in_all.clone(),
    }
}

/// `items` with room for `count`, and with one of them replaced.
fn written<'b>(items: &Item<'b>, position: hlo::Value<'b>, item: &Item<'b>, count: usize) -> Result<Item<'b>> {
    let builder = position.builder();
    Ok(match (items, item) {
        (Item::Bundle(_) | Item::Unset, Item::Bundle(parts)) | (Item::Bundle(parts), Item::Unset) => {
            let sides = [items, item].map(parts_of);
            let fits = sides.iter().all(|side| side.is_empty() || side.len() == parts.len());
            ensure!(fits, Unimplemented, "XLA needs one form for all items of a list");
            let part = |index| {
                let [items, item] = sides.map(|side| side.get(index).cloned().unwrap_or(Item::Unset));
                written(&items, position, &item, count)
            };
            Item::Bundle((0..parts.len()).map(part).collect::<Result<_>>()?)
        }
        (Item::Stacked(old), Item::Unset) => {
            let rows = with_room(old, count);
            let rows = with_row(rows, position, builder.zeros(rows.dtype(), &rows.shape()[1..]));
            StackLayout { kind: rows.kind(), ..old.layout.clone() }.holding(rows).into()
        }
        (only, Item::Unset) | (Item::Unset, only @ (Item::Facts(_) | Item::Variable(_))) => only.clone(),
        (Item::Facts(a), Item::Facts(b)) => Item::Facts(a.joined(b)?.into()),
        (Item::Variable(a), Item::Variable(b)) if a == b => item.clone(),
        (Item::Unset | Item::Stacked(_), Item::Constant(_) | Item::Array(_) | Item::Stacked(_)) => {
            let (row, depth, common) = match item {
                Item::Stacked(inner) => (inner.rows, inner.layout.depth + 1, inner.layout.common.clone()),
                _ => (item.value(builder), 1, item.known().cloned()),
            };
            let kind = hlo::Type::new(row.dtype(), [&[count], &row.shape()[..]].concat());
            let layout = StackLayout { kind, depth, common };
            let Item::Stacked(old) = items else {
                let rows = with_row(builder.zeros(row.dtype(), &layout.kind.shape), position, row);
                return Ok(Stacked { layout, rows, sole_row: (depth == 1).then_some([position, row]) }.into());
            };
            let layout = layout.joined(&old.layout)?;
            let of_row = StackLayout { kind: hlo::Type::new(row.dtype(), &layout.kind.shape[1..]), ..layout.clone() };
            layout.holding(with_row(layout.padded(old.rows), position, of_row.padded(row))).into()
        }
        _ => bail!(Unimplemented, "XLA needs one form for all items of a list"),
    })
}
