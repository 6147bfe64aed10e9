//! The functions that kernels call themselves.

use std::sync::Arc;

use tensorweir_core::graph::FunctionBody;
use tensorweir_core::runtime::{CancelToken, FlushDenormals, Routine};
use tensorweir_core::wording::listing;
use tensorweir_core::{DType, Result, Tensor, ensure};

use super::{Environment, Limits, Program};
use crate::plan::{self, StepNode};
use crate::{RunOptions, Scheduling};

struct PlannedFunction {
    program: Arc<Program>,
    name: String,
    arg_types: Vec<DType>,
}

pub(super) fn plan(function: &FunctionBody, caller: &StepNode, environment: &Environment) -> Result<Arc<dyn Routine>> {
    let arg_types: Vec<_> = function.infos(&function.args()).into_iter().map(|info| info.dtype).collect();
    let (args, results) = (Vec::from_iter(0..arg_types.len()), Vec::from_iter(0..function.results().len()));
    let mut caller = caller.clone();
    caller.xla.is_barred = true;
    let step = plan::plan_function(function, &args, &results, &caller, &environment.planning)?;
    // Whoever calls it for many elements gains more from running those side by side.
    let program = Program { scheduling: Scheduling::Sequential, ..Program::compile(step, environment)? };
    Ok(Arc::new(PlannedFunction { program: Arc::new(program), name: function.name().to_owned(), arg_types }))
}

impl Routine for PlannedFunction {
    fn call(&self, args: Vec<Tensor>, cancel: &CancelToken) -> Result<Vec<Tensor>> {
        let given = args.iter().map(Tensor::dtype);
        ensure!(
            given.clone().eq(self.arg_types.iter().copied()),
            InvalidArgument,
            "function {:?} takes ({}), not ({})",
            self.name,
            listing(&self.arg_types, 12),
            listing(given, 12)
        );
        let mut args: smallvec::SmallVec<[_; 4]> = args.into_iter().map(Some).collect();
        let _mode = FlushDenormals::begin();
        let limits = Limits::from_now(&RunOptions::new()).cancelled_by(cancel);
        self.program.run_within(&mut |position| args[position].take().expect("each argument is fed once"), &limits)
    }
}
