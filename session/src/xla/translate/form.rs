//! What the items of several paths have in common where those join.

use tensorweir_core::hlo::{Builder, Type, Value};
use tensorweir_core::op::Item;
use tensorweir_core::op::lowering::{ListFacts, StackLayout};
use tensorweir_core::{Result, bail, ensure};

use crate::xla::signature::is_same_constant;

pub(super) enum Form<'b> {
    /// The same on every path, so the branch or the loop need not carry it.
    Fixed(Item<'b>),
    Carried(Type),
    Bundle(Vec<Form<'b>>),
    /// The items of a list, carried with room for those of every path.
    Stacked(StackLayout),
    /// The facts of a list over all paths, and the greatest length that it has where a loop's body starts.
    Facts {
        joined: ListFacts,
        longest_at_start: usize,
    },
}

fn type_of(item: &Item<'_>) -> Result<Type> {
    match item {
        Item::Constant(value) => Ok(Type::of(value)),
        Item::Array(value) => Ok(value.kind()),
        _ => bail!(Unimplemented, "XLA cannot choose between variables, or between lists of different kinds"),
    }
}

impl<'b> Form<'b> {
    pub fn of(item: &Item<'b>) -> Form<'b> {
        match item {
            Item::Bundle(parts) => Form::Bundle(parts.iter().map(Form::of).collect()),
            Item::Facts(facts) => Form::Facts { joined: ListFacts::clone(facts), longest_at_start: facts.longest },
            other => Form::Fixed(other.clone()),
        }
    }

    /// Widens the form to cover the item of another path, and says whether that has changed it.
    pub fn admit(&mut self, item: &Item<'b>) -> Result<bool> {
        *self = match (&mut *self, item) {
            (Form::Fixed(Item::Constant(a)), Item::Constant(b)) if is_same_constant(a, b) => return Ok(false),
            (Form::Fixed(Item::Array(a)), Item::Array(b)) if a.id() == b.id() => return Ok(false),
            (Form::Fixed(Item::Variable(a)), Item::Variable(b)) if a == b => return Ok(false),
            (Form::Fixed(Item::Stacked(a)), Item::Stacked(b))
                if a.rows.id() == b.rows.id() && a.layout.common.is_some() <= b.layout.common.is_some() =>
            {
                return Ok(false);
            }
            (Form::Fixed(Item::Stacked(a)), Item::Stacked(b)) => Form::Stacked(a.layout.joined(&b.layout)?),
            (Form::Stacked(own), Item::Stacked(other)) => {
                let joined = own.joined(&other.layout)?;
                if joined.kind == own.kind && joined.common.is_some() == own.common.is_some() {
                    return Ok(false);
                }
                Form::Stacked(joined)
            }
            (Form::Facts { joined, .. }, Item::Facts(other)) => {
                let old = std::mem::replace(joined, joined.joined(other)?);
                return Ok(ListFacts { longest: joined.longest, ..old } != *joined);
            }
            // An array that only one path has was computed on that path, and cannot be reached from the others.
            (Form::Fixed(Item::Array(value)), Item::Unset) => Form::Carried(value.kind()),
            (Form::Fixed(Item::Unset), Item::Array(value)) => Form::Carried(value.kind()),
            (Form::Fixed(Item::Stacked(own)), Item::Unset) => Form::Stacked(own.layout.clone()),
            (Form::Fixed(_) | Form::Carried(_) | Form::Stacked(_) | Form::Facts { .. }, Item::Unset) => {
                return Ok(false);
            }
            (Form::Fixed(Item::Unset), other) => {
                let mut form = Form::of(other);
                form.admit(&Item::Unset)?;
                form
            }
            (Form::Bundle(forms), Item::Unset) => {
                return forms.iter_mut().try_fold(false, |changed, form| Ok(form.admit(item)? | changed));
            }
            (Form::Bundle(forms), Item::Bundle(parts)) if forms.len() == parts.len() => {
                return forms
                    .iter_mut()
                    .zip(parts.iter())
                    .try_fold(false, |changed, (form, part)| Ok(form.admit(part)? | changed));
            }
            (Form::Bundle(_) | Form::Stacked(_) | Form::Facts { .. }, _) => {
                bail!(Unimplemented, "XLA cannot choose between lists of different kinds")
            }
            (Form::Carried(kind), other) => return check_same(kind, &type_of(other)?).map(|()| false),
            (Form::Fixed(own), other) => {
                check_same(&type_of(own)?, &type_of(other)?)?;
                Form::Carried(type_of(own)?)
            }
        };
        Ok(true)
    }

    pub fn carried_types(&self) -> Vec<Type> {
        match self {
            Form::Fixed(_) | Form::Facts { .. } => Vec::new(),
            Form::Carried(kind) | Form::Stacked(StackLayout { kind, .. }) => vec![kind.clone()],
            Form::Bundle(forms) => forms.iter().flat_map(Form::carried_types).collect(),
        }
    }

    /// The values to carry for an item that the form covers.
    pub fn take_apart(&self, item: &Item<'b>, builder: &'b Builder) -> Vec<Value<'b>> {
        match (self, item) {
            (Form::Fixed(_) | Form::Facts { .. }, _) => Vec::new(),
            (Form::Stacked(layout), Item::Stacked(own)) => vec![layout.padded(own.rows)],
            (Form::Carried(kind), Item::Unset) | (Form::Stacked(StackLayout { kind, .. }), _) => {
                vec![builder.zeros(kind.dtype, &kind.shape)]
            }
            (Form::Carried(_), _) => vec![item.value(builder)],
            (Form::Bundle(forms), Item::Bundle(parts)) => {
                forms.iter().zip(parts.iter()).flat_map(|(form, part)| form.take_apart(part, builder)).collect()
            }
            (Form::Bundle(forms), _) => forms.iter().flat_map(|form| form.take_apart(&Item::Unset, builder)).collect(),
        }
    }

    pub fn put_together(&self, carried: &mut dyn Iterator<Item = Value<'b>>) -> Item<'b> {
        match self {
            Form::Fixed(item) => item.clone(),
            Form::Carried(_) => carried.next().map_or(Item::Unset, Item::Array),
            Form::Bundle(forms) => Item::Bundle(forms.iter().map(|form| form.put_together(carried)).collect()),
            Form::Stacked(layout) => carried.next().map_or(Item::Unset, |rows| layout.holding(rows).into()),
            Form::Facts { joined, longest_at_start } => {
                Item::Facts(ListFacts { longest: *longest_at_start, ..joined.clone() }.into())
            }
        }
    }

    /// The fields of each [`Form::Facts`].
    pub fn lists(&mut self) -> Vec<(&mut ListFacts, &mut usize)> {
        match self {
            Form::Facts { joined, longest_at_start } => vec![(joined, longest_at_start)],
            Form::Bundle(forms) => forms.iter_mut().flat_map(Form::lists).collect(),
            _ => Vec::new(),
        }
    }

    /// The results of a branch or a loop, whose lists may be as long as on any path.
    pub fn into_results(mut self, carried: Vec<Value<'b>>) -> Item<'b> {
        self.lists().into_iter().for_each(|(joined, longest_at_start)| *longest_at_start = joined.longest);
        self.put_together(&mut carried.into_iter())
    }
}

fn check_same(a: &Type, b: &Type) -> Result<()> {
    let (Type { dtype, shape }, Type { dtype: other_dtype, shape: other_shape }) = (a, b);
    ensure!(
        a == b,
        Unimplemented,
        "XLA needs one shape where a value is now {dtype}{shape} and now {other_dtype}{other_shape}"
    );
    Ok(())
}
