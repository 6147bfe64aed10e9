//! The options of an input pipeline. Those that only steer TensorFlow's own rewrites are left out.

#[derive(Clone, PartialEq, prost::Message)]
pub struct DatasetOptionsProto {
    #[prost(bool, optional, tag = "1")]
    pub deterministic: Option<bool>,
    #[prost(message, optional, tag = "3")]
    pub optimization: Option<OptimizationOptions>,
    #[prost(message, optional, tag = "7")]
    pub autotune: Option<AutotuneOptions>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct OptimizationOptions {
    #[prost(bool, optional, tag = "1")]
    pub apply_defaults: Option<bool>,
    #[prost(bool, optional, tag = "12")]
    pub map_parallelization: Option<bool>,
    #[prost(bool, optional, tag = "19")]
    pub inject_prefetch: Option<bool>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct AutotuneOptions {
    #[prost(bool, optional, tag = "1")]
    pub enabled: Option<bool>,
    #[prost(int32, optional, tag = "2")]
    pub cpu_budget: Option<i32>,
    #[prost(int64, optional, tag = "3")]
    pub ram_budget: Option<i64>,
}

impl DatasetOptionsProto {
    /// Takes over each option that `later` sets.
    pub fn overlay(&mut self, later: &DatasetOptionsProto) {
        prost::Message::merge(self, &*prost::Message::encode_to_vec(later)).expect("the message was just encoded");
    }
}
