//! Many small cases in one graph, compared between XLA and the host.

use std::cell::RefCell;

use tensorweir::custom::AttrValue;

use super::*;

macro_rules! attrs {
    ($($name:ident = $value:expr),*) => { &[$((stringify!($name), tensorweir::custom::AttrValue::from($value))),*] };
}
pub(super) use attrs;

/// Collects nodes on fed operands.
pub struct Cases<'g> {
    pub g: &'g Graph,
    feeds: RefCell<Vec<Feed>>,
    fetches: RefCell<Vec<Output<'g>>>,
}

impl<'g> Cases<'g> {
    pub fn fed(&self, value: impl Into<Tensor>) -> Output<'g> {
        let value = value.into();
        let node = self.g.node_of("Placeholder").attr("dtype", value.dtype());
        let input = node.attr("shape", tensorweir::PartialShape::from(value.shape().clone())).output();
        self.feeds.borrow_mut().push(input.feed(value));
        input
    }

    /// Multiples of a quarter between -2 and 2, so that there are ties.
    pub fn any(&self, shape: &[usize]) -> Output<'g> {
        let seed = self.feeds.borrow().len();
        let value = |index: usize| ((index + seed).pow(2) * 7919 % 1009 % 17) as f32 / 4.0 - 2.0;
        self.fed(Tensor::from_vec(shape, (0..shape.iter().product()).map(value).collect()).unwrap())
    }

    /// Up to 1009 numbers without ties.
    pub fn distinct(&self, shape: &[usize]) -> Output<'g> {
        let values = (0..shape.iter().product()).map(|index: usize| (index * 389 % 1009) as f32 / 256.0 - 2.0);
        self.fed(Tensor::from_vec(shape, values.collect()).unwrap())
    }

    pub fn plain(&self, op: &str, inputs: &[Output<'g>], attrs: &[(&'static str, AttrValue)]) -> Vec<Output<'g>> {
        let node =
            inputs.iter().fold(self.g.node_of(op).named(op.trim_start_matches('_')), |node, &input| node.input(input));
        let outputs = attrs.iter().fold(node, |node, (name, value)| node.attr(name, value.clone())).all_outputs();
        self.fetches.borrow_mut().extend(&outputs);
        outputs
    }

    /// A node, and the gradients of its first output.
    pub fn layer(&self, op: &str, inputs: &[Output<'g>], attrs: &[(&'static str, AttrValue)]) {
        self.with_gradients(self.plain(op, inputs, attrs)[0], inputs);
    }

    pub fn keep(&self, y: Output<'g>) {
        self.fetches.borrow_mut().push(y);
    }

    /// A result, and its gradients by those of `xs` that are floats.
    pub fn with_gradients(&self, y: Output<'g>, xs: &[Output<'g>]) {
        self.g.check().unwrap();
        self.keep(y);
        let weights = ops::cast(self.any(&y.shape().to_shape().unwrap()), y.dtype());
        let xs: Vec<_> = xs.iter().copied().filter(|x| x.dtype().is_float()).collect();
        let gradients = tensorweir::weighted_gradients(&[(y, weights)], &xs).unwrap();
        self.fetches.borrow_mut().extend(gradients.iter().filter_map(|gradient| gradient.to_dense()));
    }
}

fn built<'g>(g: &'g Graph, build: fn(&Cases<'_>)) -> (Vec<Feed>, Vec<Output<'g>>) {
    let cases = Cases { g, feeds: RefCell::default(), fetches: RefCell::default() };
    build(&cases);
    (cases.feeds.take(), cases.fetches.take())
}

pub fn check(build: fn(&Cases<'_>)) {
    let g = tensorweir::graph();
    let (feeds, fetches) = built(&g, build);
    assert_as_on_host(&g, &[&feeds], &fetches);
}

/// For ops that are written in one form for CPUs, and in another for accelerators.
pub fn check_both_forms(build: fn(&Cases<'_>)) {
    check(build);
    let g = tensorweir::graph();
    let (feeds, fetches) = g.device(TPU, || built(&g, build));
    let run = |options| reported(&Session::with_options(&g, &options).unwrap(), &feeds, &fetches).unwrap();
    let ((expected, _), (found, report)) = (run(SessionOptions::new().soft_placement(true)), run(on_tpu()));
    assert!(report.launches() == 1 && report.host_ops().is_empty(), "{report}");
    for ((found, expected), fetch) in found.iter().zip(&expected).zip(&fetches) {
        assert!(are_close(found, expected), "{fetch:?} is\n{found}\nand not\n{expected}");
    }
}
