//! LevelDB's sorted table, the container of a checkpoint's index.
//!
//! The file is a run of data blocks, an unused block, a directory block that locates the data blocks, and a footer
//! that locates the last two. In a block each key omits the start that it shares with the key before it.

use std::borrow::Cow;
use std::ops::Range;

use prost::encoding::{decode_varint, encode_varint};

use crate::formats::checksum::masked_crc;
use crate::{Error, Result, bail, ensure, error};

const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
const FOOTER_BYTES: usize = 48;
/// A byte for the kind of compression and four for the checksum follow each block.
const TRAILER_BYTES: usize = 5;
const BLOCK_BYTES: usize = 1 << 18;
/// Every so many keys one is written in full, for readers that search.
const RESTART_INTERVAL: usize = 16;
/// Neither Snappy nor shared key starts come near this ratio in an honest block.
const MOST_EXPANSION: usize = 64;

const UNCOMPRESSED: u8 = 0;
const SNAPPY: u8 = 1;

/// The file for `rows`, which must be in ascending order of key.
pub fn encode<'a>(rows: impl IntoIterator<Item = (&'a [u8], Vec<u8>)>) -> Vec<u8> {
    let (mut file, mut directory, mut block) = (Vec::new(), BlockBuilder::default(), BlockBuilder::default());
    let mut rows = rows.into_iter().peekable();
    while let Some((key, value)) = rows.next() {
        block.push(key, &value);
        if block.bytes.len() >= BLOCK_BYTES || rows.peek().is_none() {
            directory.push(key, &std::mem::take(&mut block).append_to(&mut file));
        }
    }
    let mut footer = [BlockBuilder::default().append_to(&mut file), directory.append_to(&mut file)].concat();
    footer.resize(FOOTER_BYTES - MAGIC.len(), 0);
    [&file[..], &footer, &MAGIC].concat()
}

#[derive(Default)]
struct BlockBuilder<'a> {
    bytes: Vec<u8>,
    restarts: Vec<u32>,
    last_key: &'a [u8],
    rows: usize,
}

impl<'a> BlockBuilder<'a> {
    fn push(&mut self, key: &'a [u8], value: &[u8]) {
        if self.rows.is_multiple_of(RESTART_INTERVAL) {
            self.restarts.push(self.bytes.len() as u32);
            self.last_key = &[];
        }
        let shared = key.iter().zip(self.last_key).take_while(|(new, old)| new == old).count();
        for length in [shared, key.len() - shared, value.len()] {
            encode_varint(length as u64, &mut self.bytes);
        }
        self.bytes.extend_from_slice(&key[shared..]);
        self.bytes.extend_from_slice(value);
        self.last_key = key;
        self.rows += 1;
    }

    /// Returns the encoded location of the block.
    fn append_to(mut self, file: &mut Vec<u8>) -> Vec<u8> {
        if self.restarts.is_empty() {
            self.restarts.push(0);
        }
        self.bytes.extend(self.restarts.iter().chain([&(self.restarts.len() as u32)]).flat_map(|n| n.to_le_bytes()));
        let mut location = Vec::new();
        encode_varint(file.len() as u64, &mut location);
        encode_varint(self.bytes.len() as u64, &mut location);
        self.bytes.push(UNCOMPRESSED);
        file.extend_from_slice(&self.bytes);
        file.extend_from_slice(&masked_crc(&self.bytes).to_le_bytes());
        location
    }
}

/// Calls `visit` with each key and value of the file.
pub fn for_each_row(file: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let Some((blocks, footer)) = file.split_last_chunk::<FOOTER_BYTES>().filter(|_| file.ends_with(&MAGIC)) else {
        bail!(DataLoss, "the file is cut short or is not the index of a checkpoint");
    };
    let mut footer = &footer[..];
    take_location(&mut footer)?;
    let directory = read_block(blocks, take_location(&mut footer)?)?;
    let mut previous_end = 0;
    for_each_in_block(&directory, |_, mut location| {
        let location = take_location(&mut location)?;
        ensure!(location.start >= previous_end, DataLoss, "the block at byte {} is out of order", location.start);
        previous_end = location.end;
        for_each_in_block(&read_block(blocks, location)?, &mut visit)
    })
}

fn malformed() -> Error {
    error!(DataLoss, "the table is malformed")
}

fn take_number(bytes: &mut &[u8]) -> Result<usize> {
    decode_varint(bytes).ok().and_then(|number| number.try_into().ok()).ok_or_else(malformed)
}

/// The bytes of a block with its trailer.
fn take_location(bytes: &mut &[u8]) -> Result<Range<usize>> {
    let (start, length) = (take_number(bytes)?, take_number(bytes)?);
    Ok(start..start.saturating_add(length).saturating_add(TRAILER_BYTES))
}

fn read_block(file: &[u8], location: Range<usize>) -> Result<Cow<'_, [u8]>> {
    let start = location.start;
    let (checked, crc) = file.get(location).and_then(<[u8]>::split_last_chunk).ok_or_else(malformed)?;
    ensure!(masked_crc(checked) == u32::from_le_bytes(*crc), DataLoss, "the block at byte {start} fails its checksum");
    match checked.split_last() {
        Some((&UNCOMPRESSED, block)) => Ok(block.into()),
        // The first releases with this format compressed their indexes.
        Some((&SNAPPY, block)) if snap::raw::decompress_len(block).is_ok_and(|n| n / MOST_EXPANSION <= block.len()) => {
            snap::raw::Decoder::new().decompress_vec(block).map(Cow::from).map_err(|_| malformed())
        }
        _ => Err(malformed()),
    }
}

fn for_each_in_block(block: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let (rest, restarts) = block.split_last_chunk().ok_or_else(malformed)?;
    let restart_bytes = (u32::from_le_bytes(*restarts) as usize).saturating_mul(4);
    let mut rows = &rest[..rest.len().checked_sub(restart_bytes).ok_or_else(malformed)?];
    let (mut key, mut key_allowance) = (Vec::new(), block.len().saturating_mul(MOST_EXPANSION));
    while !rows.is_empty() {
        let (shared, own, value) = (take_number(&mut rows)?, take_number(&mut rows)?, take_number(&mut rows)?);
        let own = rows.split_off(..own).filter(|_| shared <= key.len()).ok_or_else(malformed)?;
        key.truncate(shared);
        key.extend_from_slice(own);
        key_allowance = key_allowance.checked_sub(key.len()).ok_or_else(malformed)?;
        visit(&key, rows.split_off(..value).ok_or_else(malformed)?)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::formats::samples::{flips, random_bytes, rng, truncations};

    #[test]
    fn rows_survive_a_round_trip_through_many_blocks() {
        let mut rng = rng();
        let rows: BTreeMap<_, _> =
            (0..2000).map(|n| (format!("layer_{n}/weights").into_bytes(), random_bytes(&mut rng, 700))).collect();
        let file = encode(rows.iter().map(|(key, value)| (&key[..], value.clone())));
        assert!(file.len() > 2 * BLOCK_BYTES);
        let mut read = Vec::new();
        let keep = |key: &[u8], value: &[u8]| {
            read.push((key.to_vec(), value.to_vec()));
            Ok(())
        };
        for_each_row(&file, keep).unwrap();
        assert!(read.into_iter().eq(rows));
    }

    #[test]
    fn snappy_blocks_are_read_unless_their_size_is_false() {
        let sealed = |compressed: &[u8]| {
            let checked = [compressed, &[SNAPPY]].concat();
            [&checked[..], &masked_crc(&checked).to_le_bytes()].concat()
        };
        let honest = sealed(&snap::raw::Encoder::new().compress_vec(&[7; 5000]).unwrap());
        assert_eq!(*read_block(&honest, 0..honest.len()).unwrap(), [7; 5000]);
        let bomb = sealed(b"\xff\xff\xff\xff\x0f");
        assert!(read_block(&bomb, 0..bomb.len()).is_err());
    }

    #[test]
    fn blocks_are_safe_to_parse_without_their_checksum() {
        let (mut builder, mut file) = (BlockBuilder::default(), Vec::new());
        ["a", "ab", "abc", "b"].iter().for_each(|key| builder.push(key.as_bytes(), b"value"));
        builder.append_to(&mut file);
        let block = &file[..file.len() - TRAILER_BYTES];
        for damaged in truncations(block).chain(flips(block)) {
            let _ = for_each_in_block(&damaged, |_, _| Ok(()));
        }
    }
}
