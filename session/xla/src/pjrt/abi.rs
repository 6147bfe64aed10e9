//! The parts of PJRT's C interface that we use. A test compares them with the header that the CPU plugin ships.

use std::ffi::{c_int, c_void};

/// An object of the plugin's, which only it looks into.
pub type Handle = *mut c_void;

/// The start of the table that `GetPjrtApi` gives. Pointers to its functions follow.
#[repr(C)]
pub struct Api {
    pub struct_size: usize,
    extension_start: Handle,
    version_header: Header,
    pub major_version: c_int,
    pub minor_version: c_int,
}

#[repr(C)]
pub struct Header {
    struct_size: usize,
    extension_start: Handle,
}

impl Header {
    fn of<T>() -> Header {
        Header { struct_size: size_of::<T>(), extension_start: Handle::default() }
    }
}

/// The argument of one function in the table.
pub trait Call {
    const NAME: &str;
    const POSITION: usize;
}

/// `spare` words of zeros follow a struct's fields. PJRT grows by adding fields for which zero is the default, and a
/// newer plugin refuses some structs that lack them.
macro_rules! structs {
    ($layouts:ident, $spare:literal: $($name:ident $c_name:expr, { $($field:ident: $type:ty),* })*) => {
        $(
            #[repr(C)]
            pub struct $name {
                pub header: Header,
                $(pub $field: $type,)*
                pub spare: [usize; $spare],
            }

            impl Default for $name {
                fn default() -> $name {
                    $name { header: Header::of::<$name>(), $($field: Default::default(),)* spare: [0; $spare] }
                }
            }
        )*

        /// The C name of each struct, with the name and offset of each field.
        #[cfg(test)]
        pub const $layouts: &[(&str, &[(&str, usize)])] =
            &[$(($c_name, &[$((stringify!($field), std::mem::offset_of!($name, $field))),*])),*];
    };
}

macro_rules! calls {
    ($($name:ident $c_name:literal = $position:literal $fields:tt)*) => {
        structs!(CALL_LAYOUTS, 16: $($name concat!($c_name, "_Args"), $fields)*);

        $(impl Call for $name {
            const NAME: &str = $c_name;
            const POSITION: usize = $position;
        })*

        #[cfg(test)]
        pub const POSITIONS: &[(&str, usize)] = &[$(($c_name, $position)),*];
    };
}

// These are in arrays or other structs, so their sizes are fixed. `int64_value` is one member of a union.
structs! {
    FIXED_LAYOUTS, 0:
    NamedValue "PJRT_NamedValue", { name: *const u8, name_size: usize, r#type: c_int, int64_value: i64, value_size: usize }
    TiledLayout "PJRT_Buffer_MemoryLayout_Tiled", {
        minor_to_major: *const i64, minor_to_major_size: usize, tile_dims: *const i64, tile_dim_sizes: *const usize,
        num_tiles: usize
    }
}

structs! {
    OTHER_LAYOUTS, 16:
    Program "PJRT_Program", { code: *const u8, code_size: usize, format: *const u8, format_size: usize }
    MemoryLayout "PJRT_Buffer_MemoryLayout", { tiled: TiledLayout, r#type: c_int }
    ExecuteOptions "PJRT_ExecuteOptions", {
        send_callbacks: Handle, recv_callbacks: Handle, num_send_ops: usize, num_recv_ops: usize, launch_id: c_int,
        non_donatable_input_indices: *const i64, num_non_donatable_input_indices: usize
    }
}

calls! {
    ErrorDestroy "PJRT_Error_Destroy" = 0 { error: Handle }
    ErrorMessage "PJRT_Error_Message" = 1 { error: Handle, message: *const u8, message_size: usize }
    ErrorGetCode "PJRT_Error_GetCode" = 2 { error: Handle, code: c_int }
    PluginInitialize "PJRT_Plugin_Initialize" = 3 {}
    EventDestroy "PJRT_Event_Destroy" = 5 { event: Handle }
    EventAwait "PJRT_Event_Await" = 8 { event: Handle }
    ClientCreate "PJRT_Client_Create" = 10 {
        create_options: *const NamedValue, num_options: usize, kv_get_callback: Handle, kv_get_user_arg: Handle,
        kv_put_callback: Handle, kv_put_user_arg: Handle, client: Handle
    }
    ClientPlatformName "PJRT_Client_PlatformName" = 12 {
        client: Handle, platform_name: *const u8, platform_name_size: usize
    }
    ClientAddressableDevices "PJRT_Client_AddressableDevices" = 16 {
        client: Handle, addressable_devices: *const Handle, num_addressable_devices: usize
    }
    ClientCompile "PJRT_Client_Compile" = 20 {
        client: Handle, program: *const Program, compile_options: *const u8, compile_options_size: usize,
        executable: Handle
    }
    ClientBufferFromHostBuffer "PJRT_Client_BufferFromHostBuffer" = 22 {
        client: Handle, data: *const u8, r#type: c_int, dims: *const i64, num_dims: usize, byte_strides: *const i64,
        num_byte_strides: usize, host_buffer_semantics: c_int, device: Handle, memory: Handle, device_layout: Handle,
        done_with_host_buffer: Handle, buffer: Handle
    }
    DeviceDescriptionId "PJRT_DeviceDescription_Id" = 23 { device_description: Handle, id: c_int }
    DeviceDescriptionAttributes "PJRT_DeviceDescription_Attributes" = 25 {
        device_description: Handle, num_attributes: usize, attributes: *const NamedValue
    }
    DeviceDescriptionKind "PJRT_DeviceDescription_Kind" = 26 {
        device_description: Handle, device_kind: *const u8, device_kind_size: usize
    }
    DeviceGetDescription "PJRT_Device_GetDescription" = 29 { device: Handle, device_description: Handle }
    ExecutableDestroy "PJRT_Executable_Destroy" = 40 { executable: Handle }
    ExecutableSerialize "PJRT_Executable_Serialize" = 49 {
        executable: Handle, serialized_bytes: *const u8, serialized_bytes_size: usize, serialized_executable: Handle,
        serialized_executable_deleter: Option<unsafe extern "C" fn(Handle)>
    }
    LoadedExecutableDestroy "PJRT_LoadedExecutable_Destroy" = 50 { executable: Handle }
    LoadedExecutableGetExecutable "PJRT_LoadedExecutable_GetExecutable" = 51 {
        loaded_executable: Handle, executable: Handle
    }
    LoadedExecutableExecute "PJRT_LoadedExecutable_Execute" = 55 {
        executable: Handle, options: *const ExecuteOptions, argument_lists: *const *const Handle, num_devices: usize,
        num_args: usize, output_lists: *const *mut Handle, device_complete_events: *mut Handle
    }
    ExecutableDeserializeAndLoad "PJRT_Executable_DeserializeAndLoad" = 56 {
        client: Handle, serialized_executable: *const u8, serialized_executable_size: usize, loaded_executable: Handle
    }
    BufferDestroy "PJRT_Buffer_Destroy" = 58 { buffer: Handle }
    BufferToHostBuffer "PJRT_Buffer_ToHostBuffer" = 70 {
        src: Handle, host_layout: *const MemoryLayout, dst: *mut u8, dst_size: usize, event: Handle
    }
    BufferIsDeleted "PJRT_Buffer_IsDeleted" = 68 { buffer: Handle, is_deleted: bool }
    TopologyDescriptionCreate "PJRT_TopologyDescription_Create" = 82 {
        topology_name: *const u8, topology_name_size: usize, create_options: *const NamedValue, num_options: usize,
        topology: Handle
    }
    TopologyDescriptionDestroy "PJRT_TopologyDescription_Destroy" = 83 { topology: Handle }
    TopologyDescriptionGetDeviceDescriptions "PJRT_TopologyDescription_GetDeviceDescriptions" = 86 {
        topology: Handle, descriptions: *const Handle, num_descriptions: usize
    }
    Compile "PJRT_Compile" = 89 {
        topology: Handle, program: *const Program, compile_options: *const u8, compile_options_size: usize,
        client: Handle, executable: Handle
    }
    ExecutableGetCompiledMemoryStats "PJRT_Executable_GetCompiledMemoryStats" = 96 {
        executable: Handle, generated_code_size_in_bytes: i64, argument_size_in_bytes: i64, output_size_in_bytes: i64,
        alias_size_in_bytes: i64, temp_size_in_bytes: i64
    }
}

/// Types of a [`NamedValue`].
pub const INTEGER: c_int = 1;
pub const INTEGERS: c_int = 2;

/// What a new buffer may do with the host's memory.
pub const COPY_AT_ONCE: c_int = 0;
pub const SHARE_IF_POSSIBLE: c_int = 2;
