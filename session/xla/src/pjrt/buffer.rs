//! Tensors on a device.

use std::ffi::c_int;

use tensorweir_core::hlo::Type;
use tensorweir_core::{DType, Result, Tensor, error};

use super::Client;
use super::abi::{self, Handle};

/// A tensor on one device.
pub struct Buffer {
    pub(super) client: &'static Client,
    pub(super) handle: Handle,
    kind: Type,
    /// A host tensor whose memory the plugin uses until the event.
    lent: Option<(Tensor, Handle)>,
}

// SAFETY: PJRT's buffers and events may be used from any thread.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

/// In the order of PJRT's numbers, which start at one.
const DTYPES: [DType; 13] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16]
};

/// A smaller tensor may be held inline, where it moves with its owner.
const LEAST_LENT_BYTES: usize = 4096;

impl Buffer {
    /// With `may_share`, a device that can reach the host's memory uses it. Such a buffer must not be donated.
    pub(crate) fn upload(client: &'static Client, tensor: &Tensor, device: usize, may_share: bool) -> Result<Buffer> {
        let number = DTYPES.iter().position(|&dtype| dtype == tensor.dtype());
        let number = number.ok_or_else(|| error!(Unimplemented, "XLA has no {} tensors", tensor.dtype()))?;
        let (bytes, dims) = (tensor.as_bytes()?, Vec::from_iter(tensor.shape().iter().map(|&size| size as i64)));
        let is_lent = may_share && bytes.len() >= LEAST_LENT_BYTES;
        let args = abi::ClientBufferFromHostBuffer {
            client: client.handle,
            data: bytes.as_ptr(),
            r#type: number as c_int + 1,
            dims: dims.as_ptr(),
            num_dims: dims.len(),
            host_buffer_semantics: if is_lent { abi::SHARE_IF_POSSIBLE } else { abi::COPY_AT_ONCE },
            device: client.devices[device],
            ..Default::default()
        };
        // SAFETY: the bytes fit the type. They are copied during the call, or else a clone of the tensor keeps them
        // alive and unchanged until the event, since a write to a shared tensor copies it.
        let made = unsafe { client.library.call(args) }?;
        let mut buffer = Buffer::new(client, made.buffer, Type::of(tensor));
        if is_lent {
            buffer.lent = Some((tensor.clone(), made.done_with_host_buffer));
        } else {
            // SAFETY: the event is ours.
            unsafe { client.library.finish(made.done_with_host_buffer) }?;
        }
        Ok(buffer)
    }

    pub(super) fn new(client: &'static Client, handle: Handle, kind: Type) -> Buffer {
        Buffer { client, handle, kind, lent: None }
    }

    /// The element type and the shape.
    pub fn kind(&self) -> &Type {
        &self.kind
    }

    /// Whether an executable has taken its memory.
    pub fn is_donated(&self) -> bool {
        // SAFETY: the buffer is alive.
        let answer =
            unsafe { self.client.library.call(abi::BufferIsDeleted { buffer: self.handle, ..Default::default() }) };
        answer.map_or(true, |answer| answer.is_deleted)
    }

    /// Waits for the value, and copies it to the host.
    pub fn download(&self) -> Result<Tensor> {
        let mut tensor = Tensor::for_overwrite(self.kind.dtype, &self.kind.shape)?;
        // A TPU may keep the axes in another order, which it would otherwise use for the copy too.
        let order: Vec<i64> = (0..tensor.rank() as i64).rev().collect();
        let tiled =
            abi::TiledLayout { minor_to_major: order.as_ptr(), minor_to_major_size: order.len(), ..Default::default() };
        let (layout, bytes) = (abi::MemoryLayout { tiled, ..Default::default() }, tensor.as_bytes_mut()?);
        let (dst, dst_size) = (bytes.as_mut_ptr(), bytes.len());
        let args =
            abi::BufferToHostBuffer { src: self.handle, host_layout: &layout, dst, dst_size, ..Default::default() };
        // SAFETY: the plugin writes up to `dst_size` bytes, and only until the event.
        unsafe { self.client.library.finish(self.client.library.call(args)?.event) }?;
        if self.kind.dtype == DType::Bool {
            bytes.iter_mut().for_each(|cell| *cell &= 1);
        }
        Ok(tensor)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let library = self.client.library;
        // SAFETY: both are ours. The lent tensor is dropped after this, when the plugin is done with it.
        unsafe {
            let _ = library.call(abi::BufferDestroy { buffer: self.handle, ..Default::default() });
            let _ = self.lent.as_ref().map(|&(_, event)| library.finish(event));
        }
    }
}
