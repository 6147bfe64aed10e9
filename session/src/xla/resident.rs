//! Variables that stay on their devices between steps.

use std::any::Any;
use std::sync::Arc;

use tensorweir_core::hlo::Type;
use tensorweir_core::{Result, Tensor, error};
use tensorweir_ops::state::{Contents, Resident};
use tensorweir_xla::{Accelerator, Buffer};

/// A variable's value on one or more cores. The host sees the first.
struct Copies {
    accelerator: Accelerator,
    buffers: Vec<(usize, Arc<Buffer>)>,
}

impl Resident for Copies {
    fn kind(&self) -> &Type {
        self.buffers[0].1.kind()
    }

    fn download(&self) -> Result<Tensor> {
        self.buffers[0].1.download()
    }
}

fn copies_in(contents: &mut Contents) -> Option<&mut Copies> {
    (contents.resident.as_deref_mut()? as &mut dyn Any).downcast_mut()
}

/// The value on one core, to which it is copied by way of the host if it is not there yet.
pub(crate) fn buffer_on(contents: &mut Contents, accelerator: &Accelerator, core: usize) -> Result<Arc<Buffer>> {
    let is_here = |copies: &&mut Copies| copies.accelerator == *accelerator;
    let known = copies_in(contents).filter(is_here).and_then(|copies| copies.buffers.iter().find(|own| own.0 == core));
    if let Some((_, buffer)) = known {
        return Ok(Arc::clone(buffer));
    }
    let value = contents.fetch()?.ok_or_else(|| error!(Internal, "a variable has lost its value"))?;
    let buffer = Arc::new(accelerator.upload(value, core, false)?);
    let added = (core, Arc::clone(&buffer));
    match copies_in(contents).filter(is_here) {
        Some(copies) => copies.buffers.push(added),
        None => contents.resident = Some(Box::new(Copies { accelerator: accelerator.clone(), buffers: vec![added] })),
    }
    Ok(buffer)
}

pub(crate) fn replace(contents: &mut Contents, accelerator: &Accelerator, buffers: Vec<(usize, Arc<Buffer>)>) {
    *contents = Contents { host: None, resident: Some(Box::new(Copies { accelerator: accelerator.clone(), buffers })) };
}

/// After a run that has failed inside the plugin, forgets the copies whose memory it took.
pub(crate) fn forget_donated(contents: &mut Contents) {
    if let Some(copies) = copies_in(contents) {
        copies.buffers.retain(|(_, buffer)| !buffer.is_donated());
        if copies.buffers.is_empty() {
            contents.resident = None;
        }
    }
}
