//! Encoding a message without copying its tensors.

use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::SendStream;
use prost::Message;
use tensorweir_core::{Result, ensure};

use super::{Meter, PREFIX_BYTES};
use crate::options::MOST_MESSAGE_BYTES;

/// A shorter field is cheaper to copy than to send as a piece of its own.
const LEAST_SHARED_BYTES: usize = 16 << 10;

/// A framed message, in pieces.
pub struct Outgoing {
    pieces: Vec<Bytes>,
    last: BytesMut,
}

impl Outgoing {
    pub fn of(message: &impl Message) -> Result<Outgoing> {
        let length = message.encoded_len();
        let remedy = "partition the variable, or send the tensor in parts";
        ensure!(
            length <= MOST_MESSAGE_BYTES,
            ResourceExhausted,
            "a message of {length} bytes exceeds the protocol's 2 GiB; {remedy}"
        );
        let last = BytesMut::with_capacity(PREFIX_BYTES + length.min(LEAST_SHARED_BYTES));
        let mut outgoing = Outgoing { pieces: Vec::new(), last };
        outgoing.put_u8(0);
        outgoing.put_u32(length as u32);
        message.encode_raw(&mut outgoing);
        Ok(outgoing)
    }

    pub(super) fn send(self, stream: &mut SendStream<Bytes>, is_end: bool, meter: &Meter) -> Result<(), h2::Error> {
        meter.sent.add(self.pieces.iter().map(Bytes::len).sum::<usize>() + self.last.len());
        self.pieces.into_iter().try_for_each(|piece| stream.send_data(piece, false))?;
        stream.send_data(self.last.freeze(), is_end)
    }
}

#[allow(unsafe_code)]
// SAFETY: the three methods that deal in uninitialised memory are those of one `BytesMut`.
unsafe impl BufMut for Outgoing {
    fn remaining_mut(&self) -> usize {
        self.last.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has initialised that much of `chunk_mut`, which is the buffer's own.
        unsafe { self.last.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.last.chunk_mut()
    }

    fn put_slice(&mut self, bytes: &[u8]) {
        self.last.extend_from_slice(bytes);
    }

    /// Prost hands each `Bytes` field to this method, where taking all of it only counts a reference.
    fn put<T: Buf>(&mut self, mut field: T) {
        match field.remaining() {
            length @ LEAST_SHARED_BYTES.. => {
                self.pieces.extend([self.last.split().freeze(), field.copy_to_bytes(length)])
            }
            _ => self.last.put(field),
        }
    }
}

#[cfg(test)]
mod tests {
    use tensorweir_core::Tensor;
    use tensorweir_core::proto::TensorProto;

    use super::*;

    #[test]
    fn a_large_tensor_is_sent_from_its_own_memory() {
        let tensor = Tensor::full([100_000], 7_i32);
        let message = TensorProto::from_tensor(&tensor).unwrap();
        let Outgoing { pieces, last } = Outgoing::of(&message).unwrap();
        assert_eq!(pieces[1].as_ptr(), tensor.as_bytes().unwrap().as_ptr());
        assert_eq!([pieces.concat(), last.to_vec()].concat()[PREFIX_BYTES..], message.encode_to_vec());
    }
}
