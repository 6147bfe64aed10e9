//! Assigning strings to buckets. The hashes are TensorFlow's, so a model's buckets never change.

use siphasher::sip::SipHasher24;
use tensorweir_cpu::for_each_chunk;

use super::fingerprint::fingerprint64;
use super::texts::ELEMENTWISE;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&FAST, &STRONG, &LEGACY];

const NUM_BUCKETS: Attr = Attr::int("num_buckets").at_least(1);

static FAST: Op = ELEMENTWISE
    .renamed("StringToHashBucketFast")
    .outputs(&["output: int64"])
    .attrs(&[NUM_BUCKETS])
    .kernel(|setup| bucketing(setup, fingerprint64));

static STRONG: Op = FAST.renamed("StringToHashBucketStrong").attrs(&[NUM_BUCKETS, Attr::ints("key")]).kernel(|setup| {
    let key: Vec<i64> = setup.attr("key")?;
    let [first, second] = key[..] else { bail!(InvalidArgument, "key must have 2 elements, not {}", key.len()) };
    let hasher = SipHasher24::new_with_keys(first as u64, second as u64);
    bucketing(setup, move |text| hasher.hash(text))
});

static LEGACY: Op =
    FAST.renamed("StringToHashBucket").inputs(&["string_tensor: string"]).kernel(|setup| bucketing(setup, murmur));

fn bucketing(setup: &KernelSetup<'_>, hash: impl Fn(&[u8]) -> u64 + Send + Sync + 'static) -> Result<Kernel> {
    let buckets = setup.attr::<i64>("num_buckets")? as u64;
    Ok(Kernel::single(move |cx| {
        let texts = cx.input(0).as_slice::<Bytes>()?;
        Tensor::build(cx.input(0).shape(), |cells: &mut [i64]| {
            for_each_chunk(&workers(cx), texts.len(), 64, cells, |range, cells| {
                cells.iter_mut().zip(&texts[range]).for_each(|(cell, text)| *cell = (hash(text) % buckets) as i64);
            });
        })
    }))
}

/// MurmurHash64A with TensorFlow's seed.
fn murmur(text: &[u8]) -> u64 {
    const MULTIPLIER: u64 = 0xC6A4_A793_5BD1_E995;
    let scramble = |value: u64| value.wrapping_mul(MULTIPLIER);
    let fold = |value: u64| value ^ value >> 47;
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let state = text.chunks(8).fold(0xDE_CAFC_AFFE ^ scramble(text.len() as u64), |state, chunk| {
        scramble(state ^ if chunk.len() == 8 { scramble(fold(scramble(word(chunk)))) } else { word(chunk) })
    });
    fold(scramble(fold(state)))
}

/// For each string, an `int64` below `buckets` that is the same on every machine. Collisions can be made on purpose.
#[track_caller]
pub fn to_hash_bucket_fast(x: Output<'_>, buckets: usize) -> Output<'_> {
    x.apply(&FAST).attr("num_buckets", buckets).output()
}

/// Like [`to_hash_bucket_fast`], but slower, and collisions are hard to find without the secret `key`.
#[track_caller]
pub fn to_hash_bucket_strong(x: Output<'_>, buckets: usize, key: [u64; 2]) -> Output<'_> {
    x.apply(&STRONG).attr("num_buckets", buckets).attr("key", key.map(|half| half as i64)).output()
}
