//! Ops that record values for TensorBoard. Each gives a serialised `Summary` as a string scalar.

mod media;
#[doc(hidden)]
pub mod payload;
mod tensors;
mod writer;

use std::collections::BTreeSet;

pub use media::{audio, image};
pub use tensors::{tensor, text};
use tensorweir_core::NodeBuilder;
use tensorweir_core::proto::{Message, Summary, SummaryPayload};

use crate::support::prelude::*;

pub(crate) static FAMILY: crate::Family =
    &[&[&SCALAR_SUMMARY, &HISTOGRAM_SUMMARY, &MERGE_SUMMARY], media::OPS, tensors::OPS, writer::OPS];

/// The collection that [`merge_all`] merges.
pub const SUMMARIES: &str = "summaries";

static SCALAR_SUMMARY: Op = Op::new("ScalarSummary")
    .inputs(&["tags: string", "values: T"])
    .outputs(&["summary: string"])
    .attrs(&[Attr::dtype("T", DTypes::NUMBER)])
    .shape(|cx| cx.input(0).merge(cx.input(1)).and_then(|_| shapes::scalars(cx)))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let (tags, values) = (cx.input(0), cx.input(1).convert(DType::F32)?);
            let fits = tags.shape() == values.shape();
            ensure!(fits, InvalidArgument, "the tags have shape {}, but the values {}", tags.shape(), values.shape());
            let entry = |(tag, &value)| Summary::of(text_of(tag), SummaryPayload::SimpleValue(value)).value;
            Ok(encoded(&Summary { value: tags.as_slice()?.iter().zip(values.as_slice()?).flat_map(entry).collect() }))
        }))
    })
    .no_gradient();

static HISTOGRAM_SUMMARY: Op = Op::new("HistogramSummary")
    .inputs(&["tag: string", "values: T"])
    .outputs(&["summary: string"])
    .attrs(&[Attr::dtype_or("T", DTypes::NUMBER, DType::F32)])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::single(|cx| Ok(encoded(&payload::histogram(&tag_of(cx.input(0))?, cx.input(1))?)))))
    .no_gradient();

static MERGE_SUMMARY: Op = Op::new("MergeSummary")
    .inputs(&["inputs: N * string"])
    .outputs(&["summary: string"])
    .attrs(&[Attr::int("N").at_least(1)])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::single(merge_kernel)))
    .no_gradient();

fn merge_kernel(cx: &mut KernelContext<'_>) -> Result<Tensor> {
    let (mut merged, mut tags) = (Vec::new(), BTreeSet::new());
    for input in cx.inputs() {
        for bytes in input.as_slice::<Bytes>()? {
            for tag in payload::decode::<Summary>(bytes, "a summary")?
                .value
                .into_iter()
                .map(|value| value.tag)
                .filter(|tag| !tag.is_empty())
            {
                ensure!(tags.insert(tag.clone()), InvalidArgument, "two summaries have the tag {tag:?}");
            }
            // Joined messages are a merged message, and keep the fields that we do not know.
            merged.extend_from_slice(bytes);
        }
    }
    Ok(Bytes::from(merged).into())
}

fn text_of(tag: &Bytes) -> String {
    String::from_utf8_lossy(tag).into_owned()
}

fn tag_of(tag: &Tensor) -> Result<String> {
    crate::strings::texts::text_of(tag, "the tag").map(text_of)
}

fn encoded(summary: &Summary) -> Tensor {
    Bytes::from(summary.encode_to_vec()).into()
}

/// Records one number, for TensorBoard's Scalars tab. The tag takes the current name scope.
#[track_caller]
pub fn scalar<'g>(tag: &str, value: Output<'g>) -> Output<'g> {
    collect(tagged(&SCALAR_SUMMARY, tag, value))
}

/// Records the distribution of a tensor's elements, for the Histograms tab. A NaN or an infinity fails the run.
#[track_caller]
pub fn histogram<'g>(tag: &str, values: Output<'g>) -> Output<'g> {
    collect(tagged(&HISTOGRAM_SUMMARY, tag, values))
}

/// Joins summaries into one.
#[track_caller]
pub fn merge<'g>(graph: &'g Graph, summaries: &[Output<'g>]) -> Output<'g> {
    if summaries.is_empty() {
        return graph.constant("");
    }
    graph.node(&MERGE_SUMMARY).inputs(summaries.iter().copied()).output()
}

/// Joins all the summaries built so far. Fetching it needs a feed for every placeholder that any of them depends on.
#[track_caller]
pub fn merge_all(graph: &Graph) -> Output<'_> {
    merge(graph, &graph.collection(SUMMARIES))
}

/// As in TensorFlow, characters that a node's name cannot have become underscores, and a repeated tag gets a suffix.
#[track_caller]
fn tagged<'g>(op: &'static Op, tag: &str, values: Output<'g>) -> NodeBuilder<'g> {
    let graph = values.graph();
    let allowed = |c: char| if c.is_alphanumeric() || "_-./".contains(c) { c } else { '_' };
    let tag: String = tag.trim_start_matches('/').chars().map(allowed).collect();
    let (prefix, ascii) = (graph.name_prefix(), tag.replace(|c: char| !c.is_ascii(), "_"));
    let wish = format!("summaries/{ascii}");
    let suffix = graph.free_name(&wish).split_off(prefix.len() + wish.len());
    let node = graph.node(op).named(&format!("{wish}{suffix}"));
    node.input(format!("{prefix}{tag}{suffix}")).input(values)
}

fn collect(node: NodeBuilder<'_>) -> Output<'_> {
    let summary = node.output();
    summary.graph().add_to_collection(SUMMARIES, summary);
    summary
}
