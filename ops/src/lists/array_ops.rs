//! The ops of tensor arrays. An array is state, so a meaningless `flow` number orders its uses and carries gradients.

use tensorweir_core::NodeBuilder;

use super::array::{Array, Rules};
use super::pieces::{count_of, vector};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] =
    &[&ARRAY, &READ, &WRITE, &GATHER, &SCATTER, &CONCAT, &SPLIT, &SIZE, &CLOSE, &GRAD, &GRAD_WITH_SHAPE];

const DTYPE: Attr = Attr::dtype("dtype", DTypes::ANY);
const ELEMENT_SHAPE: Attr = Attr::shape_or_unknown("element_shape");
const FLOW: f32 = 0.0;

static ARRAY: Op = Op::new("TensorArrayV3")
    .inputs(&["size: int32"])
    .outputs(&["handle: resource", "flow: float32"])
    .attrs(&[
        DTYPE,
        ELEMENT_SHAPE,
        Attr::flag("dynamic_size", false),
        Attr::flag("clear_after_read", true),
        Attr::flag("identical_element_shapes", false),
        Attr::string_or("tensor_array_name", ""),
    ])
    .shape(shapes::scalars)
    .known(|cx, output| match (output, cx.attr("dtype"), cx.attr("element_shape")) {
        (0, Ok(dtype), Ok(shape)) => Known::Contents(dtype, shape),
        _ => Known::Nothing,
    })
    .kernel(|setup| {
        let name = setup.name().to_owned();
        let rules = Rules {
            dtype: setup.attr("dtype")?,
            item_shape: setup.attr("element_shape")?,
            grows: setup.attr("dynamic_size")?,
            clears: setup.attr("clear_after_read")?,
            shapes_are_identical: setup.attr("identical_element_shapes")?,
        };
        pair(move |cx| {
            let array = Array::new(rules.clone(), count_of(cx.input(0), "size")?);
            Ok([array.into_handle(&name).into(), FLOW.into()])
        })
    })
    .stateful()
    .no_gradient();

fn pair(run: impl Fn(&KernelContext<'_>) -> Result<[Tensor; 2]> + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::new(move |cx| {
        let [first, second] = run(cx)?;
        cx.output(0, first);
        cx.output(1, second);
        Ok(())
    }))
}

/// Runs `read` on the array of the first input, which must hold `dtype`.
fn reading<T>(cx: &KernelContext<'_>, dtype: DType, read: impl FnOnce(&mut Array) -> Result<T>) -> Result<T> {
    let mut array = Array::of(cx.input(0))?;
    array.check_dtype(dtype)?;
    read(&mut array)
}

fn writing(write: fn(&mut Array, &KernelContext<'_>) -> Result<()>) -> Result<Kernel> {
    Ok(Kernel::single(move |cx| write(&mut *Array::of(cx.input(0))?, cx).map(|()| FLOW.into())))
}

static READ: Op = Op::new("TensorArrayReadV3")
    .inputs(&["handle: resource", "index: int32", "flow_in: float32"])
    .outputs(&["value: dtype"])
    .attrs(&[DTYPE])
    .shape(|cx| Ok(vec![cx.variable_shape(0)]))
    .kernel(|setup| {
        let dtype = setup.attr("dtype")?;
        Ok(Kernel::single(move |cx| reading(cx, dtype, |array| array.read(int_of(cx.input(1), "index")?))))
    })
    .stateful()
    .gradient(|cx| writes_gradient(cx, &WRITE, [cx.input(1), cx.upstream(0)]));

static WRITE: Op = Op::new("TensorArrayWriteV3")
    .inputs(&["handle: resource", "index: int32", "value: T", "flow_in: float32"])
    .outputs(&["flow_out: float32"])
    .attrs(&[Attr::dtype("T", DTypes::ANY)])
    .shape(shapes::scalars)
    .kernel(|_| writing(|array, cx| array.write(&workers(cx), int_of(cx.input(1), "index")?, cx.input(2).clone())))
    .stateful()
    .gradient(|cx| reads_gradient(cx, &READ, 2, |read| read.input(cx.input(1))));

static GATHER: Op = READ
    .renamed("TensorArrayGatherV3")
    .inputs(&["handle: resource", "indices: int32", "flow_in: float32"])
    .attrs(&[DTYPE, ELEMENT_SHAPE])
    .shape(|cx| {
        let each = cx.variable_shape(0).merge(&cx.attr("element_shape")?)?;
        Ok(vec![PartialShape::new(cx.input(1).with_rank::<1>()?).concat(&each)])
    })
    .kernel(|setup| {
        let (dtype, each) = (setup.attr("dtype")?, setup.attr("element_shape")?);
        Ok(Kernel::single(move |cx| reading(cx, dtype, |array| array.gather(cx.input(1), &each))))
    })
    .gradient(|cx| writes_gradient(cx, &SCATTER, [cx.input(1), cx.upstream(0)]));

static SCATTER: Op = WRITE
    .renamed("TensorArrayScatterV3")
    .inputs(&["handle: resource", "indices: int32", "value: T", "flow_in: float32"])
    .kernel(|_| writing(|array, cx| array.scatter(&workers(cx), cx.input(1), cx.input(2))))
    .gradient(|cx| {
        reads_gradient(cx, &GATHER, 2, |read| {
            read.input(cx.input(1)).attr("element_shape", cx.input(2).shape().skip(1))
        })
    });

const ROW_SHAPE: &str = "element_shape_except0";

static CONCAT: Op = READ
    .renamed("TensorArrayConcatV3")
    .inputs(&["handle: resource", "flow_in: float32"])
    .outputs(&["value: dtype", "lengths: int64"])
    .attrs(&[DTYPE, Attr::shape_or_unknown(ROW_SHAPE)])
    .shape(|cx| Ok(vec![PartialShape::of_rank(1).concat(&cx.attr(ROW_SHAPE)?), [-1].into()]))
    .kernel(|setup| {
        let (dtype, each) = (setup.attr("dtype")?, setup.attr(ROW_SHAPE)?);
        pair(move |cx| reading(cx, dtype, |array| array.concat(&each)))
    })
    .gradient(|cx| writes_gradient(cx, &SPLIT, [cx.upstream(0), cx.output(1)]));

static SPLIT: Op = WRITE
    .renamed("TensorArraySplitV3")
    .inputs(&["handle: resource", "value: T", "lengths: int64", "flow_in: float32"])
    .kernel(|_| writing(|array, cx| array.split(&workers(cx), cx.input(1), cx.input(2))))
    .gradient(|cx| reads_gradient(cx, &CONCAT, 1, |read| read.attr(ROW_SHAPE, cx.input(1).shape().skip(1))));

static SIZE: Op = Op::new("TensorArraySizeV3")
    .inputs(&["handle: resource", "flow_in: float32"])
    .outputs(&["size: int32"])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::single(|cx| Tensor::from(Array::of(cx.input(0))?.len()).convert(DType::I32))))
    .only_reads()
    .no_gradient();

static CLOSE: Op = Op::new("TensorArrayCloseV3")
    .inputs(&["handle: resource"])
    .kernel(|_| Ok(Kernel::new(|cx| Array::close(cx.input(0)))))
    .stateful()
    .no_gradient();

static GRAD: Op = Op::new("TensorArrayGradV3")
    .inputs(&["handle: resource", "flow_in: float32"])
    .outputs(&["grad_handle: resource", "flow_out: float32"])
    .attrs(&[Attr::string("source")])
    .shape(shapes::scalars)
    .known(|cx, output| match cx.known(0) {
        contents @ Known::Contents(..) if output == 0 && cx.input_count() == 2 => contents.clone(),
        _ => Known::Nothing,
    })
    .kernel(|setup| {
        let source = setup.attr("source")?;
        pair(move |cx| {
            let leading = cx.inputs().nth(2).map_or(Ok(&[][..]), |sizes| vector::<i32>(sizes, "shape_to_prepend"))?;
            let leading = Shape::from_signed(&leading.iter().map(|&size| size.into()).collect::<Vec<_>>())?;
            Ok([Array::of(cx.input(0))?.gradient(&source, &leading)?.into(), FLOW.into()])
        })
    })
    .stateful()
    .no_gradient();

static GRAD_WITH_SHAPE: Op = GRAD.renamed("TensorArrayGradWithShape").inputs(&[
    "handle: resource",
    "flow_in: float32",
    "shape_to_prepend: int32",
]);

/// The gradient array of a node's array, as it is once `flow` is there.
fn gradient_array<'g>(cx: &GradientContext<'g>, flow: Output<'g>) -> Output<'g> {
    // Each differentiation has a scope and an array of its own, and each node a scope within that.
    let scope = cx.graph().name_prefix();
    let source = &scope[..scope.rfind(&format!("{}_grad", cx.node().name())).unwrap_or(0)];
    cx.input(0).apply(&GRAD).input(flow).attr("source", source).output()
}

/// The gradient of a node that reads: `write` adds to the gradient array, and the flow says when it has.
fn writes_gradient<'g>(
    cx: &GradientContext<'g>,
    write: &'static Op,
    operands: [Output<'g>; 2],
) -> Result<Vec<Grad<'g>>> {
    let last = cx.input_count() - 1;
    let write = gradient_array(cx, cx.input(last)).apply(write).input(operands[0]).input(operands[1]);
    let mut grads = vec![Grad::Absent; last];
    grads.push(write.input(cx.input(last)).output().into());
    Ok(grads)
}

/// The gradient of a node that writes input `value`: `read` takes it from the gradient array.
fn reads_gradient<'g>(
    cx: &GradientContext<'g>,
    read: &'static Op,
    value: usize,
    complete: impl FnOnce(NodeBuilder<'g>) -> NodeBuilder<'g>,
) -> Result<Vec<Grad<'g>>> {
    let flow = cx.upstream(0);
    let mut grads = vec![Grad::Absent, Grad::Absent, Grad::Absent, flow.into()];
    grads[value] = cx.if_wanted(value, || {
        let read = complete(gradient_array(cx, cx.output(0)).apply(read));
        read.input(flow).attr("dtype", cx.input(value).dtype()).output()
    });
    Ok(grads)
}
