//! Softmax regression on handwritten digits: `cargo run --release --example softmax_regression`.

use tensorweir::prelude::*;

fn digits(part: &str) -> tensorweir::Result<(Tensor, Tensor)> {
    let read =
        |kind| tensorweir::io::idx::read(format!("{}/tools/data/{part}-{kind}-ubyte.gz", env!("CARGO_MANIFEST_DIR")));
    Ok((read("images-idx3")?, read("labels-idx1")?.convert(DType::I64)?))
}

fn main() -> tensorweir::Result<()> {
    let g = tensorweir::graph();
    let images = g.placeholder::<u8>("images", [-1, 28, 28]);
    let labels = g.placeholder::<i64>("labels", [-1]);
    let weights = g.variable("weights", Tensor::zeros::<f32>([784, 10]));
    let bias = g.variable("bias", Tensor::zeros::<f32>([10]));

    let pixels = ops::cast(ops::reshape(images, [-1, 784]), DType::F32) / 255.0;
    let logits = ops::matmul(pixels, weights) + bias;
    let loss = ops::mean(nn::sparse_softmax_cross_entropy(logits, labels));
    let accuracy = ops::mean(ops::cast(ops::equal(ops::argmax(logits, 1), labels), DType::F32));
    let step = train::GradientDescent::new(0.5).minimize(loss)?;

    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    let ((train_images, train_labels), (test_images, test_labels)) = (digits("train")?, digits("t10k")?);
    for epoch in 1..=5 {
        for batch in (0..train_labels.len()).step_by(100).map(|first| first..first + 100) {
            let feeds = [images.feed(train_images.rows(batch.clone())?), labels.feed(train_labels.rows(batch)?)];
            session.run(&feeds, step)?;
        }
        let (loss, accuracy) =
            session.run(&[images.feed(&test_images), labels.feed(&test_labels)], (loss, accuracy))?;
        println!("epoch {epoch}: test loss {loss:.3}, test accuracy {accuracy:.3}");
    }
    Ok(())
}
