//! A program that keeps saving and logging, and the checks of what it leaves.

use std::path::Path;

use tensorweir::io::storage;
use tensorweir::prelude::*;
use tensorweir::summary::{EventReader, FileWriter};
use tensorweir::train::Saver;
use tensorweir::{Callable, Result};

/// Every element of its variables is the number of the step.
pub struct Trainer {
    session: Session,
    saver: Saver,
    advance: Callable<Vec<Tensor>>,
    read: Callable<Vec<Tensor>>,
}

impl Trainer {
    /// It starts from the latest checkpoint in `folder`, if there is one.
    pub fn resuming(folder: &Path) -> Result<Trainer> {
        let g = tensorweir::graph();
        let variables = [1, 300, 4000].map(|size| g.variable(&format!("of_{size}"), Tensor::zeros::<i64>([size])));
        let updates = variables.map(|variable| variable.assign(variable.read() + 1));
        let after = g.control_dependencies(updates, || variables.map(Variable::read));
        let (saver, session) = (Saver::new(&g)?.max_to_keep(Some(2)), Session::new(&g)?);
        match train::latest_checkpoint(folder)? {
            Some(checkpoint) => saver.restore(&session, checkpoint)?,
            None => session.run(&[], g.initializer())?,
        }
        let (advance, read) =
            (session.prepare(&[""; 0], after.to_vec())?, session.prepare(&[""; 0], variables.to_vec())?);
        Ok(Trainer { session, saver, advance, read })
    }

    pub fn step(&self) -> Result<i64> {
        let values = self.read.call(&[])?.iter().map(Tensor::to_vec).collect::<Result<Vec<Vec<i64>>>>()?.concat();
        assert!(values.iter().all(|&value| value == values[0]), "the checkpoint mixes steps");
        Ok(values[0])
    }

    /// Some saves start a new checkpoint, and some replace the latest one.
    pub fn train_and_save(&self, folder: &Path) -> Result<i64> {
        let step = self.advance.call(&[])?[0].scalar::<i64>()?;
        self.saver.save_at_step(&self.session, folder.join("model"), step / 2).map(|_| step)
    }
}

pub fn log(writer: &FileWriter, step: i64) -> Result<()> {
    writer.add_scalar("step", step as f32, step)?;
    // More than a buffer holds, so that a record can be written in part.
    writer.add_text("notes", &"text ".repeat(if step % 4 == 0 { 20_000 } else { 20 }), step)?;
    writer.flush()
}

/// The steps that have a scalar in any event file. Each file must be sound, though its last record may be cut short.
pub fn logged_steps(folder: &Path) -> Result<Vec<i64>> {
    let mut steps = Vec::new();
    for file in storage::glob(folder.join("*tfevents*"))? {
        let events = EventReader::open(file)?.collect::<Result<Vec<_>>>()?;
        steps.extend(
            events.iter().filter(|event| event.scalar() == Some(event.step() as f64)).map(|event| event.step()),
        );
    }
    Ok(steps)
}
