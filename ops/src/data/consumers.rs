//! The ops that turn a whole dataset into a result.

use tensorweir_core::formats::Compression;
use tensorweir_core::formats::record::RecordWriter;
use tensorweir_core::op::Done;

use super::engine::on_own_thread;
use super::spec::Spec;
use super::stages::prelude::*;
use super::stages::scan::STATE_TYPES;
use crate::files::path_of;

pub(super) static OPS: &[&Op] = &[
    &CARDINALITY,
    &CARDINALITY.renamed("ExperimentalDatasetCardinality").attrs(&[]),
    &REDUCE,
    &SINGLE_ELEMENT,
    &TO_TF_RECORD,
    &TO_TF_RECORD.renamed("ExperimentalDatasetToTFRecord"),
];

pub(super) static CARDINALITY: Op = Op::new("DatasetCardinality")
    .inputs(&["input_dataset: variant"])
    .outputs(&["cardinality: int64"])
    .attrs(&[Attr::string_or("cardinality_options", "")])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::single(|cx| Ok(Stage::of(cx.input(0))?.cardinality().to_signed().into()))))
    .no_gradient();

pub(super) static REDUCE: Op = Op::new("ReduceDataset")
    .inputs(&["input_dataset: variant", "initial_state: Tstate", "other_arguments: Targuments"])
    .outputs(&["components: output_types"])
    .attrs(&[
        FUNCTION,
        STATE_TYPES,
        CAPTURED_TYPES,
        TYPES,
        SHAPES,
        Attr::flag("use_inter_op_parallelism", true),
        METADATA,
    ])
    .shape(Spec::shapes)
    .kernel(|setup| {
        let (function, spec) = (Function::of(setup, "f")?, Spec::of(setup.attrs())?);
        let count = setup.attr::<Vec<DType>>("Tstate")?.len();
        Ok(Kernel::waiting(move |cx, done| {
            let mut state: Item = cx.inputs().skip(1).cloned().collect();
            let (function, spec) = (function.capturing(state.split_off(count)), spec.clone());
            consume(cx, done, move |input, cx| {
                while let Some(item) = input.next()? {
                    state.extend(item);
                    state = function.call(state, cx)?;
                }
                spec.checked(state)
            });
        }))
    })
    .waits_for_input()
    .no_gradient();

static SINGLE_ELEMENT: Op =
    REDUCE.renamed("DatasetToSingleElement").inputs(&["dataset: variant"]).attrs(&[TYPES, SHAPES, METADATA]).kernel(
        |setup| {
            let spec = Spec::of(setup.attrs())?;
            Ok(Kernel::waiting(move |cx, done| {
                let spec = spec.clone();
                consume(cx, done, move |input, _| {
                    let Some(item) = input.next()? else { bail!(InvalidArgument, "the dataset is empty") };
                    ensure!(input.next()?.is_none(), InvalidArgument, "the dataset has more than one element");
                    spec.checked(item)
                });
            }))
        },
    );

static TO_TF_RECORD: Op = Op::new("DatasetToTFRecord")
    .inputs(&["input_dataset: variant", "filename: string", "compression_type: string"])
    .kernel(|_| {
        Ok(Kernel::waiting(|cx, done| {
            let (name, compression) = (cx.take_input(1), cx.take_input(2));
            consume(cx, done, move |input, _| {
                let compression: Compression = String::from_utf8_lossy(&compression.scalar::<Bytes>()?).parse()?;
                let mut writer = RecordWriter::create_with(path_of(&name.scalar::<Bytes>()?)?, compression)?;
                while let Some(item) = input.next()? {
                    let [record] = &item[..] else { bail!(InvalidArgument, "each element must be one string") };
                    writer.write(&record.scalar::<Bytes>()?)?;
                }
                writer.finish().map(|()| Vec::new())
            });
        }))
    })
    .waits_for_input()
    .no_gradient();

/// Makes a pass over the dataset in the first input, which stops when the run is given up.
fn consume(
    cx: &KernelContext<'_>,
    done: Done,
    read: impl FnOnce(&mut Reader, &Context) -> Result<Item> + Send + 'static,
) {
    let (stage, run) = (Stage::of(cx.input(0)), cx.cancellation());
    on_own_thread(done, move || {
        let stage = stage?;
        let cx = Context::new(stage.options(), run);
        read(&mut stage.open(&cx)?, &cx)
    });
}
