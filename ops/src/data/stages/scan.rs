//! Stages that remember something of the elements before.

use std::collections::BTreeSet;

use tensorweir_core::Code;

use super::map::PRESERVES_COUNT;
use super::prelude::*;

pub(crate) static OPS: &[&Op] = &[
    &SCAN,
    &SCAN.renamed("ExperimentalScanDataset").attrs(&[
        FUNCTION,
        STATE_TYPES,
        CAPTURED_TYPES,
        TYPES,
        SHAPES,
        PRESERVES_COUNT,
    ]),
    &UNIQUE,
    &UNIQUE.renamed("ExperimentalUniqueDataset").attrs(&[TYPES, SHAPES]),
    &ASSERT_CARDINALITY,
];

pub(crate) const STATE_TYPES: Attr = Attr::dtypes("Tstate", DTypes::ANY);

pub(crate) static SCAN: Op = dataset_op("ScanDataset")
    .inputs(&["input_dataset: variant", "initial_state: Tstate", "other_arguments: Targuments"])
    .attrs(&[
        FUNCTION,
        STATE_TYPES,
        CAPTURED_TYPES,
        TYPES,
        SHAPES,
        PRESERVES_COUNT,
        Attr::flag("use_default_device", true),
        METADATA,
    ])
    .kernel(|setup| {
        let (function, preserves_count): (_, bool) = (Function::of(setup, "f")?, setup.attr("preserve_cardinality")?);
        let captured = 1 + setup.attr::<Vec<DType>>("Tstate")?.len();
        Recipe::kernel(setup, "scan", move |mut recipe| {
            let (input, state) = (recipe.stage(0)?, recipe.tensors(1..captured));
            let function = recipe.closure(&function, captured..recipe.input_count());
            recipe.finish(if preserves_count { input.cardinality() } else { Cardinality::Unknown }, move |cx| {
                let (input, function) = (input.open(cx)?, Arc::clone(&function));
                Ok(Scan { cx: cx.clone(), input, function, state: state.clone(), preserves_count })
            })
        })
    });

struct Scan {
    cx: Context,
    input: Reader,
    function: Arc<Closure>,
    state: Item,
    preserves_count: bool,
}

impl Cursor for Scan {
    fn next(&mut self) -> Next {
        let Some(item) = self.input.next()? else { return Ok(None) };
        let mut results = match self.function.call(self.state.iter().cloned().chain(item).collect(), &self.cx) {
            Err(error) if error.code() == Code::OutOfRange => {
                ensure!(!self.preserves_count, InvalidArgument, "the function ran out of data: {}", error.message());
                return Ok(None);
            }
            results => results?,
        };
        ensure!(results.len() > self.state.len(), InvalidArgument, "the function must give a state and an element");
        let item = results.split_off(self.state.len());
        self.state = results;
        Ok(Some(item))
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.state)?;
        self.input.transfer(tape)
    }
}

static UNIQUE: Op = dataset_op("UniqueDataset").inputs(&["input_dataset: variant"]).kernel(|setup| {
    let dtypes: Vec<DType> = setup.attr("output_types")?;
    let fits = matches!(dtypes[..], [DType::I32 | DType::I64 | DType::String]);
    ensure!(fits, InvalidArgument, "the elements must be one int32, int64 or string tensor, not {dtypes:?}");
    Recipe::kernel(setup, "unique", |mut recipe| {
        let input = recipe.stage(0)?;
        recipe.finish(Cardinality::Unknown, move |cx| Ok(Unique { input: input.open(cx)?, seen: BTreeSet::new() }))
    })
});

struct Unique {
    input: Reader,
    seen: BTreeSet<Bytes>,
}

impl Cursor for Unique {
    fn next(&mut self) -> Next {
        while let Some(item) = self.input.next()? {
            let [tensor] = &item[..] else { bail!(InvalidArgument, "the elements must be single tensors") };
            if self.seen.insert(tensor.to_proto_bytes()?.into()) {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.seen = tape.value(Vec::from_iter(self.seen.iter().cloned()))?.into_iter().collect();
        self.input.transfer(tape)
    }
}

static ASSERT_CARDINALITY: Op = dataset_op("AssertCardinalityDataset")
    .inputs(&["input_dataset: variant", "cardinality: int64"])
    .attrs(&[TYPES, SHAPES])
    .kernel(|setup| {
        Recipe::kernel(setup, "assert_cardinality", |mut recipe| {
            let (input, declared) = (recipe.stage(0)?, recipe.scalar::<i64>(1, "cardinality")?);
            let otherwise = if declared == -1 { Cardinality::Infinite } else { Cardinality::Unknown };
            recipe.finish(declared.try_into().map_or(otherwise, Cardinality::Finite), move |cx| {
                Ok(Counted { input: input.open(cx)?, declared, seen: 0 })
            })
        })
    });

struct Counted {
    input: Reader,
    declared: i64,
    seen: i64,
}

impl Cursor for Counted {
    fn next(&mut self) -> Next {
        let item = self.input.next()?;
        self.seen = self.seen.saturating_add(item.is_some().into());
        let (declared, seen) = (self.declared, self.seen);
        let fits = if item.is_some() { declared == -1 || seen <= declared } else { seen == declared };
        ensure!(fits, FailedPrecondition, "the dataset was declared to have {declared} elements, but gave {seen}");
        Ok(item)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.seen)?;
        self.input.transfer(tape)
    }
}
