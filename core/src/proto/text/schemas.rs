//! The names and numbers of the fields that are read from and written to text. Any others are skipped.

use super::Kind::{self, Bool, Bytes, DataType, Double, Enum, Float, Int32, Int64, Message, Uint32, Uint64};
use super::{Field, Schema};

/// Declares messages as `NAME { field = number: kind }`, with `*` for the colon of a repeated field.
macro_rules! schemas {
    ($($visibility:vis $schema:ident { $($name:ident = $number:literal $count:tt $kind:expr),* $(,)? })*) => {
        $($visibility static $schema: Schema = Schema(&[$(Field {
            name: stringify!($name),
            number: $number,
            kind: $kind,
            repeated: schemas!(@repeated $count),
        }),*]);)*
    };
    (@repeated *) => { true };
    (@repeated :) => { false };
}

const SHAPE: Kind = Message(&TENSOR_SHAPE);
const STRING_MAP: Kind = Message(&STRING_ENTRY);

schemas! {
    pub GRAPH_DEF {
        node = 1 * Message(&NODE), library = 2: Message(&LIBRARY), version = 3: Int32, versions = 4: Message(&VERSIONS),
    }
    VERSIONS { producer = 1: Int32, min_consumer = 2: Int32, bad_consumers = 3 * Int32 }
    pub(super) NODE { name = 1: Bytes, op = 2: Bytes, input = 3 * Bytes, device = 4: Bytes, attr = 5 * Message(&ATTR_ENTRY) }
    STRING_ENTRY { key = 1: Bytes, value = 2: Bytes }
    ATTR_ENTRY { key = 1: Bytes, value = 2: Message(&ATTR) }
    ATTR {
        list = 1: Message(&ATTR_LIST), s = 2: Bytes, i = 3: Int64, f = 4: Float, b = 5: Bool, type = 6: DataType,
        shape = 7: SHAPE, tensor = 8: Message(&TENSOR), placeholder = 9: Bytes, func = 10: Message(&REFERENCE),
    }
    ATTR_LIST {
        s = 2 * Bytes, i = 3 * Int64, f = 4 * Float, b = 5 * Bool, type = 6 * DataType, shape = 7 * SHAPE,
        tensor = 8 * Message(&TENSOR), func = 9 * Message(&REFERENCE),
    }
    REFERENCE { name = 1: Bytes, attr = 2 * Message(&ATTR_ENTRY) }
    TENSOR_SHAPE { dim = 2 * Message(&DIM), unknown_rank = 3: Bool }
    DIM { size = 1: Int64, name = 2: Bytes }
    pub(super) TENSOR {
        dtype = 1: DataType, tensor_shape = 2: SHAPE, version_number = 3: Int32, tensor_content = 4: Bytes,
        float_val = 5 * Float, double_val = 6 * Double, int_val = 7 * Int32, string_val = 8 * Bytes,
        scomplex_val = 9 * Float, int64_val = 10 * Int64, bool_val = 11 * Bool, dcomplex_val = 12 * Double,
        half_val = 13 * Int32, resource_handle_val = 14 * Message(&HANDLE), variant_val = 15 * Message(&VARIANT),
        uint32_val = 16 * Uint32, uint64_val = 17 * Uint64, float8_val = 18: Bytes,
    }
    HANDLE {
        device = 1: Bytes, container = 2: Bytes, name = 3: Bytes, hash_code = 4: Uint64, maybe_type_name = 5: Bytes,
        dtypes_and_shapes = 6 * Message(&DTYPE_AND_SHAPE),
    }
    DTYPE_AND_SHAPE { dtype = 1: DataType, shape = 2: SHAPE }
    VARIANT { type_name = 1: Bytes, metadata = 2: Bytes, tensors = 3 * Message(&TENSOR) }

    LIBRARY {
        function = 1 * Message(&FUNCTION), gradient = 2 * Message(&GRADIENT),
        registered_gradients = 3 * Message(&REGISTERED_GRADIENT),
    }
    GRADIENT { function_name = 1: Bytes, gradient_func = 2: Bytes }
    REGISTERED_GRADIENT { gradient_func = 1: Bytes, registered_op_type = 2: Bytes }
    FUNCTION {
        signature = 1: Message(&OP), node_def = 3 * Message(&NODE), ret = 4 * STRING_MAP, attr = 5 * Message(&ATTR_ENTRY),
        control_ret = 6 * STRING_MAP, arg_attr = 7 * Message(&ARG_ATTRS_ENTRY),
        resource_arg_unique_id = 8 * Message(&ID_ENTRY),
    }
    ARG_ATTRS_ENTRY { key = 1: Uint32, value = 2: Message(&ARG_ATTRS) }
    ARG_ATTRS { attr = 1 * Message(&ATTR_ENTRY) }
    ID_ENTRY { key = 1: Uint32, value = 2: Uint32 }
    OP {
        name = 1: Bytes, input_arg = 2 * Message(&ARG), output_arg = 3 * Message(&ARG), attr = 4 * Message(&ATTR_DEF),
        summary = 5: Bytes, description = 6: Bytes, deprecation = 8: Message(&DEPRECATION), is_aggregate = 16: Bool,
        is_stateful = 17: Bool, is_commutative = 18: Bool, allows_uninitialized_input = 19: Bool,
        control_output = 20 * Bytes, is_distributed_communication = 21: Bool,
    }
    DEPRECATION { version = 1: Int32, explanation = 2: Bytes }
    ARG {
        name = 1: Bytes, description = 2: Bytes, type = 3: DataType, type_attr = 4: Bytes, number_attr = 5: Bytes,
        type_list_attr = 6: Bytes, handle_data = 7 * Message(&DTYPE_AND_SHAPE), is_ref = 16: Bool,
    }
    ATTR_DEF {
        name = 1: Bytes, type = 2: Bytes, default_value = 3: Message(&ATTR), description = 4: Bytes,
        has_minimum = 5: Bool, minimum = 6: Int64, allowed_values = 7: Message(&ATTR),
    }

    pub SAVED_MODEL { saved_model_schema_version = 1: Int64, meta_graphs = 2 * Message(&META_GRAPH_DEF) }
    pub META_GRAPH_DEF {
        meta_info_def = 1: Message(&META_INFO), graph_def = 2: Message(&GRAPH_DEF), saver_def = 3: Message(&SAVER),
        collection_def = 4 * Message(&COLLECTION_ENTRY), signature_def = 5 * Message(&SIGNATURE_ENTRY),
        asset_file_def = 6 * Message(&ASSET), object_graph_def = 7: Message(&OBJECT_GRAPH),
    }
    META_INFO {
        meta_graph_version = 1: Bytes, stripped_op_list = 2: Message(&OP_LIST), any_info = 3: Message(&ANY),
        tags = 4 * Bytes, tensorflow_version = 5: Bytes, tensorflow_git_version = 6: Bytes,
        stripped_default_attrs = 7: Bool, function_aliases = 8 * STRING_MAP,
    }
    OP_LIST { op = 1 * Message(&OP) }
    pub(super) ANY { type_url = 1: Bytes, value = 2: Bytes }
    SAVER {
        filename_tensor_name = 1: Bytes, save_tensor_name = 2: Bytes, restore_op_name = 3: Bytes,
        max_to_keep = 4: Int32, sharded = 5: Bool, keep_checkpoint_every_n_hours = 6: Float,
        version = 7: Enum(&["LEGACY", "V1", "V2"]),
    }
    COLLECTION_ENTRY { key = 1: Bytes, value = 2: Message(&COLLECTION) }
    COLLECTION {
        node_list = 1: Message(&BYTES_LIST), bytes_list = 2: Message(&BYTES_LIST), int64_list = 3: Message(&INT64_LIST),
        float_list = 4: Message(&FLOAT_LIST), any_list = 5: Message(&ANY_LIST),
    }
    BYTES_LIST { value = 1 * Bytes }
    INT64_LIST { value = 1 * Int64 }
    FLOAT_LIST { value = 1 * Float }
    ANY_LIST { value = 1 * Message(&ANY) }
    SIGNATURE_ENTRY { key = 1: Bytes, value = 2: Message(&SIGNATURE) }
    SIGNATURE {
        inputs = 1 * Message(&TENSOR_INFO_ENTRY), outputs = 2 * Message(&TENSOR_INFO_ENTRY), method_name = 3: Bytes,
        defaults = 4 * Message(&TENSOR_ENTRY),
    }
    TENSOR_ENTRY { key = 1: Bytes, value = 2: Message(&TENSOR) }
    TENSOR_INFO_ENTRY { key = 1: Bytes, value = 2: Message(&TENSOR_INFO) }
    TENSOR_INFO {
        name = 1: Bytes, dtype = 2: DataType, tensor_shape = 3: SHAPE, coo_sparse = 4: Message(&COO_SPARSE),
        composite_tensor = 5: Message(&COMPOSITE),
    }
    COO_SPARSE { values_tensor_name = 1: Bytes, indices_tensor_name = 2: Bytes, dense_shape_tensor_name = 3: Bytes }
    COMPOSITE { components = 2 * Message(&TENSOR_INFO) }
    ASSET { tensor_info = 1: Message(&TENSOR_INFO), filename = 2: Bytes }
    OBJECT_GRAPH { nodes = 1 * Message(&OBJECT) }
    OBJECT { children = 1 * Message(&CHILD), slot_variables = 3 * Message(&SLOT), variable = 7: Message(&VARIABLE) }
    CHILD { node_id = 1: Int32, local_name = 2: Bytes }
    SLOT { original_variable_node_id = 1: Int32, slot_name = 2: Bytes, slot_variable_node_id = 3: Int32 }
    VARIABLE { dtype = 1: DataType, shape = 2: SHAPE, trainable = 3: Bool, name = 6: Bytes, device = 7: Bytes }

    pub CHECKPOINT_STATE {
        model_checkpoint_path = 1: Bytes, all_model_checkpoint_paths = 2 * Bytes,
        all_model_checkpoint_timestamps = 3 * Double, last_preserved_timestamp = 4: Double,
    }

    pub PROJECTOR_CONFIG {
        model_checkpoint_path = 1: Bytes, embeddings = 2 * Message(&EMBEDDING), model_checkpoint_dir = 3: Bytes,
    }
    EMBEDDING {
        tensor_name = 1: Bytes, metadata_path = 2: Bytes, bookmarks_path = 3: Bytes, tensor_shape = 4 * Uint32,
        sprite = 5: Message(&SPRITE), tensor_path = 6: Bytes,
    }
    SPRITE { image_path = 1: Bytes, single_image_dim = 2 * Uint32 }
}

/// The message that a `[type.googleapis.com/...]` block holds, if its content is of use.
pub(super) fn packed_in_any(type_url: &str) -> Option<&'static Schema> {
    match type_url.rsplit('/').next()? {
        "tensorflow.AssetFileDef" => Some(&ASSET),
        "tensorflow.SignatureDef" => Some(&SIGNATURE),
        "tensorflow.TensorInfo" => Some(&TENSOR_INFO),
        "tensorflow.TensorProto" => Some(&TENSOR),
        _ => None,
    }
}

/// What follows `DT_` in the names of TensorFlow's types, by number. A reference is numbered 100 higher.
#[rustfmt::skip]
const DATA_TYPES: &[&str] = &[
    "INVALID", "FLOAT", "DOUBLE", "INT32", "UINT8", "INT16", "INT8", "STRING", "COMPLEX64", "INT64", "BOOL", "QINT8",
    "QUINT8", "QINT32", "BFLOAT16", "QINT16", "QUINT16", "UINT16", "COMPLEX128", "HALF", "RESOURCE", "VARIANT",
    "UINT32", "UINT64", "FLOAT8_E5M2", "FLOAT8_E4M3FN", "FLOAT8_E4M3FNUZ", "FLOAT8_E4M3B11FNUZ", "FLOAT8_E5M2FNUZ",
    "INT4", "UINT4", "INT2", "UINT2", "FLOAT4_E2M1FN",
];

pub(super) fn data_type_number(name: &str) -> Option<usize> {
    let name = name.strip_prefix("DT_")?;
    let (base, offset) = name.strip_suffix("_REF").map_or((name, 0), |base| (base, 100));
    Some(DATA_TYPES.iter().position(|known| *known == base)? + offset)
}

pub(super) fn data_type_name(number: usize) -> Option<String> {
    let (base, suffix) = if number > 100 { (number - 100, "_REF") } else { (number, "") };
    Some(format!("DT_{}{suffix}", DATA_TYPES.get(base)?))
}
