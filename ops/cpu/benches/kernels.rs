//! Prints the best single-threaded speed of each kernel on a table of shapes. Arguments filter rows by name.

use std::hint::black_box;
use std::time::{Duration, Instant};

use tensorweir_cpu::*;

/// Rows, depth, columns, and which operands are transposed.
const PRODUCTS: &[(usize, usize, usize, &str)] = &[
    (1024, 1024, 1024, "NN"),
    (1024, 1024, 1024, "TT"),
    (200, 784, 256, "NN"),
    (784, 200, 256, "TN"),
    (200, 128, 256, "NT"),
    (100, 784, 10, "NN"),
    (784, 100, 10, "TN"),
    (3136, 576, 64, "NN"),
    (49, 4608, 512, "NN"),
    (288, 19600, 64, "NN"),
    (25, 147456, 256, "NN"),
    (147456, 25, 256, "TN"),
    (25, 256, 147456, "NT"),
    (32, 156, 512, "NN"),
    (32, 512, 156, "NT"),
    (64, 32, 64, "NT"),
    (1, 1024, 1000, "NN"),
    (1000, 1024, 1, "NN"),
    (10, 10, 10, "NN"),
];

/// Batch, image side, window side, stride, whether padded, input channels, output channels, groups.
const CONVOLUTIONS: &[[usize; 8]] = &[
    [25, 26, 3, 1, 0, 256, 256, 1],
    [25, 28, 3, 1, 0, 1, 256, 1],
    [64, 28, 5, 1, 1, 1, 32, 1],
    [64, 14, 5, 1, 1, 32, 64, 1],
    [64, 14, 3, 1, 1, 16, 32, 1],
    [64, 13, 3, 1, 0, 32, 64, 1],
    [1, 224, 7, 2, 1, 3, 64, 1],
    [1, 56, 3, 1, 1, 64, 64, 1],
    [1, 56, 3, 2, 1, 64, 128, 1],
    [1, 28, 3, 1, 1, 128, 128, 1],
    [1, 14, 3, 1, 1, 256, 256, 1],
    [1, 7, 3, 1, 1, 512, 512, 1],
    [1, 14, 1, 1, 0, 512, 512, 1],
    [1, 112, 3, 1, 1, 32, 32, 32],
    [1, 14, 3, 1, 1, 512, 512, 512],
];

fn values(len: usize) -> Vec<f32> {
    (0..len).map(|index| (index % 97) as f32 / 97.0 + 0.01).collect()
}

/// Prints the best time of `run`, and `work` divided by it in billions of `unit`.
fn report(name: &str, work: usize, unit: &str, mut run: impl FnMut()) {
    let filters: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if !filters.is_empty() && !filters.iter().any(|filter| name.contains(filter)) {
        return;
    }
    let (start, calls, mut best, mut rounds) = (Instant::now(), (100_000 / work).max(1), Duration::MAX, 0);
    while rounds < 3 || start.elapsed() < Duration::from_millis(100) {
        let round = Instant::now();
        (0..calls).for_each(|_| run());
        (best, rounds) = (best.min(round.elapsed()), rounds + 1);
    }
    let nanoseconds = best.as_nanos() as f64 / calls as f64;
    println!("{name:<48} {:>11.3} us {:>8.1} G{unit}/s", nanoseconds / 1e3, work as f64 / nanoseconds);
}

fn products() {
    for &(m, k, n, layout) in PRODUCTS {
        let (a, b, mut c) = (values(m * k), values(k * n), values(m * n));
        let a = if layout.starts_with('T') { Matrix::new(&a, k, m).transposed() } else { Matrix::new(&a, m, k) };
        let b = if layout.ends_with('T') { Matrix::new(&b, n, k).transposed() } else { Matrix::new(&b, k, n) };
        report(&format!("gemm {m}x{k}x{n} {layout}"), 2 * m * k * n, "FLOP", || gemm(&Serial, a, b, &mut c));
    }
    let (a, mut c) = (Matrix::new(&[3; 100], 10, 10), [0; 100]);
    report("gemm 10x10x10 i32", 2000, "OP", || gemm(&Serial, a, a, &mut c));
}

fn convolutions() {
    for &[batch, side, window, stride, padded, in_channels, out_channels, groups] in CONVOLUTIONS {
        let dim = SpatialDim::new(side, window, stride);
        let dim = if padded == 1 { dim.padded_same() } else { dim };
        let conv = Convolution { windows: Windows::new(batch, &[dim; 2]), in_channels, out_channels, groups };
        let (pixels, weights) = (batch * dim.output().pow(2), window * window * in_channels / groups * out_channels);
        let [x, w, dy] = [batch * side * side * in_channels, weights, pixels * out_channels].map(values);
        let (mut dx, mut dw, mut y, work) = (x.clone(), w.clone(), dy.clone(), 2 * pixels * weights);
        let name = format!("conv {batch}x{side}x{side} {window}/{stride} {in_channels}->{out_channels} g{groups}");
        report(&format!("{name} forward"), work, "FLOP", || conv.forward(&Serial, &x, &w, &mut y));
        report(&format!("{name} input"), work, "FLOP", || conv.input_gradient(&Serial, &w, &dy, &mut dx));
        report(&format!("{name} filter"), work, "FLOP", || conv.filter_gradient(&Serial, &x, &dy, &mut dw));
    }
}

fn loops() {
    const LEN: usize = 81_920;
    let (x, mut y) = (values(LEN), values(LEN));
    for (a, b) in
        [([1, 4], [1, 4]), ([LEN / 10, 10], [LEN / 10, 10]), ([LEN / 10, 10], [1, 10]), ([LEN / 10, 10], [LEN / 10, 1])]
    {
        let (len, [left, right]) = (a[0] * a[1], [&a, &b].map(|shape| Shaped::new(&x[..shape[0] * shape[1]], shape)));
        report(&format!("loop add {a:?} {b:?}"), len, "element", || {
            zip(&Serial, 1, black_box(left), right, &mut y[..len], |a, b| a + b)
        });
    }
    for function in [Function::Exp, Function::Log, Function::Tanh, Function::Sigmoid, Function::Erf] {
        report(&format!("loop {function:?}"), LEN, "element", || function.apply(&Serial, &x, &mut y));
    }
    for side in [10, 64, 1024] {
        let rest = LEN / side;
        report(&format!("loop softmax {side}"), LEN, "element", || softmax(&Serial, &x, side, &mut y));
        for (how, shape) in
            [(Reduction::Sum, [rest, side, 1]), (Reduction::Max, [rest, side, 1]), (Reduction::Sum, [1, rest, side])]
        {
            let y = &mut y[..shape[0] * shape[2]];
            report(&format!("loop {how:?} {shape:?}"), LEN, "element", || reduce(&Serial, how, &x, shape, y));
        }
        report(&format!("loop transpose {rest}x{side}"), LEN, "element", || {
            transpose(&Serial, &x, &[rest, side], &[1, 0], &mut y)
        });
    }
    let pooling = Pooling { windows: Windows::new(10, &[SpatialDim::new(16, 2, 2); 2]), channels: 32 };
    report("loop max pool", LEN, "element", || pooling.max(&Serial, &x, &mut y[..LEN / 4]));
    report("loop max pool gradient", LEN, "element", || pooling.max_gradient(&Serial, &x, &x[..LEN / 4], &mut y));
    let [mut weights, mut m, mut v, gradient] = [37_000_000; 4].map(values);
    let (beta1, beta2) = (0.9, 0.999);
    let adam = Adam {
        learning_rate: 1e-3,
        beta1,
        beta2,
        beta1_power: beta1,
        beta2_power: beta2,
        epsilon: 1e-8,
        nesterov: false,
    };
    report("loop adam 37M", 28 * gradient.len(), "B", || adam.apply(&Serial, &mut weights, &mut m, &mut v, &gradient));
}

fn main() {
    println!("one thread, {}", Isa::current());
    products();
    convolutions();
    loops();
}
