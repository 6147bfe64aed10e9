use rand::Rng;
use tensorweir::ops::MatMulOptions;
use tensorweir::prelude::*;
use tensorweir::{DTypes, Shape};

use super::{assert_invalid, coordinates, position, whole_numbers};
use crate::harness::{assert_close, eval, numbers, opaque, seeded};

/// Tries every value of every letter. The letters are `a` to `e`, and an operand's axis of size one broadcasts.
fn naive_einsum(sizes: [usize; 5], operands: &[(&str, &Tensor)], output: &str) -> Tensor {
    let spelled =
        |term: &str, by: &[usize]| term.bytes().map(|letter| by[usize::from(letter - b'a')]).collect::<Shape>();
    let (mut result, shape) = (Tensor::zeros::<f64>(spelled(output, &sizes)), spelled(output, &sizes));
    let is_used = |letter: u8| operands.iter().any(|(term, _)| term.contains(char::from(letter)));
    let used: Vec<_> = sizes.iter().zip(b'a'..).map(|(&size, letter)| if is_used(letter) { size } else { 1 }).collect();
    let values: Vec<_> = operands.iter().map(|(_, x)| numbers(x)).collect();
    for at in (0..used.iter().product()).map(|index| coordinates(&used, index)) {
        let factors =
            operands.iter().zip(&values).map(|((term, x), values)| values[position(x.shape(), &spelled(term, &at))]);
        result.as_mut_slice::<f64>().unwrap()[position(&shape, &spelled(output, &at))] += factors.product::<f64>();
    }
    result
}

#[test]
fn random_equations_match_naive_loops() {
    let mut rng = seeded(5);
    for _ in 0..200 {
        let sizes = [(); 5].map(|()| [0, 1, 2, 2, 2, 3, 3, 3][rng.random_range(0..8)]);
        let count = rng.random_range(1..3);
        let mut term = |letters: &[u8]| -> String {
            let length = if letters.is_empty() { 0 } else { rng.random_range(0..4) };
            (0..length).map(|_| char::from(letters[rng.random_range(0..letters.len())])).collect()
        };
        let terms: Vec<_> = (0..count).map(|_| term(b"abcde")).collect();
        let output = term(terms.concat().as_bytes());
        let shape_of = |term: &String| term.bytes().map(|letter| sizes[usize::from(letter - b'a')]).collect::<Shape>();
        let tensors: Vec<_> = terms.iter().map(|term| whole_numbers(&mut rng, shape_of(term))).collect();
        let equation = format!("{} -> {output}", terms.join(", "));
        let actual = eval(|g| ops::einsum(&equation, &tensors.iter().map(|x| g.constant(x)).collect::<Vec<_>>()));
        let operands: Vec<_> = terms.iter().map(String::as_str).zip(&tensors).collect();
        assert_close(&actual, naive_einsum(sizes, &operands, &output), 0.0);
    }
}

#[test]
fn batches_of_products_broadcast() {
    let mut rng = seeded(6);
    for _ in 0..100 {
        let sizes @ [a, b, rows, depth, columns] = [(); 5].map(|()| rng.random_range(0..4));
        let (flip_x, flip_y, y_batch) = (rng.random(), rng.random(), if rng.random() { b } else { 1 });
        let (x_term, x_shape) = if flip_x { ("abdc", [a, b, depth, rows]) } else { ("abcd", [a, b, rows, depth]) };
        let (y_term, y_shape) =
            if flip_y { ("bed", [y_batch, columns, depth]) } else { ("bde", [y_batch, depth, columns]) };
        let (x, y) = (whole_numbers(&mut rng, x_shape), whole_numbers(&mut rng, y_shape));
        let expected = naive_einsum(sizes, &[(x_term, &x), (y_term, &y)], "abce");
        let options = MatMulOptions::default().transpose_a(flip_x).transpose_b(flip_y);
        assert_close(&eval(|g| ops::matmul_with(g.constant(&x), &y, options)), &expected, 0.0);
        let equation = format!("...{},...{}->...ce", &x_term[2..], &y_term[1..]);
        assert_close(&eval(|g| ops::einsum(&equation, &[g.constant(&x), g.constant(&y)])), expected, 0.0);
    }
}

#[test]
fn every_numeric_type_multiplies() {
    for dtype in DTypes::NUMBER.iter() {
        assert_close(
            &eval(|g| ops::matmul(ops::cast(g.constant([[1, 2], [3, 4]]), dtype), [[5], [6]])),
            [[17], [39]],
            0.0,
        );
    }
}

#[test]
fn misfits_are_refused() {
    assert_invalid("shape [1, 2] by shape [1, 2]", |g| ops::matmul(g.constant([[1, 2]]), [[1, 2]]));
    assert_invalid("shape [1, 2] by shape [1, 2]", |g| ops::matmul(opaque(g, [[1, 2]]), [[1, 2]]));
    assert_invalid("not batches of matrices", |g| ops::matmul(opaque(g, [1, 2]), [[1], [2]]));
    assert_invalid("axis i: dimensions differ", |g| ops::einsum("ii->", &[opaque(g, [[1, 2]])]));
    assert_invalid("has axis k", |g| ops::einsum("i->k", &[opaque(g, [1])]));
    assert_invalid("needs an ellipsis", |g| ops::einsum("...->", &[opaque(g, [1])]));
    assert_invalid("cannot read", |g| ops::einsum("i..->i", &[opaque(g, [1])]));
}
