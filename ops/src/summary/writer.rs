//! TensorFlow 2's summary ops, which write an event file from inside the graph.

use std::time::Duration;

use parking_lot::RwLock;
use tensorweir_core::formats::event::{EventWriter, TimedWriter};
use tensorweir_core::proto::{Event, EventPayload, GraphProto, Message, Summary, SummaryPayload};
use tensorweir_core::runtime::ResourceHandle;

use super::media::{MAX_IMAGES, MAX_OUTPUTS, PIXELS, color_of, rate_of};
use super::{payload, tag_of};
use crate::files::path_of;
use crate::strings::texts::text_of;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &SUMMARY_WRITER,
    &CREATE,
    &FLUSH,
    &CLOSE,
    &IMPORT_EVENT,
    &WRITE_TENSOR,
    &WRITE_SCALAR,
    &WRITE_HISTOGRAM,
    &WRITE_IMAGE,
    &WRITE_AUDIO,
    &WRITE_GRAPH,
    &WRITE_RAW_PROTO,
];

/// Empty until it is created, and after it is closed. The end of the session flushes it.
#[derive(Default)]
struct SummaryWriter(RwLock<Option<TimedWriter>>);

impl SummaryWriter {
    fn of<'a>(cx: &'a KernelContext<'_>) -> Result<&'a SummaryWriter> {
        match cx.input(0).as_slice::<ResourceHandle>()? {
            [handle] => handle.get(),
            handles => bail!(InvalidArgument, "the writer must be one handle, not {}", handles.len()),
        }
    }
}

fn opened<T>(writer: Option<T>) -> Result<T> {
    let remedy = "run its initializer, which is writer.init() in TensorFlow";
    writer.ok_or_else(|| error!(NotFound, "the summary writer is closed or was never created; {remedy}"))
}

/// These ops report a message that cannot be parsed as `DataLoss`, as TensorFlow's do.
fn intact<M: Message + Default>(bytes: &Bytes, what: &str) -> Result<M> {
    payload::decode(bytes, what).map_err(|cause| error!(DataLoss, "{}", cause.message()))
}

fn write_event(cx: &KernelContext<'_>, event: &Event) -> Result<()> {
    opened(SummaryWriter::of(cx)?.0.read().as_ref())?.write(event)
}

fn write(cx: &KernelContext<'_>, what: EventPayload) -> Result<()> {
    write_event(cx, &Event::now(int_of(cx.input(1), "step")?, what))
}

fn summary_kernel(summary: impl Fn(&KernelContext<'_>) -> Result<Summary> + Send + Sync + 'static) -> Result<Kernel> {
    Ok(Kernel::new(move |cx| write(cx, EventPayload::Summary(summary(cx)?))))
}

const fn effect(name: &'static str, inputs: &'static [&'static str]) -> Op {
    Op::new(name).inputs(inputs).stateful().no_gradient()
}

static SUMMARY_WRITER: Op = effect("SummaryWriter", &[])
    .outputs(&["writer: resource"])
    .attrs(&[Attr::string_or("shared_name", ""), Attr::string_or("container", "")])
    .shape(shapes::scalars)
    .kernel(|setup| Ok(Kernel::constant(setup.resource(SummaryWriter::default)?.into())));

static CREATE: Op = effect(
    "CreateSummaryFileWriter",
    &["writer: resource", "logdir: string", "max_queue: int32", "flush_millis: int32", "filename_suffix: string"],
)
.kernel(|_| Ok(Kernel::new(create)));

/// A writer that is open stays as it is.
fn create(cx: &mut KernelContext<'_>) -> Result<()> {
    let folder = path_of(text_of(cx.input(1), "logdir")?)?;
    let max_queue = usize::try_from(int_of(cx.input(2), "max_queue")?).unwrap_or(usize::MAX);
    let interval = Duration::from_millis(u64::try_from(int_of(cx.input(3), "flush_millis")?).unwrap_or(u64::MAX));
    let suffix = String::from_utf8_lossy(text_of(cx.input(4), "filename_suffix")?);
    let mut writer = SummaryWriter::of(cx)?.0.write();
    if writer.is_none() {
        *writer = Some(TimedWriter::new(EventWriter::with_suffix(folder, &suffix)?, interval, max_queue)?);
    }
    Ok(())
}

static FLUSH: Op = effect("FlushSummaryWriter", &["writer: resource"])
    .kernel(|_| Ok(Kernel::new(|cx| opened(SummaryWriter::of(cx)?.0.read().as_ref())?.flush())));

static CLOSE: Op = effect("CloseSummaryWriter", &["writer: resource"])
    .kernel(|_| Ok(Kernel::new(|cx| opened(SummaryWriter::of(cx)?.0.write().take())?.close())));

static IMPORT_EVENT: Op = effect("ImportEvent", &["writer: resource", "event: string"])
    .kernel(|_| Ok(Kernel::new(|cx| write_event(cx, &intact(text_of(cx.input(1), "the event")?, "an event")?))));

static WRITE_TENSOR: Op = effect(
    "WriteSummary",
    &["writer: resource", "step: int64", "tensor: T", "tag: string", "summary_metadata: string"],
)
.attrs(&[Attr::dtype("T", DTypes::ANY)])
.kernel(|_| {
    summary_kernel(|cx| {
        let metadata = Some(text_of(cx.input(4), "the metadata")?).filter(|bytes| !bytes.is_empty());
        let metadata = metadata.map(|bytes| payload::decode(bytes, "a SummaryMetadata")).transpose()?;
        payload::tensor(&tag_of(cx.input(3))?, cx.input(2), metadata)
    })
});

static WRITE_SCALAR: Op = effect("WriteScalarSummary", &["writer: resource", "step: int64", "tag: string", "value: T"])
    .attrs(&[Attr::dtype("T", DTypes::NUMBER)])
    .kernel(|_| {
        summary_kernel(|cx| {
            let (tag, value) = (tag_of(cx.input(2))?, cx.input(3).convert(DType::F32)?);
            let &[value] = value.as_slice()? else {
                bail!(InvalidArgument, "scalar {tag:?} must be one number, but has shape {}", value.shape());
            };
            Ok(Summary::of(tag, SummaryPayload::SimpleValue(value)))
        })
    });

static WRITE_HISTOGRAM: Op =
    effect("WriteHistogramSummary", &["writer: resource", "step: int64", "tag: string", "values: T"])
        .attrs(&[Attr::dtype_or("T", DTypes::NUMBER.with(DType::Bool), DType::F32)])
        .kernel(|_| summary_kernel(|cx| payload::histogram(&tag_of(cx.input(2))?, cx.input(3))));

static WRITE_IMAGE: Op =
    effect("WriteImageSummary", &["writer: resource", "step: int64", "tag: string", "tensor: T", "bad_color: uint8"])
        .attrs(&[MAX_IMAGES, PIXELS])
        .kernel(|setup| {
            let most = setup.attr("max_images")?;
            summary_kernel(move |cx| payload::images(&tag_of(cx.input(2))?, cx.input(3), most, color_of(cx.input(4))?))
        });

static WRITE_AUDIO: Op = effect(
    "WriteAudioSummary",
    &["writer: resource", "step: int64", "tag: string", "tensor: float32", "sample_rate: float32"],
)
.attrs(&[MAX_OUTPUTS])
.kernel(|setup| {
    let most = setup.attr("max_outputs")?;
    summary_kernel(move |cx| payload::clips(&tag_of(cx.input(2))?, cx.input(3), most, rate_of(cx.input(4))?))
});

static WRITE_GRAPH: Op =
    effect("WriteGraphSummary", &["writer: resource", "step: int64", "tensor: string"]).kernel(|_| {
        Ok(Kernel::new(|cx| {
            let bytes = text_of(cx.input(2), "the graph")?;
            intact::<GraphProto>(bytes, "a GraphDef")?;
            write(cx, EventPayload::GraphDef(bytes.clone()))
        }))
    });

static WRITE_RAW_PROTO: Op = effect("WriteRawProtoSummary", &["writer: resource", "step: int64", "tensor: string"])
    .kernel(|_| {
        summary_kernel(|cx| {
            let mut merged = Summary::default();
            for bytes in cx.input(2).as_slice::<Bytes>()? {
                merged.value.extend(intact::<Summary>(bytes, "a summary")?.value);
            }
            Ok(merged)
        })
    });
