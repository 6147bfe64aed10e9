//! Summaries that hold a whole tensor.

use tensorweir_core::proto::Message;

use super::{collect, encoded, payload, tag_of, tagged};
use crate::strings::texts::text_of;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&TENSOR_SUMMARY, &TENSOR_SUMMARY_V2];

// TensorFlow ignores all these attributes but the type.
static TENSOR_SUMMARY: Op = Op::new("TensorSummary")
    .inputs(&["tensor: T"])
    .outputs(&["summary: string"])
    .attrs(&[
        Attr::dtype("T", DTypes::ANY),
        Attr::string_or("description", ""),
        Attr::strings("labels").or_empty(),
        Attr::string_or("display_name", ""),
    ])
    .shape(shapes::scalars)
    .kernel(|setup| {
        let name = setup.name().to_owned();
        Ok(Kernel::single(move |cx| {
            let mut summary = payload::tensor("", cx.input(0), None)?;
            summary.value[0].node_name.clone_from(&name);
            Ok(encoded(&summary))
        }))
    })
    .no_gradient();

static TENSOR_SUMMARY_V2: Op = Op::new("TensorSummaryV2")
    .inputs(&["tag: string", "tensor: T", "serialized_summary_metadata: string"])
    .outputs(&["summary: string"])
    .attrs(&[Attr::dtype("T", DTypes::ANY)])
    .shape(shapes::scalars)
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let metadata = payload::decode(text_of(cx.input(2), "the metadata")?, "a SummaryMetadata")?;
            Ok(encoded(&payload::tensor(&tag_of(cx.input(0))?, cx.input(1), Some(metadata))?))
        }))
    })
    .no_gradient();

/// Records strings for the Text tab, which renders each as Markdown, and a vector or a matrix as a table.
#[track_caller]
pub fn text<'g>(tag: &str, text: Output<'g>) -> Output<'g> {
    let metadata = Bytes::from(payload::text_metadata().encode_to_vec());
    collect(tagged(&TENSOR_SUMMARY_V2, tag, text).input(metadata).attr("T", DType::String))
}

/// Records a tensor of any type and shape, for programs that read the log. No tab of TensorBoard shows it.
#[track_caller]
pub fn tensor<'g>(tag: &str, tensor: Output<'g>) -> Output<'g> {
    collect(tagged(&TENSOR_SUMMARY_V2, tag, tensor).input(""))
}
