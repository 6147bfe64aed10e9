//! Device scopes, and the scope that sends variables to parameter servers.

use std::sync::Arc;

use super::scope::Entered;
use super::{Graph, Input, Node};
use crate::{DType, DeviceSpec};

/// Gives the device for a new variable of so many bytes.
type Chooser = Arc<dyn Fn(usize) -> DeviceSpec + Send + Sync>;

#[derive(Clone)]
pub(super) struct Replica {
    worker: DeviceSpec,
    choose_server: Chooser,
    /// What the device scopes inside this one have asked for.
    asked: DeviceSpec,
}

/// A task's number means nothing in another job, so a request for one inherits nothing.
fn refine(asked: &DeviceSpec, default: &DeviceSpec) -> DeviceSpec {
    if names_another_job(asked, default) { asked.clone() } else { asked.within(default) }
}

fn names_another_job(asked: &DeviceSpec, default: &DeviceSpec) -> bool {
    asked.job().is_some() && asked.job() != default.job()
}

impl Graph {
    /// Runs `build` with new nodes on a device such as `/cpu:1`. Parts left out come from the enclosing scope.
    #[track_caller]
    pub fn device<R>(&self, name: &str, build: impl FnOnce() -> R) -> R {
        let _scope = match name.parse::<DeviceSpec>() {
            Ok(spec) => self.enter(|scope| {
                scope.device = Arc::new(match &mut scope.replica {
                    Some(replica) => {
                        replica.asked = spec.within(&replica.asked);
                        refine(&replica.asked, &replica.worker)
                    }
                    None => spec.within(&scope.device),
                })
            }),
            Err(error) => {
                let poison = self.mistake(error).handle;
                self.enter(|scope| scope.poison = Some(poison))
            }
        };
        build()
    }

    /// Runs `build` with new variables where `choose_server` says, and other nodes on `worker`.
    #[doc(hidden)]
    pub fn as_replica<R>(&self, worker: &DeviceSpec, choose_server: Chooser, build: impl FnOnce() -> R) -> R {
        let _scope = self.enter(|scope| {
            let worker = worker.within(&scope.device);
            scope.device = Arc::new(worker.clone());
            scope.replica = Some(Replica { worker, choose_server, asked: DeviceSpec::ANY });
        });
        build()
    }

    /// Runs `build` on the device for a new variable of so many bytes. With `None`, the variable stays on the worker.
    #[doc(hidden)]
    pub fn on_variable_device<R>(&self, bytes: Option<usize>, build: impl FnOnce() -> R) -> R {
        let _scope = self.enter(|scope| {
            let (Some(Replica { worker, choose_server, asked }), Some(bytes)) = (scope.replica.take(), bytes) else {
                return;
            };
            // A variable that names its task or stays in the worker's job takes no server's turn.
            if asked.job().is_none() || (asked.task().is_none() && names_another_job(&asked, &worker)) {
                scope.device = Arc::new(refine(&asked, &choose_server(bytes)));
            }
        });
        build()
    }

    /// A node that takes a resource runs where that lives. Across tasks it must also ask for that device, or its
    /// constants and whatever is colocated with it would be left behind.
    pub(super) fn follow_resource(&self, node: &Node, args: &[Vec<Input<'_>>]) -> Option<Entered<'_>> {
        let resource = args.iter().flatten().find_map(|input| match input {
            Input::Output(output) if output.dtype() == DType::Resource => output.operation().node(),
            _ => None,
        })?;
        let (home, scope) = (&resource.device, self.scope.borrow());
        let is_torn = !scope.colocated_with.is_empty() && !home.admits(&scope.device);
        let is_spread = home.job().is_some() || (scope.replica.is_some() && **home != DeviceSpec::ANY);
        drop(scope);
        ((is_torn || is_spread) && node.functions().next().is_none()).then(|| {
            self.enter(|scope| {
                scope.device = Arc::clone(home);
                scope.colocated_with.retain(|_| !is_torn);
            })
        })
    }
}
