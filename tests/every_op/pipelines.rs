//! Datasets, iterators and functions as operands, and reading the datasets that an op makes.

use std::time::Duration;

use rand::Rng;
use tensorweir::custom::{AttrValue, Op};
use tensorweir::prelude::*;
use tensorweir::{Code, PartialShape, Result, RunOptions};

use crate::Trial;

pub fn is_about_pipelines(op: &Op) -> bool {
    op.name().contains("Dataset") || op.name().contains("Iterator")
}

impl<'g> Trial<'g> {
    /// Most inputs of these ops are datasets and scalars.
    pub fn pipeline_operand(&mut self, dtype: DType) -> Option<Output<'g>> {
        Some(match dtype {
            DType::Variant => self.dataset(),
            DType::Resource => {
                let dataset = self.dataset();
                let (handle, start) = iterator_over(dataset);
                self.setup.push(start);
                handle
            }
            _ if self.draw.rng.random_bool(0.1) => return None,
            DType::String if self.draw.rng.random() => self.graph.constant(""),
            _ => {
                let value = self.draw.tensor_of(dtype, [0; 0].into());
                self.operands.push(value.clone());
                self.graph.constant(value)
            }
        })
    }

    /// A function of one `int64`, which gives a tensor, a flag or a dataset.
    pub fn function(&mut self) -> AttrValue {
        let (g, numbers) = (self.graph, Dataset::range(self.graph, 0..1));
        let holder = match self.draw.rng.random_range(0..3) {
            0 => numbers.map(|n| n + 1),
            1 => numbers.map(|n| ops::less(n, 2)),
            _ => numbers.flat_map(|n| Dataset::range_by(g, 0, n, 1)),
        };
        holder.handle().operation().attr("f").unwrap()
    }

    fn dataset(&mut self) -> Output<'g> {
        if self.draw.rng.random() {
            return Dataset::range(self.graph, 0..self.draw.rng.random_range(0..5)).handle();
        }
        let components = self.components().into_iter().map(|value| self.graph.constant(value)).collect::<Vec<_>>();
        Dataset::from_tensors(self.graph, components).repeat(self.draw.rng.random_range(0..4)).handle()
    }

    /// Takes a few elements, and resumes from there. Only a panic is a fault.
    pub fn read_dataset(&self, session: &Session, dataset: Output<'g>) -> Result<()> {
        let (g, (iterator, start)) = (self.graph, iterator_over(dataset));
        let next = declared(g.node_of("IteratorGetNext").input(iterator)).operation();
        let position = g.node_of("SerializeIterator").input(iterator).output();
        let resume = g.node_of("DeserializeIterator").input(iterator).input(position).operation();
        let limit = RunOptions::new().timeout(Duration::from_millis(20));
        let mut errors = [start, next, resume, next]
            .into_iter()
            .filter_map(|step| session.run_with(&limit, &self.feeds, step).err());
        errors.find(|error| error.code() == Code::Internal).map_or(Ok(()), Err)
    }
}

fn declared(node: tensorweir::custom::NodeBuilder<'_>) -> tensorweir::custom::NodeBuilder<'_> {
    node.attr("output_types", [DType::I64]).attr("output_shapes", [PartialShape::UNKNOWN])
}

fn iterator_over(dataset: Output<'_>) -> (Output<'_>, Operation<'_>) {
    let g = dataset.graph();
    let iterator = declared(g.node_of("IteratorV2").attr("shared_name", "").attr("container", "")).output();
    (iterator, g.node_of("MakeIterator").input(dataset).input(iterator).operation())
}
