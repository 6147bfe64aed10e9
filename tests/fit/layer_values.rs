//! What each layer computes.

use super::*;

/// The output for `x`, and the variables.
fn applied(layer: &dyn Layer, is_training: bool, x: Tensor) -> Result<(Tensor, BTreeMap<String, Vec<f32>>)> {
    let g = tensorweir::graph();
    g.set_seed(1);
    let y = if is_training { Call::training(&g) } else { Call::inference(&g) }.apply("l", layer, g.constant(x));
    let variables: BTreeMap<_, _> = g.variables().into_iter().map(|own| (own.name()[2..].to_owned(), own)).collect();
    let (y, values) = started(&Strategy::default(), &g)?.run(&[], (y, &variables))?;
    Ok((y, values.into_iter().map(|(name, value)| (name, value.to_vec().unwrap())).collect()))
}

fn product(row: &[f32], matrix: &[f32]) -> Vec<f32> {
    let width = matrix.len() / row.len();
    (0..width).map(|column| row.iter().enumerate().map(|(at, x)| x * matrix[at * width + column]).sum()).collect()
}

#[test]
fn dense_embedding_and_dropout() -> Result<()> {
    let x = noise(0, &[2, 3, 4]);
    let (y, own) = applied(&Dense::new(5).activation(nn::relu), false, x.clone())?;
    let rows = x.as_slice::<f32>()?.chunks(4).flat_map(|row| product(row, &own["kernel"]));
    assert_close(&y, Tensor::from_vec([2, 3, 5], rows.map(|y| y.max(0.0)).collect())?);
    assert!(own["bias"] == [0.0; 5] && applied(&Dense::new(5).without_bias(), false, x.clone())?.1.len() == 1);

    let (y, own) = applied(&Embedding::new(4, 2), false, [[3, 0]].into())?;
    assert_eq!(y.to_vec::<f32>()?, [&own["embeddings"][6..], &own["embeddings"][..2]].concat());

    assert_eq!(applied(&Dropout::new(0.5), false, x.clone())?.0, x);
    let dropped = applied(&Dropout::new(0.75), true, [1f32; 400].into())?.0.to_vec::<f32>()?;
    assert!(dropped.iter().all(|&y| y == 0.0 || y == 4.0) && (280.0..520.0).contains(&dropped.iter().sum::<f32>()));
    Ok(())
}

#[test]
fn convolution_and_pooling() -> Result<()> {
    let image = Tensor::from_vec([1, 2, 4, 1], vec![1f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0])?;
    let flat = |layer: &dyn Layer| applied(layer, false, image.clone()).and_then(|(y, _)| y.to_vec::<f32>());
    let ones = Conv2D::new(1, [2, 3]).initializer(Initializer::ones());
    assert_eq!(flat(&ones)?, [24.0, 30.0]);
    assert_eq!(flat(&ones.stride(2).padding(nn::Padding::Same))?, [24.0, 22.0]);
    assert_eq!(
        (flat(&MaxPooling2D::new(2))?, flat(&AveragePooling2D::new(2).stride(1))?),
        (vec![6.0, 8.0], vec![3.5, 4.5, 5.5])
    );
    assert_eq!(flat(&GlobalAveragePooling)?, [4.5]);
    assert_eq!(*applied(&Flatten, false, image)?.0.shape(), [1, 8]);
    Ok(())
}

#[test]
fn normalization() -> Result<()> {
    let x = Tensor::from([[1f32, 10.0], [3.0, 30.0]]);
    let (y, own) = applied(&BatchNorm::new().epsilon(0.0).momentum(0.75), true, x.clone())?;
    assert_close(&y, [[-1f32, -1.0], [1.0, 1.0]]);
    assert_eq!((&own["moving_mean"], &own["moving_variance"]), (&vec![0.5, 5.0], &vec![1.0, 25.75]));
    assert_close(&applied(&BatchNorm::new().epsilon(3.0), false, x.clone())?.0, [[0.5_f32, 5.0], [1.5, 15.0]]);
    assert_close(&applied(&LayerNorm::new().epsilon(0.0), true, x)?.0, [[-1f32, 1.0], [-1.0, 1.0]]);
    Ok(())
}

#[test]
fn lstm() -> Result<()> {
    let (x, sigmoid) = (noise(0, &[2, 3, 4]), |x: f32| 1.0 / (1.0 + (-x).exp()));
    let (y, own) = applied(&Lstm::new(2).return_sequences(), false, x.clone())?;
    assert_eq!(own["bias"], [0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
    let mut expected = Vec::new();
    for sequence in x.as_slice::<f32>()?.chunks(12) {
        let (mut output, mut cell) = ([0.0; 2], [0.0; 2]);
        for row in sequence.chunks(4) {
            let (inflow, feedback) = (product(row, &own["kernel"]), product(&output, &own["recurrent_kernel"]));
            for unit in 0..2 {
                let [i, f, c, o] =
                    [0, 2, 4, 6].map(|gate| gate + unit).map(|at| inflow[at] + feedback[at] + own["bias"][at]);
                cell[unit] = sigmoid(f) * cell[unit] + sigmoid(i) * c.tanh();
                output[unit] = sigmoid(o) * cell[unit].tanh();
            }
            expected.extend(output);
        }
    }
    assert_close(&y, Tensor::from_slice([2, 3, 2], &expected)?);
    assert_close(
        &applied(&Lstm::new(2), false, x)?.0,
        Tensor::from_vec([2, 2], [&expected[4..6], &expected[10..]].concat())?,
    );
    Ok(())
}

#[test]
fn attention() -> Result<()> {
    let x = noise(0, &[1, 3, 4]);
    for layer in [(MultiHeadAttention::new(2, 3), false), (MultiHeadAttention::new(2, 3).causal().dropout(0.5), true)] {
        let ((y, own), rows) = (applied(&layer.0, false, x.clone())?, x.as_slice::<f32>()?);
        let [queries, keys, values] = ["query", "key", "value"]
            .map(|name| Vec::from_iter(rows.chunks(4).map(|row| product(row, &own[&format!("{name}/kernel")]))));
        let found = |at: usize, head: usize| {
            let (part, seen) = (head * 3..head * 3 + 3, if layer.1 { at + 1 } else { 3 });
            let score =
                |key: &Vec<f32>| (product(&queries[at][part.clone()], &key[part.clone()])[0] / 3f32.sqrt()).exp();
            let scores: Vec<_> = keys[..seen].iter().map(score).collect();
            let chosen: Vec<_> = values[..seen].iter().flat_map(|value| value[part.clone()].to_vec()).collect();
            product(&Vec::from_iter(scores.iter().map(|score| score / scores.iter().sum::<f32>())), &chosen)
        };
        let expected = (0..3).flat_map(|at| product(&[found(at, 0), found(at, 1)].concat(), &own["output/kernel"]));
        assert_close(&y, Tensor::from_vec([1, 3, 4], expected.collect())?);
    }
    Ok(())
}

#[test]
fn a_mask_hides_memory() -> Result<()> {
    let g = tensorweir::graph();
    let (cx, query, memory) = (Call::inference(&g), g.constant(noise(0, &[1, 2, 4])), g.constant(noise(1, &[1, 3, 5])));
    let attend = |memory, mask| {
        cx.scope("attention", "Attention", || MultiHeadAttention::new(2, 2).attend(&cx, query, memory, mask))
    };
    let both = [
        attend(memory, Some(g.constant([[[true, true, false]]]))),
        attend(ops::slice(memory, [0, 0, 0], [1, 2, 5]), None),
    ];
    let [masked, shorter] = started(&Strategy::default(), &g)?.run(&[], both)?;
    assert_close(&masked, shorter);
    Ok(())
}

#[test]
fn a_summary_lists_layers_shapes_and_weights() -> Result<()> {
    let block = Sequential::new().layer(Conv2D::new(4, 3)).layer(BatchNorm::new());
    let network = Sequential::new().input::<f32>([8, 8, 1]).named_layer("block", block).layer(MaxPooling2D::new(2));
    let expected = "\
layer                         output        weights
block (Sequential)            [?, 6, 6, 4]       56
  conv2d (Conv2D)             [?, 6, 6, 4]       40
  batch_norm (BatchNorm)      [?, 6, 6, 4]       16
max_pooling2d (MaxPooling2D)  [?, 3, 3, 4]        0
flatten (Flatten)             [?, 36]             0
dense (Dense)                 [?, 2]             74
dense_1 (Dense)               [?, 1]              3
133 weights, of which 125 are trainable";
    assert_eq!(network.layer(Flatten).layer(Dense::new(2)).layer(Dense::new(1)).summary()?, expected);
    Ok(())
}

#[test]
fn mistakes_name_the_layer() {
    let input = |shape: &[i64]| Sequential::new().input::<f32>(tensorweir::PartialShape::from(shape));
    assert_fails(Sequential::new().layer(Flatten).summary(), "has no input");
    assert_fails(input(&[4]).layer(Conv2D::new(1, 1)).summary(), "layer \"conv2d\" needs 4 axes");
    assert_fails(
        input(&[-1]).layer(Dense::new(1)).layer(Lstm::new(1)).summary(),
        "layer \"dense\" needs at least 2 axes",
    );
    assert_fails(input(&[-1, 2]).layer(Flatten).summary(), "known size");
    assert_fails(
        input(&[4]).named_layer("a", Flatten).named_layer("a", Flatten).summary(),
        "two layers are named \"a\"",
    );
}
