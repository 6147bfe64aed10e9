//! Between strings and their code points, as text layers use to split words into characters.

use super::texts::{Texts, shown};
use crate::ragged::partition::{read_splits, splits_of};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&DECODE, &DECODE_WITH_OFFSETS, &ENCODE];

const ERRORS: Attr = Attr::choice_or("errors", &["strict", "replace", "ignore"], "replace");
const REPLACEMENT: Attr = Attr::int_or("replacement_char", 0xfffd);
const SPLITS_TYPE: Attr = Attr::dtype_or("Tsplits", DTypes::INDEX, DType::I64);

static DECODE: Op = Op::new("UnicodeDecode")
    .inputs(&["input: string"])
    .outputs(&["row_splits: Tsplits", "char_values: int32"])
    .attrs(&[
        Attr::string("input_encoding"),
        ERRORS,
        REPLACEMENT,
        Attr::flag("replace_control_characters", false),
        SPLITS_TYPE,
    ])
    .shape(|_| Ok(vec![PartialShape::of_rank(1); 2]))
    .kernel(|setup| decode_kernel(setup, 2))
    .no_gradient();

static DECODE_WITH_OFFSETS: Op = DECODE
    .renamed("UnicodeDecodeWithOffsets")
    .outputs(&["row_splits: Tsplits", "char_values: int32", "char_to_byte_starts: int64"])
    .shape(|_| Ok(vec![PartialShape::of_rank(1); 3]))
    .kernel(|setup| decode_kernel(setup, 3));

/// What becomes of something that is no character.
#[derive(Clone, Copy)]
enum Remedy {
    Fail,
    Replace(char),
    Skip,
}

impl Remedy {
    fn of(setup: &KernelSetup<'_>) -> Result<Remedy> {
        let number: i64 = setup.attr("replacement_char")?;
        let Some(replacement) = u32::try_from(number).ok().and_then(char::from_u32) else {
            bail!(InvalidArgument, "replacement_char {number} is not a character")
        };
        Ok(match &*setup.attr::<String>("errors")? {
            "strict" => Remedy::Fail,
            "ignore" => Remedy::Skip,
            _ => Remedy::Replace(replacement),
        })
    }

    fn apply(self, found: Option<char>, describe: impl FnOnce() -> String) -> Result<Option<char>> {
        match (found, self) {
            (Some(_), _) | (None, Remedy::Skip) => Ok(found),
            (None, Remedy::Replace(replacement)) => Ok(Some(replacement)),
            (None, Remedy::Fail) => bail!(InvalidArgument, "{}", describe()),
        }
    }
}

fn decode_kernel(setup: &KernelSetup<'_>, output_count: usize) -> Result<Kernel> {
    let encoding: String = setup.attr("input_encoding")?;
    let is_utf8 = encoding.replace(['-', '_'], "").eq_ignore_ascii_case("utf8");
    ensure!(is_utf8, Unimplemented, "input_encoding {encoding:?} is not supported, only UTF-8");
    let (remedy, splits_type) = (Remedy::of(setup)?, setup.attr("Tsplits")?);
    let refuses_controls: bool = setup.attr("replace_control_characters")?;
    Ok(Kernel::new(move |cx| {
        let (mut lengths, mut points, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
        for text in cx.input(0).as_slice::<Bytes>()? {
            let (before, mut offset) = (points.len(), 0);
            let room = points.try_reserve(text.len()).and_then(|()| offsets.try_reserve(text.len()));
            room.map_err(|_| error!(ResourceExhausted, "not enough memory for the code points"))?;
            for chunk in text.utf8_chunks() {
                let valid =
                    chunk.valid().chars().map(|c| (Some(c).filter(|&c| !refuses_controls || c >= ' '), c.len_utf8()));
                for (found, width) in valid.chain([(None, chunk.invalid().len())]).filter(|&(_, width)| width > 0) {
                    if let Some(character) =
                        remedy.apply(found, || format!("{} is not valid text at byte {offset}", shown(text)))?
                    {
                        points.push(character as i32);
                        offsets.push(offset as i64);
                    }
                    offset += width;
                }
            }
            lengths.push(points.len() - before);
        }
        let (points, offsets) =
            (Tensor::from_vec([points.len()], points)?, Tensor::from_vec([offsets.len()], offsets)?);
        let outputs = [splits_of(splits_type, lengths.len(), lengths.into_iter())?.0, points, offsets];
        outputs.into_iter().take(output_count).enumerate().for_each(|(index, tensor)| cx.output(index, tensor));
        Ok(())
    }))
}

static ENCODE: Op = Op::new("UnicodeEncode")
    .inputs(&["input_values: int32", "input_splits: Tsplits"])
    .outputs(&["output: string"])
    .attrs(&[ERRORS, Attr::choice("output_encoding", &["UTF-8", "UTF-16-BE", "UTF-32-BE"]), REPLACEMENT, SPLITS_TYPE])
    .shape(|_| Ok(vec![PartialShape::of_rank(1)]))
    .kernel(|setup| {
        let (remedy, encoding) = (Remedy::of(setup)?, setup.attr::<String>("output_encoding")?);
        ensure!(encoding == "UTF-8", Unimplemented, "output_encoding {encoding:?} is not supported, only UTF-8");
        Ok(Kernel::single(move |cx| {
            let (points, splits) = (cx.input(0).as_slice::<i32>()?, read_splits(cx.input(1))?);
            let fits = cx.input(0).rank() == 1 && splits.last() == Some(&(points.len() as i64));
            ensure!(fits, InvalidArgument, "the row splits do not fit values of shape {}", cx.input(0).shape());
            Texts::tensor(&[splits.len() - 1].into(), |row, text| {
                for &point in &points[splits[row] as usize..splits[row + 1] as usize] {
                    let found = char::from_u32(point as u32);
                    if let Some(character) = remedy.apply(found, || format!("{point} is not a character"))? {
                        text.push(character.encode_utf8(&mut [0; 4]).as_bytes())?;
                    }
                }
                Ok(())
            })
        }))
    })
    .no_gradient();
