//! Stages that change how a pipeline runs, and not what it gives.

use tensorweir_core::proto::{DatasetOptionsProto, Message};

use super::prelude::*;

pub(crate) static OPS: &[&Op] = &[
    &PREFETCH,
    &OPTIONS,
    &hint("ModelDataset").attrs(&[
        Attr::int_or("algorithm", 0),
        Attr::int_or("cpu_budget", 0),
        Attr::int_or("ram_budget", 0),
        TYPES,
        SHAPES,
    ]),
    &hint("OptimizeDataset").inputs(&["input_dataset: variant", "optimizations: string"]).attrs(OPTIMIZE_ATTRS),
    &hint("OptimizeDatasetV2").attrs(OPTIMIZE_ATTRS).inputs(&[
        "input_dataset: variant",
        "optimizations_enabled: string",
        "optimizations_disabled: string",
        "optimizations_default: string",
    ]),
    &hint("RewriteDataset").inputs(&["input_dataset: variant", "rewrite_name: string"]),
    &hint("FinalizeDataset").attrs(&[Attr::flag("has_captured_ref", false), TYPES, SHAPES]),
    &hint("MaxIntraOpParallelismDataset").inputs(&["input_dataset: variant", "max_intra_op_parallelism: int64"]),
    &hint("PrivateThreadPoolDataset").inputs(&["input_dataset: variant", "num_threads: int64"]),
];

const OPTIMIZE_ATTRS: &[Attr] = &[TYPES, SHAPES, Attr::strings("optimization_configs").or_empty()];

/// An op that steers TensorFlow's own machinery, and passes its input on here.
const fn hint(name: &'static str) -> Op {
    dataset_op(name)
        .inputs(&["input_dataset: variant"])
        .attrs(&[TYPES, SHAPES])
        .kernel(|_| Ok(Kernel::single(|cx| Stage::of(cx.input(0)).map(Stage::into_tensor))))
}

pub(crate) static PREFETCH: Op = dataset_op("PrefetchDataset")
    .inputs(&["input_dataset: variant", "buffer_size: int64"])
    .attrs(&[
        TYPES,
        SHAPES,
        Attr::int_or("slack_period", 0),
        Attr::flag("legacy_autotune", true),
        Attr::int_or("buffer_size_min", 0),
        METADATA,
    ])
    .kernel(|setup| {
        Recipe::kernel(setup, "prefetch", |mut recipe| {
            let (input, size) = (recipe.stage(0)?, Amount::of(recipe.scalar(1, "buffer_size")?, 0, "buffer_size")?);
            if size == Amount::Fixed(0) {
                return Ok(input);
            }
            recipe
                .finish(input.cardinality(), move |cx| Ahead::open(cx, &input, None, true, Pace::prefetching(cx, size)))
        })
    });

pub(crate) static OPTIONS: Op =
    hint("OptionsDataset").attrs(&[Attr::string("serialized_options"), TYPES, SHAPES, METADATA]).kernel(|setup| {
        let options = DatasetOptionsProto::decode(setup.attr::<Bytes>("serialized_options")?)
            .map_err(|cause| error!(InvalidArgument, "serialized_options is damaged: {cause}"))?;
        Ok(Kernel::single(move |cx| Ok(Stage::of(cx.input(0))?.with_options(&options).into_tensor())))
    });
