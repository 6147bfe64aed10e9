//! The messages of the two services, declared by field number. Fields keep TensorFlow's names.

/// Declares messages whose fields are written as `number kind name: Type`.
macro_rules! messages {
    ($($name:ident { $($tag:literal [$($kind:tt)*] $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)*
        }
    )*};
}

mod master;
mod worker;

pub use master::*;
use tensorweir_core::proto::TensorProto;
pub use worker::*;

messages! {
    Empty {}
    NamedTensor {
        "1" [string] name: String,
        "2" [message, required] tensor: TensorProto,
    }
    DeviceAttributes {
        "1" [string] name: String,
        "2" [string] device_type: String,
        "4" [int64] memory_limit: i64,
        "6" [fixed64] incarnation: u64,
        "7" [string] physical_device_desc: String,
    }
    HealthRequest {
        "1" [string] service: String,
    }
    HealthResponse {
        "1" [int32] status: i32,
    }
}
