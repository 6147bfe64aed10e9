//! Receiving a message, so that its largest tensor can stay where it arrives.

use bytes::{Buf, Bytes};
use h2::RecvStream;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use tensorweir_core::proto::{TensorProto, dtype_from_number};
use tensorweir_core::{DType, Error, Result, Tensor, ensure, error};

use super::{Meter, PREFIX_BYTES};

/// From this size on, a message goes into a tensor's memory.
const LARGE_BYTES: usize = 64 << 10;
/// How much of a large message is looked at to find where its tensor starts.
const HEAD_BYTES: usize = 1024;
const ALIGNMENT: usize = 64;
const TENSOR_CONTENT_FIELD: u32 = 4;

pub struct Incoming {
    bytes: Bytes,
    backing: Backing,
}

/// The memory of a large message.
#[derive(Default)]
pub struct Backing(Option<Tensor>);

/// Why no message came.
pub(super) enum Failure {
    Transport(h2::Error),
    Refused(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Refused(error)
    }
}

async fn next_piece(body: &mut RecvStream) -> Result<Option<Bytes>, Failure> {
    let piece = body.data().await.transpose().map_err(Failure::Transport)?;
    _ = body.flow_control().release_capacity(piece.as_ref().map_or(0, Bytes::len));
    Ok(piece)
}

fn declared_length(head: &[u8], most: usize) -> Result<Option<usize>> {
    let Some((&[compression, a, b, c, d], _)) = head.split_first_chunk() else { return Ok(None) };
    let length = u32::from_be_bytes([a, b, c, d]) as usize;
    ensure!(compression == 0, Unimplemented, "compressed messages are not supported");
    ensure!(length <= most, ResourceExhausted, "a message of {length} bytes exceeds this task's limit of {most}");
    Ok(Some(length))
}

impl Incoming {
    /// The only message of a stream, if it has one.
    pub(super) async fn read(body: &mut RecvStream, most: usize, meter: &Meter) -> Result<Option<Incoming>, Failure> {
        let misfit = || error!(Internal, "the message does not have the length that it declares");
        let Some(mut head) = next_piece(body).await? else { return Ok(None) };
        let length = loop {
            match declared_length(&head, most)? {
                Some(length) if head.len() >= PREFIX_BYTES + length.min(HEAD_BYTES) => break length,
                _ => match next_piece(body).await? {
                    Some(more) => head = [head, more].concat().into(),
                    None if head.is_empty() => return Ok(None),
                    None => return Err(misfit().into()),
                },
            }
        };
        head.advance(PREFIX_BYTES);
        meter.received.add(PREFIX_BYTES + length);
        if head.len() == length && length < LARGE_BYTES {
            return Ok(Some(Incoming { bytes: head, backing: Backing::default() }));
        }
        let start = content_offset(&head).unwrap_or(0).wrapping_neg() % ALIGNMENT;
        let mut memory = Tensor::for_overwrite(DType::U8, [start + length])?;
        let (mut room, mut piece) = (&mut memory.as_bytes_mut()?[start..], head);
        loop {
            room.split_off_mut(..piece.len()).ok_or_else(misfit)?.copy_from_slice(&piece);
            if room.is_empty() {
                break;
            }
            // Dropped first, so that the connection's buffer can be used again.
            drop(piece);
            piece = next_piece(body).await?.ok_or_else(misfit)?;
        }
        Ok(Some(Incoming { bytes: memory.to_shared_bytes()?.slice(start..), backing: Backing(Some(memory)) }))
    }

    pub fn decode<M: Message + Default>(self) -> Result<(M, Backing)> {
        let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
        let message =
            M::decode(self.bytes).map_err(|cause| error!(InvalidArgument, "the message is no {name}: {cause}"))?;
        Ok((message, self.backing))
    }
}

/// Follows the first large field inwards. A wrong guess costs only a copy.
fn content_offset(head: &[u8]) -> Option<usize> {
    let (mut rest, mut is_nested) = (head, false);
    loop {
        let (field, kind) = decode_key(&mut rest).ok()?;
        match (kind, decode_varint(&mut rest).ok()? as usize) {
            (WireType::Varint, _) => {}
            (WireType::LengthDelimited, length @ ..LARGE_BYTES) => rest = rest.get(length..)?,
            (WireType::LengthDelimited, _) if is_nested && field == TENSOR_CONTENT_FIELD => {
                return Some(head.len() - rest.len());
            }
            (WireType::LengthDelimited, _) => is_nested = true,
            _ => return None,
        }
    }
}

impl Backing {
    /// A tensor of the message. One that makes up most of it keeps the memory, and the others are copied.
    pub fn tensor(&self, proto: &TensorProto) -> Result<Tensor> {
        let in_place = || {
            let memory = self.0.as_ref().filter(|memory| 2 * proto.tensor_content.len() > memory.len())?;
            let shape = proto.tensor_shape.as_ref()?.to_shape().ok()?;
            memory.viewing(&proto.tensor_content, dtype_from_number(proto.dtype).ok()?, shape)
        };
        in_place().map_or_else(|| proto.to_tensor(), Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::{NamedTensor, RunStepRequest};

    #[test]
    fn the_content_of_a_large_feed_is_found() {
        let tensor = TensorProto::from_tensor(&Tensor::full([50_000], -1_i32)).unwrap();
        let feed = vec![NamedTensor { name: "x:0".into(), tensor }];
        let encoded = RunStepRequest { session_handle: "handle".into(), feed, ..Default::default() }.encode_to_vec();
        let offset = content_offset(&encoded[..HEAD_BYTES]).unwrap();
        assert!(encoded[offset - 1] != 0xff && encoded[offset..offset + 200_000].iter().all(|&byte| byte == 0xff));
    }
}
