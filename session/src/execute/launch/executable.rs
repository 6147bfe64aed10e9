//! One executable of a cluster, and the moving of its arguments and results.

use std::path::Path;
use std::sync::Arc;

use tensorweir_core::{Result, Tensor};
use tensorweir_xla::{Accelerator, Buffer, Executable, Provenance};

use super::variables::Variables;
use crate::execute::Limits;
use crate::plan::clusters::Cluster;
use crate::xla::resident;
use crate::xla::translate::{Outlet, Parameter, Translation};

pub(super) struct Ready {
    translation: Translation,
    /// Absent if there is nothing to compute.
    executable: Option<Arc<Executable>>,
    /// For each replica, the buffer of each parameter that is a constant.
    constants: Vec<Vec<Option<Arc<Buffer>>>>,
}

impl Ready {
    pub fn new(
        mut translation: Translation,
        cluster: &Cluster,
        accelerator: &Accelerator,
        folder: Option<&Path>,
    ) -> Result<(Ready, Provenance)> {
        let (code, cores) = (std::mem::take(&mut translation.code), &cluster.cores);
        let compile = || accelerator.compile(&code, &translation.results, cores, folder);
        let (executable, provenance) = (!translation.results.is_empty()).then(compile).transpose()?.unzip();
        let upload = |&core: &usize| {
            let constant = |parameter: &Parameter| match parameter {
                Parameter::Constant(value) => Ok(Some(Arc::new(accelerator.upload(value, core, true)?))),
                _ => Ok(None),
            };
            translation.parameters.iter().map(constant).collect()
        };
        let constants = cores.iter().map(upload).collect::<Result<_>>()?;
        Ok((Ready { translation, executable, constants }, provenance.unwrap_or(Provenance::Memory)))
    }

    pub fn run<'a>(
        &'a self,
        cluster: &Cluster,
        accelerator: &Accelerator,
        inputs: &[Tensor],
        mut variables: Variables<'a>,
        limits: &Limits,
    ) -> Result<Vec<Tensor>> {
        let Translation { outputs, updates, own_variables, status, failures, .. } = &self.translation;
        let replicas = 0..cluster.cores.len();
        variables.adopt(own_variables, replicas.len());
        let args =
            replicas.clone().map(|replica| self.arguments(cluster, accelerator, inputs, &mut variables, replica));
        let args = args.collect::<Result<Vec<_>>>()?;
        variables.release_all_but(updates.iter().map(|update| update.0));
        let results = self.execute(&args, limits).inspect_err(|_| {
            for (&(number, _), replica) in
                updates.iter().flat_map(|update| replicas.clone().map(move |replica| (update, replica)))
            {
                let _ = variables.contents(number, replica).map(resident::forget_donated);
            }
        })?;
        let codes =
            status.iter().flat_map(|&status| results.iter().map(move |own| own[status].download()?.scalar::<i32>()));
        let failure = codes.collect::<Result<Vec<_>>>().map(|codes| codes.into_iter().find(|&code| code != 0));
        for &(number, result) in updates {
            let mut copies = vec![Vec::new(); replicas.len()];
            for replica in replicas.clone() {
                copies[variables.first_sharer(number, replica)]
                    .push((cluster.cores[replica], Arc::clone(&results[replica][result])));
            }
            for (replica, copies) in copies.into_iter().enumerate().filter(|(_, copies)| !copies.is_empty()) {
                let contents = variables.contents(number, replica)?;
                // The program holds a write back after a failed check, unless that changes the variable's shape.
                if failure == Ok(None) || contents.kind().as_ref() == Some(copies[0].1.kind()) {
                    resident::replace(contents, accelerator, copies);
                }
            }
        }
        drop(variables);
        if let Some(code) = failure? {
            return Err(failures[code as usize - 1].clone());
        }
        let output = |(replica, outlet): (usize, &Outlet)| match *outlet {
            Outlet::Result(result) => results[replica][result].download(),
            Outlet::Handle(feed) => Ok(inputs[cluster.input_for(replica, feed)].clone()),
        };
        replicas.flat_map(|replica| outputs.iter().map(move |outlet| (replica, outlet))).map(output).collect()
    }

    fn arguments(
        &self,
        cluster: &Cluster,
        accelerator: &Accelerator,
        inputs: &[Tensor],
        variables: &mut Variables<'_>,
        replica: usize,
    ) -> Result<Vec<Arc<Buffer>>> {
        let core = cluster.cores[replica];
        let buffer = |(parameter, constant): (&Parameter, &Option<Arc<Buffer>>)| match (parameter, constant) {
            (&Parameter::Feed(feed), _) => {
                accelerator.upload(&inputs[cluster.input_for(replica, feed)], core, true).map(Arc::new)
            }
            (&Parameter::Variable(number), _) => {
                resident::buffer_on(variables.contents(number, replica)?, accelerator, core)
            }
            (Parameter::Constant(_), constant) => Ok(constant.clone().expect("each constant has been uploaded")),
        };
        self.translation.parameters.iter().zip(&self.constants[replica]).map(buffer).collect()
    }

    fn execute(&self, args: &[Vec<Arc<Buffer>>], limits: &Limits) -> Result<Vec<Vec<Arc<Buffer>>>> {
        let Some(executable) = &self.executable else { return Ok(vec![Vec::new(); args.len()]) };
        // A buffer is held by its variable and by this run. If another run holds it too, that one is still reading it.
        let is_in_use = |&position: &usize| args.iter().any(|own| Arc::strong_count(&own[position]) > 2);
        let kept: Vec<_> =
            (0..self.translation.parameters.len()).filter(is_in_use).map(|position| position as i64).collect();
        limits.report.iter().for_each(|report| report.note_launch());
        let results =
            executable.run(&Vec::from_iter(args.iter().map(|own| own.iter().map(|arg| &**arg).collect())), &kept)?;
        Ok(results.into_iter().map(|own| own.into_iter().map(Arc::new).collect()).collect())
    }
}
