//! Stages that leave out some elements.

use tensorweir_core::Code;

use super::prelude::*;

pub(crate) static OPS: &[&Op] = &[
    &FILTER,
    &TAKE_WHILE,
    &IGNORE_ERRORS,
    &IGNORE_ERRORS.renamed("ExperimentalIgnoreErrorsDataset"),
    &TAKE_WHILE.renamed("ExperimentalTakeWhileDataset").attrs(&[
        Attr::function("predicate"),
        CAPTURED_TYPES,
        TYPES,
        SHAPES,
    ]),
];

pub(crate) static FILTER: Op = dataset_op("FilterDataset")
    .inputs(&["input_dataset: variant", "other_arguments: Targuments"])
    .attrs(&[Attr::function("predicate"), CAPTURED_TYPES, TYPES, SHAPES, METADATA])
    .kernel(|setup| by_predicate(setup, "filter", false));

pub(crate) static TAKE_WHILE: Op =
    FILTER.renamed("TakeWhileDataset").kernel(|setup| by_predicate(setup, "take_while", true));

fn by_predicate(setup: &KernelSetup<'_>, kind: &'static str, ends_at_refusal: bool) -> Result<Kernel> {
    let function = Function::of(setup, "predicate")?;
    Recipe::kernel(setup, kind, move |mut recipe| {
        let (input, predicate) = (recipe.stage(0)?, recipe.closure(&function, 1..recipe.input_count()));
        recipe.finish(Cardinality::Unknown, move |cx| {
            Ok(Filter { cx: cx.clone(), input: input.open(cx)?, predicate: Arc::clone(&predicate), ends_at_refusal })
        })
    })
}

struct Filter {
    cx: Context,
    input: Reader,
    predicate: Arc<Closure>,
    ends_at_refusal: bool,
}

impl Cursor for Filter {
    fn next(&mut self) -> Next {
        while let Some(item) = self.input.next()? {
            if self.predicate.scalar(item.clone(), &self.cx)? {
                return Ok(Some(item));
            }
            if self.ends_at_refusal {
                break;
            }
        }
        Ok(None)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.input.transfer(tape)
    }
}

pub(crate) static IGNORE_ERRORS: Op = dataset_op("IgnoreErrorsDataset")
    .inputs(&["input_dataset: variant"])
    .attrs(&[TYPES, SHAPES, Attr::flag("log_warning", false)])
    .kernel(|setup| {
        let warns: bool = setup.attr("log_warning")?;
        Recipe::kernel(setup, "ignore_errors", move |mut recipe| {
            let input = recipe.stage(0)?;
            recipe.finish(Cardinality::Unknown, move |cx| Ok(IgnoreErrors { input: input.open(cx)?, warns }))
        })
    });

struct IgnoreErrors {
    input: Reader,
    warns: bool,
}

impl Cursor for IgnoreErrors {
    fn next(&mut self) -> Next {
        loop {
            match self.input.next() {
                Err(error) if error.code() == Code::Cancelled => return Err(error),
                Err(error) if self.warns => eprintln!("warning: an element was skipped: {}", error.message()),
                Err(_) => {}
                next => return next,
            }
        }
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.input.transfer(tape)
    }
}
