//! Lists, optionals, arrays, stacks, queues and accumulators as operands, each with something in it.

use rand::Rng;
use tensorweir::PartialShape;
use tensorweir::custom::Op;
use tensorweir::prelude::*;

use crate::Trial;

impl<'g> Trial<'g> {
    /// The container that an input of `op` stands for, if any.
    pub fn container(&mut self, op: &Op, dtype: DType, is_ref: bool) -> Option<Output<'g>> {
        let is_about = |word| op.name().contains(word);
        let is_handle = is_ref || dtype == DType::Resource;
        Some(match dtype {
            DType::Variant if is_about("Optional") => self.optional(),
            DType::Variant => self.list(),
            _ if is_handle && is_about("TensorArray") => self.array(),
            _ if is_handle && is_about("Stack") => self.stack(),
            _ if is_handle && is_about("Queue") => self.queue(is_ref),
            _ if is_handle && is_about("Accumulator") => self.accumulator(is_ref, is_about("Sparse")),
            _ => return None,
        })
    }

    /// One value of each type that the op's attributes name.
    pub fn components(&mut self) -> Vec<Tensor> {
        let single = ["element_dtype", "dtype", "elem_type", "T"].iter().find_map(|name| self.attrs.get(name).ok());
        let lists = ["output_types", "component_types", "Tcomponents"];
        let listed = lists.iter().find_map(|name| self.attrs.get::<Vec<DType>>(name).ok());
        let dtypes = listed.filter(|dtypes| !dtypes.is_empty()).unwrap_or(vec![single.unwrap_or(DType::F32)]);
        let values: Vec<_> = dtypes.into_iter().map(|dtype| self.draw.tensor(dtype)).collect();
        self.operands.extend(values.clone());
        values
    }

    fn item(&mut self) -> (Tensor, DType, PartialShape) {
        let item = self.components().remove(0);
        let (dtype, shape) = (item.dtype(), self.draw.blurred(item.shape()));
        (item, dtype, shape)
    }

    fn optional(&mut self) -> Output<'g> {
        if self.draw.rng.random_bool(0.2) {
            return self.graph.node_of("OptionalNone").output();
        }
        self.graph.node_of("OptionalFromValue").inputs(self.components()).output()
    }

    fn list(&mut self) -> Output<'g> {
        let (item, dtype, shape) = self.item();
        let unset = self.draw.rng.random_range(0..3);
        let list = tensorweir::lists::TensorList::reserve(self.graph, dtype, shape, unset);
        (0..self.draw.rng.random_range(0..3)).fold(list, |list, _| list.push(item.clone())).handle()
    }

    fn array(&mut self) -> Output<'g> {
        let (g, (item, dtype, shape)) = (self.graph, self.item());
        let array = g.node_of("TensorArrayV3").input(self.draw.rng.random_range(1..4)).attr("dtype", dtype);
        let array = array.attr("element_shape", shape).attr("dynamic_size", self.draw.rng.random::<bool>());
        let [handle, flow] = array.outputs();
        let written = g.node_of("TensorArrayWriteV3").input(handle).input(0).input(item).input(flow).operation();
        g.node_of("Identity").input(handle).after(written).output()
    }

    fn stack(&mut self) -> Output<'g> {
        let (g, (item, dtype, _)) = (self.graph, self.item());
        let handle = g.node_of("StackV2").input(self.draw.rng.random_range(-1..3)).attr("elem_type", dtype).output();
        let pushed = g.node_of("StackPushV2").input(handle).input(item).operation();
        g.node_of("Identity").input(handle).after(pushed).output()
    }

    fn queue(&mut self, is_ref: bool) -> Output<'g> {
        let (g, values) = (self.graph, self.components());
        let node = |name: &str| g.node_of(&format!("{name}{}", if is_ref { "" } else { "V2" }));
        let kind = ["FIFOQueue", "PaddingFIFOQueue", "RandomShuffleQueue"][self.draw.rng.random_range(0..3)];
        let shapes: Vec<_> = values.iter().map(|value| self.draw.blurred(value.shape())).collect();
        let dtypes: Vec<_> = values.iter().map(Tensor::dtype).collect();
        let handle = node(kind).attr("component_types", dtypes).attr("shapes", shapes).attr("capacity", 4).output();
        for _ in 0..self.draw.rng.random_range(1..4) {
            self.setup.push(node("QueueEnqueue").input(handle).inputs(values.clone()).operation());
        }
        handle
    }

    fn accumulator(&mut self, is_ref: bool, is_sparse: bool) -> Output<'g> {
        let (g, (item, dtype, shape)) = (self.graph, self.item());
        let prefix = if is_sparse { "Sparse" } else { ["Resource", ""][usize::from(is_ref)] };
        let node = |name: &str| g.node_of(&format!("{prefix}{name}"));
        let handle = node("ConditionalAccumulator").attr("dtype", dtype).attr("shape", shape).output();
        let apply = node("AccumulatorApplyGradient").input(handle).input(0);
        let apply = if is_sparse {
            let (indices, shape) =
                (Tensor::zeros::<i64>(&item.shape()[..item.rank().min(1)]), Tensor::zeros::<i64>([0]));
            apply.input(indices).input(item).input(shape).attr("has_known_shape", false)
        } else {
            apply.input(item)
        };
        self.setup.push(apply.operation());
        handle
    }
}
