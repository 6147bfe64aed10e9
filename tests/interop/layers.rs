//! Keras computes with the same weights what our layers, losses and metrics do, and TensorFlow loads the export.

use tensorweir::fit::{CompileOptions, FitOptions};
use tensorweir::io::npy;
use tensorweir::layers::*;
use tensorweir::prelude::*;
use tensorweir::{Result, losses, metrics, strategy};

use crate::in_script;

#[test]
#[ignore = "needs TensorFlow"]
fn keras_trains_the_same_network_to_the_same_weights() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let write = |name: &str, value: &Tensor| npy::write(folder.path().join(name.replace('/', ".") + ".npy"), value);
    g.set_seed(1);
    let network = Sequential::new()
        .input::<i32>([6])
        .layer(Embedding::new(9, 8).initializer(Initializer::normal(0.0, 1.0)).sharded())
        .layer(MultiHeadAttention::new(2, 3))
        .layer(LayerNorm::new())
        .layer(Lstm::new(4).return_sequences())
        .layer(Lambda::new(|x| ops::expand_dims(x, -1)))
        .layer(Conv2D::new(3, 2).activation(nn::relu))
        .layer(BatchNorm::new().momentum(0.5).synchronized())
        .layer(MaxPooling2D::new(2))
        .layer(Flatten)
        .layer(Dense::new(1));
    let options = CompileOptions::new(train::GradientDescent::new(0.05), losses::binary_crossentropy);
    let mut model = network.compile(&g, &strategy::mirrored(2)?, options.metric(metrics::Auc::of_logits()))?;
    model.weights()?.iter().try_for_each(|(name, value)| write(&format!("first/{name}"), value))?;

    let x = Tensor::from_vec([14, 6], (0..84).map(|at| at * at * 31 % 101 % 9).collect())?;
    let y = Tensor::from_vec([14, 1], (0..14).map(|at| (at % 3 % 2) as f32).collect())?;
    let data = Dataset::from_arrays(&g, x.clone(), y.clone()).batch(8);
    let history = model.fit(&data, FitOptions::new().epochs(2).validation(&data).quiet())?;
    model.weights()?.iter().try_for_each(|(name, value)| write(&format!("last/{name}"), value))?;
    history.epochs()[1].iter().try_for_each(|(name, value)| write(name, &value.into()))?;
    write("predicted", &model.predict(&data.map(|(x, _)| x))?).and(write("x", &x)).and(write("y", &y))?;
    model.export(folder.path().join("exported"))?;
    in_script("layers.py", "train_alike", folder.path());
    Ok(())
}
