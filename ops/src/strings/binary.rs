//! Strings as raw bytes, as Base64 and as serialised tensors.

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::texts::{ELEMENTWISE, Texts, shown, text_of};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&DECODE_RAW, &DECODE_PADDED_RAW, &ENCODE_BASE64, &DECODE_BASE64, &SERIALIZE, &PARSE];

const LITTLE_ENDIAN: Attr = Attr::flag("little_endian", true);

static SERIALIZE: Op = Op::new("SerializeTensor")
    .inputs(&["tensor: T"])
    .outputs(&["serialized: string"])
    .attrs(&[Attr::dtype("T", DTypes::ANY)])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::single(|cx| Ok(Bytes::from(cx.input(0).to_proto_bytes()?).into()))))
    .no_gradient();

static PARSE: Op = Op::new("ParseTensor")
    .inputs(&["serialized: string"])
    .outputs(&["output: out_type"])
    .attrs(&[Attr::dtype("out_type", DTypes::ANY)])
    .kernel(|setup| {
        let dtype: DType = setup.attr("out_type")?;
        Ok(Kernel::single(move |cx| {
            let tensor = Tensor::from_proto_bytes(text_of(cx.input(0), "the input")?.clone())?;
            ensure!(tensor.dtype() == dtype, InvalidArgument, "the tensor has type {}, not {dtype}", tensor.dtype());
            Ok(tensor)
        }))
    })
    .no_gradient();

static DECODE_RAW: Op = Op::new("DecodeRaw")
    .inputs(&["bytes: string"])
    .outputs(&["output: out_type"])
    .attrs(&[Attr::dtype("out_type", DTypes::NUMBER.with(DType::Bool)), LITTLE_ENDIAN])
    .shape(|cx| Ok(vec![cx.input(0).concat(&[-1].into())]))
    .kernel(|setup| {
        decoding(setup, |cx| {
            let mut lengths = cx.input(0).as_slice::<Bytes>()?.iter().map(Bytes::len);
            let length = lengths.next().unwrap_or(0);
            match lengths.find(|&other| other != length) {
                Some(odd) => {
                    bail!(InvalidArgument, "the strings must be equally long, but have {length} and {odd} bytes")
                }
                None => Ok(length),
            }
        })
    })
    .no_gradient();

static DECODE_PADDED_RAW: Op = DECODE_RAW
    .renamed("DecodePaddedRaw")
    .inputs(&["input_bytes: string", "fixed_length: int32"])
    .attrs(&[Attr::dtype("out_type", DTypes::NUMBER), LITTLE_ENDIAN])
    .shape(|cx| {
        let width = cx.attr::<DType>("out_type")?.width().unwrap_or(1) as i64;
        Ok(vec![cx.input(0).concat(&[cx.int(1).map_or(-1, |length| length / width)].into())])
    })
    .kernel(|setup| {
        decoding(setup, |cx| {
            let length = int_of(cx.input(1), "fixed_length")?;
            ensure!(length > 0, InvalidArgument, "fixed_length must be positive, not {length}");
            Ok(length as usize)
        })
    });

/// Each string is cut, or filled with zeros, to the number of bytes that `length` gives.
fn decoding(setup: &KernelSetup<'_>, length: fn(&KernelContext<'_>) -> Result<usize>) -> Result<Kernel> {
    let (dtype, is_little_endian): (DType, bool) = (setup.attr("out_type")?, setup.attr("little_endian")?);
    let width = dtype.width().unwrap_or(1);
    Ok(Kernel::single(move |cx| {
        let (length, mut shape) = (length(cx)?, cx.input(0).shape().clone());
        ensure!(length % width == 0, InvalidArgument, "{length} bytes are not a whole number of {dtype} values");
        shape.push(length / width);
        let mut result = Tensor::for_overwrite(dtype, shape)?;
        let bytes = result.as_bytes_mut()?;
        for (row, text) in bytes.chunks_exact_mut(length.max(1)).zip(cx.input(0).as_slice::<Bytes>()?) {
            let (head, tail) = row.split_at_mut(text.len().min(length));
            head.copy_from_slice(&text[..head.len()]);
            tail.fill(0);
        }
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        } else if !is_little_endian {
            bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        Ok(result)
    }))
}

static ENCODE_BASE64: Op = ELEMENTWISE.renamed("EncodeBase64").attrs(&[Attr::flag("pad", false)]).kernel(|setup| {
    let engine = GeneralPurpose::new(&URL_SAFE, GeneralPurposeConfig::new().with_encode_padding(setup.attr("pad")?));
    Ok(Kernel::single(move |cx| {
        Texts::map(cx.input(0), |text, out| out.push(engine.encode(text).as_bytes()).map(drop))
    }))
});

static DECODE_BASE64: Op = ELEMENTWISE.renamed("DecodeBase64").kernel(|_| {
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let engine = GeneralPurpose::new(&URL_SAFE, lenient.with_decode_padding_mode(DecodePaddingMode::Indifferent));
    Ok(Kernel::single(move |cx| {
        Texts::map(cx.input(0), |text, out| {
            // Padding may be left out, but not in part.
            let bytes = engine.decode(text).ok().filter(|_| text.len() % 4 == 0 || !text.ends_with(b"="));
            out.push(&bytes.ok_or_else(|| error!(InvalidArgument, "{} is not web-safe Base64", shown(text)))?).map(drop)
        })
    }))
});

/// The bytes of equally long strings as little-endian values of `dtype`, along a new last dimension.
#[track_caller]
pub fn decode_raw(x: Output<'_>, dtype: DType) -> Output<'_> {
    x.apply(&DECODE_RAW).attr("out_type", dtype).output()
}

/// Each string in web-safe Base64, which has `-` and `_` for `+` and `/`, without padding.
#[track_caller]
pub fn encode_base64(x: Output<'_>) -> Output<'_> {
    x.apply(&ENCODE_BASE64).output()
}

/// The bytes that each string spells in web-safe Base64, with or without padding.
#[track_caller]
pub fn decode_base64(x: Output<'_>) -> Output<'_> {
    x.apply(&DECODE_BASE64).output()
}

/// A scalar string with `x` as a serialised `TensorProto`.
#[track_caller]
pub fn serialize_tensor(x: Output<'_>) -> Output<'_> {
    x.apply(&SERIALIZE).output()
}

/// The tensor that [`serialize_tensor`] wrote, which must have type `dtype`.
#[track_caller]
pub fn parse_tensor(serialized: Output<'_>, dtype: DType) -> Output<'_> {
    serialized.apply(&PARSE).attr("out_type", dtype).output()
}
