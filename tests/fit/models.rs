//! Compiled models.

use tensorweir::model::Model;

use super::*;

on_cpus_and_tpu!(every_layer_trains_as_on_one_device_and_exports, a_convnet_trains_as_on_one_device);

/// Two inputs, a penalty, and all layers over sequences.
struct Reader;

impl Network for Reader {
    fn inputs(&self) -> Vec<Input> {
        vec![Input::new::<i32>("words", [5]), Input::new::<f32>("extra", [2])]
    }

    fn forward<'g>(&self, cx: &Call<'g>, inputs: &[Output<'g>]) -> Output<'g> {
        let words = cx.apply("words", &Embedding::new(9, 4).sharded(), inputs[0])
            + cx.apply("tags", &Embedding::new(9, 4), inputs[0]);
        let words = cx.apply(
            "norm",
            &LayerNorm::new(),
            words + cx.apply("attention", &MultiHeadAttention::new(2, 2).causal(), words),
        );
        let gist = cx.apply("last", &Lstm::new(3), cx.apply("all", &Lstm::new(3).return_sequences(), words));
        let y = cx.apply("head", &Dense::new(1), ops::concat(&[gist, inputs[1]], 1));
        let kernel = cx
            .graph()
            .variable_scope("head", || cx.graph().get_variable::<f32>("kernel", [5, 1], Initializer::zeros()));
        cx.add_loss(ops::sum(ops::square(kernel.read())) * 0.1);
        y
    }
}

fn every_layer_trains_as_on_one_device_and_exports(eight: Strategy) -> Result<()> {
    let inputs = [Tensor::from_vec([5, 5], (0..25).map(|at| at * at % 9).collect())?, noise(0, &[5, 2])];
    let (mut first, folder) = (None, tempfile::tempdir().unwrap());
    let mut train = |strategy: &Strategy, name: &str| {
        let g = tensorweir::graph();
        let options = CompileOptions::new(train::Momentum::new(0.05, 0.5), losses::binary_crossentropy);
        let mut model = Reader.compile(&g, strategy, options.metric(metrics::Auc::of_logits()))?;
        model.set_weights(first.get_or_insert(model.weights()?))?;
        let features = inputs.clone().map(|input| g.constant(input));
        // The last batch leaves the second replica empty.
        let history =
            model.fit(&Dataset::from_tensor_slices(&g, (features, g.constant([1, 0, 0, 1, 1]))).batch(4), epochs(2))?;
        let predicted = model.predict(&Dataset::from_tensor_slices(&g, features).batch(4))?;
        model.export(folder.path().join(name))?;
        let named = [("words", inputs[0].clone()), ("extra", inputs[1].clone())];
        assert_close(
            &Model::load(folder.path().join(name))?.call("serving_default", named)?.single()?,
            predicted.clone(),
        );
        let mut values = model.weights()?;
        // The softmax takes away what this bias adds.
        values.remove("attention/key/bias");
        values.extend([("predicted".to_owned(), predicted), ("loss".to_owned(), history.get("loss")?.into())]);
        Ok::<_, tensorweir::Error>(values)
    };
    let (alone, two) = (train(&Strategy::default(), "alone")?, first_cores(&eight, 2)?);
    assert_same_weights(&train(&two, "two")?, &alone, &two);
    Ok(())
}

fn a_convnet_trains_as_on_one_device(eight: Strategy) -> Result<()> {
    let (images, mut first) = (noise(0, &[11, 8, 8, 2]), None);
    let mut train = |strategy: &Strategy| {
        let g = tensorweir::graph();
        let network = Sequential::new().input::<f32>([8, 8, 2]).layer(Conv2D::new(3, 3).activation(nn::relu));
        let network =
            network.layer(MaxPooling2D::new(2)).layer(AveragePooling2D::new(2)).layer(Flatten).layer(Dense::new(2));
        let mut model = network.compile(&g, strategy, classifying(train::Adam::new(0.01).epsilon(1e-3)))?;
        model.set_weights(first.get_or_insert(model.weights()?))?;
        model.fit(
            &Dataset::from_arrays(&g, images.clone(), Vec::from_iter((0..11).map(|at| at % 2))).batch(8),
            epochs(2),
        )?;
        let mut values = model.weights()?;
        values.insert("predicted".to_owned(), model.predict_on_batch(&[images.rows(0..8)?])?);
        Ok::<_, tensorweir::Error>(values)
    };
    let alone = train(&Strategy::default())?;
    assert_same_weights(&train(&eight)?, &alone, &eight);
    Ok(())
}

#[test]
fn it_learns_and_validates() -> Result<()> {
    let g = tensorweir::graph();
    let mut model = perceptron().compile(&g, &Strategy::default(), classifying(train::Adam::new(0.05)))?;
    let (training, testing) = (points(&g, 300).take(200).shuffle(200).batch(32), points(&g, 300).skip(200).batch(32));
    let before = model.evaluate(&testing)?;
    let history = model.fit(&training, epochs(12).validation(&testing))?;
    let (nodes, after, last) = (g.node_count(), model.evaluate(&testing)?, &history.epochs()[11]);
    assert!(before.get("accuracy")? < 0.7 && after.get("accuracy")? > 0.85, "{before}, and then {after}");
    assert!(last.iter().map(|figure| figure.0).eq(["loss", "accuracy", "val_loss", "val_accuracy"]));
    assert_eq!((last.get("val_loss")?, g.node_count()), (after.get("loss")?, nodes));
    Ok(())
}

#[test]
fn steps_per_execution_changes_no_result() -> Result<()> {
    let train = |per_execution, per_epoch: Option<usize>| {
        let g = tensorweir::graph();
        let rate = train::schedule::cosine_decay(train::global_step(&g).read(), 0.1, 0.0, 20);
        let options = classifying(train::Adam::new(rate)).steps_per_execution(per_execution);
        let (mut model, data) = (perceptron().compile(&g, &Strategy::default(), options)?, points(&g, 22).batch(4));
        let options =
            per_epoch.into_iter().fold(epochs(3), FitOptions::steps_per_epoch).validation(&data).validation_steps(4);
        let history = model.fit(&data, options)?;
        Ok::<_, tensorweir::Error>((model.session()?.run(&[], train::global_step(&g))?, history, model.weights()?))
    };
    for (per_epoch, steps) in [(None, 18_i64), (Some(4), 12), (Some(7), 21)] {
        let single = train(1, per_epoch)?;
        assert_eq!(single.0, steps.into());
        for per_execution in [3, 4, 50] {
            assert_eq!(train(per_execution, per_epoch)?, single);
        }
    }
    Ok(())
}

#[test]
fn two_models_share_a_graph_in_scopes_of_their_own() -> Result<()> {
    let (g, strategy) = (tensorweir::graph(), Strategy::default());
    let compile = || perceptron().compile(&g, &strategy, classifying(train::Adam::new(0.1)));
    let (first, mut second) = (compile()?, g.variable_scope("second", compile)?);
    assert_fails(compile(), "a variable scope of its own");
    let before = [first.weights()?, second.weights()?];
    second.fit(&points(&g, 8).batch(4), epochs(1))?;
    assert!(first.weights()? == before[0] && second.weights()?["second/dense/bias"] != before[1]["second/dense/bias"]);
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let compile = |g, options| perceptron().compile(g, &Strategy::default(), options);
    let [g, h, k] = [(); 3].map(|()| tensorweir::graph());
    let (mut model, data) = (compile(&g, classifying(train::Adam::new(0.1)))?, points(&g, 8).batch(4));
    assert_fails(
        model.fit(&points(&g, 8), epochs(1)),
        "float32[?, 4], but the dataset gives float32[4]; is it batched?",
    );
    assert_fails(model.fit(&data.repeat_forever(), epochs(1)), "give steps_per_epoch");
    assert_fails(model.predict(&data.map(|(x, _)| x).repeat_forever()), "never ends");
    assert_fails(model.fit(&data.take(0), epochs(1).steps_per_epoch(2)), "the dataset is empty");
    assert_fails(model.evaluate(&data.map(|(x, y)| ([x, x], y))), "1 inputs, but the features have 2");
    assert_fails(model.fit(&data.map(|(x, y)| (x, y + 3)), epochs(1)), "InvalidArgument");
    assert_fails(model.set_weights(&BTreeMap::from([("dense/kernal".to_owned(), 0f32.into())])), "dense/kernel");
    assert_fails(
        model.set_weights(&BTreeMap::from([("dense/bias".to_owned(), 0f32.into())])),
        "float32[8], not float32[]",
    );
    assert_fails(model.fit(&data, epochs(1))?.get("val_loss"), "only loss, accuracy");

    assert_fails(
        compile(&h, classifying(train::Adam::new(0.1)).metric(metrics::SparseCategoricalAccuracy)),
        "two metrics",
    );
    let mut model = compile(&k, CompileOptions::new(train::Adam::new(0.1), |y, _| ops::sum(y)))?;
    assert_fails(model.fit(&points(&k, 8).batch(4), epochs(1)), "a number for each example");
    Ok(())
}
