//! `Event` and `Summary`: what TensorBoard reads.

use std::time::SystemTime;

use bytes::Bytes;
use prost::{Enumeration, Message, Oneof};

use super::TensorProto;

#[derive(Clone, PartialEq, Message)]
pub struct Event {
    /// Seconds since the Unix epoch.
    #[prost(double, tag = "1")]
    pub wall_time: f64,
    #[prost(int64, tag = "2")]
    pub step: i64,
    #[prost(oneof = "EventPayload", tags = "3, 4, 5, 6, 7, 8, 9")]
    pub what: Option<EventPayload>,
}

#[derive(Clone, PartialEq, Oneof)]
#[non_exhaustive]
pub enum EventPayload {
    #[prost(string, tag = "3")]
    FileVersion(String),
    #[prost(bytes = "bytes", tag = "4")]
    GraphDef(Bytes),
    #[prost(message, tag = "5")]
    Summary(Summary),
    /// A serialised `LogMessage`.
    #[prost(bytes = "bytes", tag = "6")]
    LogMessage(Bytes),
    #[prost(message, tag = "7")]
    SessionLog(SessionLog),
    #[prost(message, tag = "8")]
    TaggedRunMetadata(TaggedRunMetadata),
    #[prost(bytes = "bytes", tag = "9")]
    MetaGraphDef(Bytes),
}

impl Event {
    /// An event stamped with the present time.
    pub fn now(step: i64, what: EventPayload) -> Event {
        Event { wall_time: Event::wall_time_now(), step, what: Some(what) }
    }

    /// The present time, in seconds since the Unix epoch.
    pub fn wall_time_now() -> f64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct TaggedRunMetadata {
    #[prost(string, tag = "1")]
    pub tag: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub run_metadata: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct SessionLog {
    #[prost(enumeration = "SessionStatus", tag = "1")]
    pub status: i32,
    #[prost(string, tag = "2")]
    pub checkpoint_path: String,
    #[prost(string, tag = "3")]
    pub msg: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[non_exhaustive]
pub enum SessionStatus {
    Unspecified = 0,
    /// Makes TensorBoard discard earlier events from this step on.
    Start = 1,
    Stop = 2,
    Checkpoint = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct Summary {
    #[prost(message, repeated, tag = "1")]
    pub value: Vec<SummaryValue>,
}

impl Summary {
    /// A summary of one tagged value.
    pub fn of(tag: impl Into<String>, value: SummaryPayload) -> Summary {
        Summary { value: vec![SummaryValue { tag: tag.into(), value: Some(value), ..SummaryValue::default() }] }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct SummaryValue {
    #[prost(string, tag = "1")]
    pub tag: String,
    #[prost(oneof = "SummaryPayload", tags = "2, 4, 5, 6, 8")]
    pub value: Option<SummaryPayload>,
    #[prost(string, tag = "7")]
    pub node_name: String,
    #[prost(message, optional, tag = "9")]
    pub metadata: Option<SummaryMetadata>,
}

#[derive(Clone, PartialEq, Oneof)]
#[non_exhaustive]
pub enum SummaryPayload {
    #[prost(float, tag = "2")]
    SimpleValue(f32),
    #[prost(message, tag = "4")]
    Image(SummaryImage),
    #[prost(message, tag = "5")]
    Histo(HistogramProto),
    #[prost(message, tag = "6")]
    Audio(SummaryAudio),
    #[prost(message, tag = "8")]
    Tensor(Box<TensorProto>),
}

#[derive(Clone, PartialEq, Message)]
pub struct SummaryImage {
    #[prost(int32, tag = "1")]
    pub height: i32,
    #[prost(int32, tag = "2")]
    pub width: i32,
    /// 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA.
    #[prost(int32, tag = "3")]
    pub colorspace: i32,
    #[prost(bytes = "bytes", tag = "4")]
    pub encoded_image_string: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct SummaryAudio {
    #[prost(float, tag = "1")]
    pub sample_rate: f32,
    #[prost(int64, tag = "2")]
    pub num_channels: i64,
    #[prost(int64, tag = "3")]
    pub length_frames: i64,
    #[prost(bytes = "bytes", tag = "4")]
    pub encoded_audio_string: Bytes,
    #[prost(string, tag = "5")]
    pub content_type: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SummaryMetadata {
    #[prost(message, optional, tag = "1")]
    pub plugin_data: Option<PluginData>,
    #[prost(string, tag = "2")]
    pub display_name: String,
    #[prost(string, tag = "3")]
    pub summary_description: String,
    /// 0 for unknown, 1 for scalars, 2 for tensors, 3 for sequences of blobs.
    #[prost(int32, tag = "4")]
    pub data_class: i32,
}

impl SummaryMetadata {
    /// Assigns a tensor to the plugin of TensorBoard that has this name.
    pub fn for_plugin(name: &str, content: impl Into<Bytes>) -> SummaryMetadata {
        let plugin_data = Some(PluginData { plugin_name: name.to_owned(), content: content.into() });
        SummaryMetadata { plugin_data, ..SummaryMetadata::default() }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct PluginData {
    #[prost(string, tag = "1")]
    pub plugin_name: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub content: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct HistogramProto {
    #[prost(double, tag = "1")]
    pub min: f64,
    #[prost(double, tag = "2")]
    pub max: f64,
    #[prost(double, tag = "3")]
    pub num: f64,
    #[prost(double, tag = "4")]
    pub sum: f64,
    #[prost(double, tag = "5")]
    pub sum_squares: f64,
    /// The upper end of each bucket, which belongs to the next one.
    #[prost(double, repeated, tag = "6")]
    pub bucket_limit: Vec<f64>,
    #[prost(double, repeated, tag = "7")]
    pub bucket: Vec<f64>,
}
