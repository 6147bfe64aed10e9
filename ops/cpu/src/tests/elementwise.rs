use super::*;
use crate::{Serial, Shaped, for_each_broadcast_index, for_each_chunk, map, map_in_place, zip, zip_in_place};

fn broadcast_index(at: &[usize], shape: &[usize]) -> usize {
    at[at.len() - shape.len()..].iter().zip(shape).fold(0, |index, (at, size)| index * size + at % size)
}

#[test]
fn zips_broadcast() {
    at_each_level(|rng| {
        for _ in 0..150 {
            let rank = rng.random_range(0..5);
            let full: Vec<usize> = (0..rank).map(|_| random_size(rng, [0, 3000, 150, 30, 12][rank])).collect();
            let [a_shape, b_shape]: [Vec<usize>; 2] = [(); 2].map(|()| {
                let skipped = if rng.random() { 0 } else { rng.random_range(0..=rank) };
                full[skipped..].iter().map(|&size| if rng.random_ratio(1, 3) { 1 } else { size }).collect()
            });
            let size_at = |shape: &[usize], depth| shape.len().checked_sub(depth).map_or(1, |axis| shape[axis]);
            let shape: Vec<usize> =
                (1..=rank)
                    .rev()
                    .map(|depth| {
                        if size_at(&a_shape, depth) == 1 { size_at(&b_shape, depth) } else { size_at(&a_shape, depth) }
                    })
                    .collect();
            let [a, b] =
                [&a_shape, &b_shape].map(|shape| (0..shape.iter().product::<usize>() as u32).collect::<Vec<_>>());
            let expected: Vec<[u32; 2]> = (0..shape.iter().product())
                .map(|index| coordinates(index, &shape))
                .map(|at| [&a_shape, &b_shape].map(|shape| broadcast_index(&at, shape) as u32))
                .collect();
            let (left, right) = (Shaped::new(&a, &a_shape), Shaped::new(&b, &b_shape));

            let pairs = output_of(expected.len(), [9; 2], |w, output| zip(w, 200, left, right, output, |a, b| [a, b]));
            assert!(pairs == expected, "{a_shape:?} with {b_shape:?}");

            let mut visited = Vec::new();
            for_each_broadcast_index(&a_shape, &b_shape, &mut |a, b| visited.push([a as u32, b as u32]));
            assert!(visited == expected, "{a_shape:?} with {b_shape:?}");

            let updated =
                output_of(expected.len(), 3, |w, output| zip_in_place(w, 200, output, &shape, right, |a, b| a + b));
            assert!(updated.into_iter().eq(expected.iter().map(|[_, b]| 3 + b)), "{shape:?} with {b_shape:?}");
        }
    });
}

#[test]
fn maps_reach_every_element() {
    at_each_level(|rng| {
        for len in [0, 1, 37, 100_003] {
            let input = random_floats(rng, len);
            let signs = output_of(len, false, |workers, output| map(workers, 1, &input, output, |x| x > 0.0));
            assert!(signs.into_iter().eq(input.iter().map(|&x| x > 0.0)));
            assert_eq!(output_of(len, 1, |workers, values| map_in_place(workers, 1, values, |x| x + 1)), vec![2; len]);
        }
    });
}

#[test]
fn chunks_of_several_outputs_line_up() {
    let (mut names, mut pairs) = (vec![String::new(); 100], vec![0; 200]);
    for_each_chunk(&Threads(3), 100, 1 << 20, (&mut names[..], &mut pairs[..]), |rows, (names, pairs)| {
        for ((row, name), pair) in rows.zip(names).zip(pairs.chunks_mut(2)) {
            *name = row.to_string();
            pair.fill(row);
        }
    });
    assert!((0..200).all(|index| pairs[index] == index / 2 && names[index / 2] == (index / 2).to_string()));
}

#[test]
#[should_panic(expected = "do not broadcast")]
fn mismatched_shapes_panic() {
    zip(&Serial, 1, Shaped::new(&[0; 2], &[2]), Shaped::new(&[0; 3], &[3]), &mut [0; 3], |a, b| a + b);
}
