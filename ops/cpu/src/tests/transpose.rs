use rand::seq::SliceRandom;

use super::*;
use crate::transpose;

fn check<T: NoUninit + PartialEq>(shape: &[usize], permutation: &[usize], element: fn(usize) -> T) {
    let input: Vec<T> = (0..shape.iter().product()).map(element).collect();
    let actual = output_of(input.len(), element(99), |w, output| transpose(w, &input, shape, permutation, output));
    let permuted: Vec<usize> = permutation.iter().map(|&axis| shape[axis]).collect();
    for (index, &value) in input.iter().enumerate() {
        let at = coordinates(index, shape);
        let target = permutation.iter().zip(&permuted).fold(0, |target, (&axis, size)| target * size + at[axis]);
        assert!(actual[target] == value, "{shape:?} by {permutation:?}");
    }
}

#[test]
fn elements_of_any_width_reach_their_places() {
    at_each_level(|rng| {
        for _ in 0..60 {
            let rank = rng.random_range(0..6);
            let shape: Vec<usize> = (0..rank).map(|_| random_size(rng, [0, 99, 300, 50, 16, 8][rank])).collect();
            let mut permutation: Vec<usize> = (0..rank).collect();
            permutation.shuffle(rng);
            check(&shape, &permutation, |index| index % 3 == 0);
            check(&shape, &permutation, |index| index as u32);
            check(&shape, &permutation, |index| index as f64);
            check(&shape, &permutation, |index| [index as u16; 3]);
        }
        check(&[2, 261, 135], &[0, 2, 1], |index| index as u32);
        check(&[9, 30, 11, 32], &[0, 2, 1, 3], |index| index as u32);
    });
}
