//! Stages that gather elements into small datasets.

use std::collections::{BTreeMap, VecDeque};

use tensorweir_core::proto::PortableVariant;
use tensorweir_core::{Code, Variant};

use super::memory::Indexed;
use super::prelude::*;

pub(crate) static OPS: &[&Op] = &[
    &WINDOW,
    &GROUP_BY_WINDOW,
    &GROUP_BY_WINDOW.renamed("ExperimentalGroupByWindowDataset").attrs(GROUP_ATTRS.split_at(8).0),
];

/// A window is held as its tensors, so that it can be part of a saved position.
const WINDOW_TYPE: &str = "tensorweir::Window";

/// The dataset of a variant that holds a window.
pub(crate) fn stage_of_window(variant: &Variant) -> Option<Stage> {
    let window = PortableVariant::of(variant, WINDOW_TYPE).ok()?;
    Some(stage_of_items(window.tensors.iter().map(|tensor| vec![tensor.clone()]).collect()))
}

fn stage_of_items(items: Vec<Item>) -> Stage {
    let count = items.len() as u64;
    let item = Arc::new(move |index: u64| Ok(items[index as usize].clone()));
    Stage::source("window_elements", Cardinality::Finite(count), move |_| {
        Ok(Indexed::new(count, Arc::clone(&item) as _))
    })
}

pub(crate) static WINDOW: Op = dataset_op("WindowDataset")
    .inputs(&["input_dataset: variant", "size: int64", "shift: int64", "stride: int64", "drop_remainder: bool"])
    .kernel(|setup| {
        Recipe::kernel(setup, "window", |mut recipe| {
            let (input, size) = (recipe.stage(0)?, recipe.count(1, "size", 1)?);
            let (shift, stride) = (recipe.count(2, "shift", 1)?, recipe.count(3, "stride", 1)?);
            let span = (size - 1).saturating_mul(stride).saturating_add(1);
            let least = if recipe.scalar(4, "drop_remainder")? { span } else { 1 };
            let windows = |count: u64| count.checked_sub(least as u64).map_or(0, |rest| rest / shift as u64 + 1);
            recipe.finish(input.cardinality().map(windows), move |cx| {
                Ok(Window { input: input.open(cx)?, buffer: VecDeque::new(), span, least, shift, stride })
            })
        })
    });

struct Window {
    input: Reader,
    /// A failure spoils every window that it is in.
    buffer: VecDeque<Result<Item>>,
    /// From a full window's first element to its last.
    span: usize,
    least: usize,
    shift: usize,
    stride: usize,
}

impl Window {
    fn pull(&mut self) -> Result<Option<Result<Item>>> {
        match self.input.next() {
            Err(error) if error.code() == Code::Cancelled => Err(error),
            next => Ok(next.transpose()),
        }
    }
}

impl Cursor for Window {
    fn next(&mut self) -> Next {
        while self.buffer.len() < self.span {
            let Some(item) = self.pull()? else { break };
            self.buffer.push_back(item);
        }
        if self.buffer.len() < self.least {
            return Ok(None);
        }
        let items: Result<Vec<Item>> = self.buffer.iter().step_by(self.stride).cloned().collect();
        for _ in 0..self.shift {
            if self.buffer.pop_front().is_none() && self.pull()?.is_none() {
                break;
            }
        }
        let items = items?;
        let window = |position: usize| {
            let tensors = items.iter().filter_map(|item| item.get(position).cloned()).collect();
            Variant::new(PortableVariant { type_name: WINDOW_TYPE.into(), metadata: Bytes::new(), tensors }).into()
        };
        Ok(Some((0..items[0].len()).map(window).collect()))
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.buffer)?;
        self.input.transfer(tape)
    }
}

const GROUP_ATTRS: &[Attr] = &[
    Attr::function("key_func"),
    Attr::function("reduce_func"),
    Attr::function("window_size_func"),
    Attr::dtypes("Tkey_func_other_arguments", DTypes::ANY),
    Attr::dtypes("Treduce_func_other_arguments", DTypes::ANY),
    Attr::dtypes("Twindow_size_func_other_arguments", DTypes::ANY),
    TYPES,
    SHAPES,
    METADATA,
];

pub(crate) static GROUP_BY_WINDOW: Op = dataset_op("GroupByWindowDataset")
    .inputs(&[
        "input_dataset: variant",
        "key_func_other_arguments: Tkey_func_other_arguments",
        "reduce_func_other_arguments: Treduce_func_other_arguments",
        "window_size_func_other_arguments: Twindow_size_func_other_arguments",
    ])
    .attrs(GROUP_ATTRS)
    .kernel(|setup| {
        let function = |name: &str| -> Result<_> {
            Ok((Function::of(setup, name)?, setup.attr::<Vec<DType>>(&format!("T{name}_other_arguments"))?.len()))
        };
        let functions = [function("key_func")?, function("reduce_func")?, function("window_size_func")?];
        Recipe::kernel(setup, "group_by_window", move |mut recipe| {
            let (input, mut end) = (recipe.stage(0)?, 1);
            let functions = functions.each_ref().map(|(function, captured)| {
                end += captured;
                recipe.closure(function, end - captured..end)
            });
            let is_endless = input.cardinality() == Cardinality::Infinite;
            recipe.finish(if is_endless { Cardinality::Infinite } else { Cardinality::Unknown }, move |cx| {
                let ([key_of, reduce, size_of], input) = (functions.clone(), input.open(cx)?);
                Ok(Groups { cx: cx.clone(), input, key_of, reduce, size_of, groups: BTreeMap::new(), current: None })
            })
        })
    });

struct Groups {
    cx: Context,
    input: Reader,
    key_of: Arc<Closure>,
    reduce: Arc<Closure>,
    size_of: Arc<Closure>,
    /// For each key the size of its windows, and the elements that wait.
    groups: BTreeMap<i64, (usize, Vec<Item>)>,
    /// The key and the elements of the window that is being given out, and what was made of them.
    current: Option<(i64, Vec<Item>, Reader)>,
}

impl Groups {
    /// The key of the next full window. When the input has ended, those that are not full follow by rising key.
    fn fill(&mut self) -> Result<Option<i64>> {
        while let Some(item) = self.input.next()? {
            let key: i64 = self.key_of.scalar(item.clone(), &self.cx)?;
            let size = match self.groups.get(&key) {
                Some(&(size, _)) => size,
                None => self.size_of.scalar::<i64>(vec![key.into()], &self.cx)?.try_into().unwrap_or(0),
            };
            ensure!(size > 0, InvalidArgument, "the window size for key {key} must be at least 1");
            let (_, items) = self.groups.entry(key).or_insert((size, Vec::new()));
            items.push(item);
            if items.len() >= size {
                return Ok(Some(key));
            }
        }
        self.groups.retain(|_, (_, items)| !items.is_empty());
        Ok(self.groups.keys().next().copied())
    }

    fn begin(&mut self, key: i64, items: Vec<Item>) -> Result<()> {
        let reduced = self.reduce.stage(vec![key.into(), stage_of_items(items.clone()).into_tensor()], &self.cx)?;
        self.current = Some((key, items, reduced.open(&self.cx.nested())?));
        Ok(())
    }
}

impl Cursor for Groups {
    fn next(&mut self) -> Next {
        loop {
            if let Some((_, _, reduced)) = &mut self.current {
                match reduced.next()? {
                    None => self.current = None,
                    item => return Ok(item),
                }
            }
            let Some(key) = self.fill()? else { return Ok(None) };
            let items = std::mem::take(&mut self.groups.entry(key).or_default().1);
            self.begin(key, items)?;
        }
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        let keys = tape.value(Vec::from_iter(self.groups.keys().copied()))?;
        for key in keys {
            let (size, items) = self.groups.entry(key).or_default();
            tape.field(size)?;
            tape.field(items)?;
        }
        if let Some(key) = tape.value(self.current.as_ref().map(|current| current.0))? {
            let items = tape.value(self.current.as_ref().map(|current| current.1.clone()).unwrap_or_default())?;
            if tape.is_restoring() {
                self.begin(key, items)?;
            }
        }
        self.current.iter_mut().try_for_each(|(_, _, reduced)| reduced.transfer(tape))?;
        self.input.transfer(tape)
    }
}
