//! The bounds on what input may make the process do.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Code, Error, Result, error};

/// A bound on what a file or a request may make this process do.
///
/// Each starts from its [environment variable](Limit::variable), such as `WEIR_MAX_TENSOR_MEMORY=8G`, or else from a
/// default that real models stay below. The error of a refusal names that variable.
///
/// ```
/// use tensorweir_core::{Code, DType, Limit, Tensor};
///
/// Limit::TensorMemory.set(1 << 30);
/// let refusal = Tensor::try_zeros(DType::F32, [1 << 20, 1 << 10]).unwrap_err();
/// assert_eq!(refusal.code(), Code::ResourceExhausted);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// The bytes of all tensors of 16 KiB or more that are alive at once. By default 90% of the memory and swap of a
    /// Linux machine, or of its container's memory.
    TensorMemory,
    /// The nodes of an imported graph, and of a function with its calls written out. 4,194,304 by default.
    Nodes,
    /// How deeply the messages of a graph or model nest. The default, 100, is also the most that can be read.
    Nesting,
    /// How deeply imported functions call each other. 48 by default. Each level takes stack from the calling thread.
    FunctionDepth,
    /// The unpacked bytes of one record of a compressed file, or of a gzipped IDX file. 1 GiB by default.
    UnpackedBytes,
    /// The bytes of one line of text, or one CSV record. 64 MiB by default.
    LineBytes,
    /// The pixels of a decoded image. By default just under 2²⁹, as in TensorFlow.
    ImagePixels,
}

/// Zero stands for a limit that has not been looked at.
static VALUES: [AtomicU64; Limit::ALL.len()] = [const { AtomicU64::new(0) }; Limit::ALL.len()];

impl Limit {
    /// Every limit.
    pub const ALL: &[Limit] = &[
        Limit::TensorMemory,
        Limit::Nodes,
        Limit::Nesting,
        Limit::FunctionDepth,
        Limit::UnpackedBytes,
        Limit::LineBytes,
        Limit::ImagePixels,
    ];

    /// The environment variable that sets it, to a number that may end in `K`, `M`, `G` or `T` for powers of 1,024.
    pub fn variable(self) -> &'static str {
        match self {
            Limit::TensorMemory => "WEIR_MAX_TENSOR_MEMORY",
            Limit::Nodes => "WEIR_MAX_NODES",
            Limit::Nesting => "WEIR_MAX_NESTING",
            Limit::FunctionDepth => "WEIR_MAX_FUNCTION_DEPTH",
            Limit::UnpackedBytes => "WEIR_MAX_UNPACKED_BYTES",
            Limit::LineBytes => "WEIR_MAX_LINE_BYTES",
            Limit::ImagePixels => "WEIR_MAX_IMAGE_PIXELS",
        }
    }

    /// The most that is allowed now.
    #[inline]
    pub fn get(self) -> u64 {
        match VALUES[self as usize].load(Ordering::Relaxed) {
            0 => self.look_up(),
            most => most,
        }
    }

    /// Changes it for the whole process, to at least 1.
    pub fn set(self, most: u64) {
        VALUES[self as usize].store(most.max(1), Ordering::Relaxed);
    }

    #[cold]
    fn look_up(self) -> u64 {
        let most = self.in_environment().ok().flatten().unwrap_or_else(|| match self {
            Limit::TensorMemory => machine_memory().map_or(u64::MAX, |bytes| bytes / 10 * 9),
            Limit::Nodes => 1 << 22,
            Limit::Nesting => 100,
            Limit::FunctionDepth => 48,
            Limit::UnpackedBytes => 1 << 30,
            Limit::LineBytes => 64 << 20,
            Limit::ImagePixels => (1 << 29) - 1,
        });
        VALUES[self as usize].compare_exchange(0, most, Ordering::Relaxed, Ordering::Relaxed).err().unwrap_or(most)
    }

    fn in_environment(self) -> Result<Option<u64>> {
        let Some(text) = std::env::var_os(self.variable()).filter(|text| !text.is_empty()) else { return Ok(None) };
        let amount = text.to_str().and_then(amount_of).filter(|&amount| amount > 0);
        amount.map(Some).ok_or_else(|| {
            error!(InvalidArgument, "{} is {text:?}, which is not a positive number such as 100 or 8G", self.variable())
        })
    }

    /// Fails if a variable has a value that is not understood, and so would be ignored.
    #[doc(hidden)]
    pub fn check_environment() -> Result<()> {
        static OUTCOME: OnceLock<Result<()>> = OnceLock::new();
        OUTCOME.get_or_init(|| Limit::ALL.iter().try_for_each(|limit| limit.in_environment().map(drop))).clone()
    }

    #[doc(hidden)]
    #[inline]
    pub fn check(self, amount: impl TryInto<u64>) -> Result<()> {
        if amount.try_into().is_ok_and(|amount| amount <= self.get()) { Ok(()) } else { Err(self.refusal()) }
    }

    #[doc(hidden)]
    #[cold]
    pub fn refusal(self) -> Error {
        let most = self.get();
        let (code, cause) = match self {
            Limit::TensorMemory => (Code::ResourceExhausted, format!("tensors would hold over {most} bytes")),
            Limit::Nodes => (Code::ResourceExhausted, format!("there are over {most} nodes")),
            Limit::Nesting => (Code::InvalidArgument, format!("blocks are nested more than {most} deep")),
            Limit::FunctionDepth => (Code::ResourceExhausted, format!("functions are nested more than {most} deep")),
            Limit::UnpackedBytes => (Code::ResourceExhausted, format!("it unpacks to over {most} bytes")),
            Limit::LineBytes => (Code::ResourceExhausted, format!("a line has over {most} bytes")),
            Limit::ImagePixels => (Code::InvalidArgument, format!("it is too large, with over {most} pixels")),
        };
        Error::new(code, format!("{cause} (the limit {})", self.variable()))
    }
}

fn amount_of(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let text = text.strip_suffix("IB").or(text.strip_suffix('B')).unwrap_or(&text);
    let units = [('K', 10), ('M', 20), ('G', 30), ('T', 40)];
    let scaled = units.into_iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)));
    let (digits, shift) = scaled.unwrap_or((text, 0));
    digits.trim_end().parse::<u64>().ok()?.checked_mul(1 << shift)
}

/// Linux grants more memory than it has, and kills the process that uses it.
fn machine_memory() -> Option<u64> {
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let info = read("/proc/meminfo")?;
    let entry = |name| info.lines().find_map(|line| amount_of(line.strip_prefix(name)?));
    let of_container = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let of_container = of_container.into_iter().filter_map(|path| amount_of(&read(path)?));
    of_container.chain([entry("MemTotal:")? + entry("SwapTotal:").unwrap_or(0)]).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_may_have_units() {
        let amounts = ["7", " 8G", "2 MiB", "3kb", "", "1.5G", "-1", "max", "99999999999T"].map(amount_of);
        assert_eq!(amounts[..4], [7, 8 << 30, 2 << 20, 3 << 10].map(Some));
        assert_eq!(amounts[4..], [None; 5]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_memory_of_the_machine_is_known() {
        assert!(machine_memory().is_some_and(|bytes| (1 << 26..1 << 50).contains(&bytes)));
    }
}
