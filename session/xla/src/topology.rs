//! The cores of an accelerator, and where they are.

use std::fmt;

use tensorweir_core::{Result, ensure};

const EMULATED: &str = "emulated TPU on XLA's CPU plugin";

/// One device of an accelerator.
#[derive(Clone, Debug, Eq)]
pub struct Core {
    id: i64,
    model: String,
    chip: Vec<usize>,
    on_chip: usize,
}

impl Core {
    pub(crate) fn new(id: i64, model: String, chip: Vec<usize>, on_chip: usize) -> Core {
        Core { id, model, chip, on_chip }
    }

    /// The reverse of `to_string`, for the devices of other tasks.
    #[doc(hidden)]
    pub fn from_description(text: &str) -> Core {
        let placed = text.rsplit_once(", core ").and_then(|(model, place)| {
            let (on_chip, chip) = place.split_once(" of chip ")?;
            let chip = chip.trim_matches(['[', ']']).split(", ").map(|at| at.parse().ok()).collect::<Option<_>>()?;
            Some(Core::new(0, model.to_owned(), chip, on_chip.parse().ok()?))
        });
        placed.unwrap_or_else(|| Core::new(0, text.to_owned(), Vec::new(), 0))
    }

    /// Whether it only stands in for a TPU's.
    pub fn is_emulated(&self) -> bool {
        self.model == EMULATED
    }

    /// What it is, such as `TPU v5 lite`. That of an emulated TPU says so.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The coordinates of its chip in a TPU's mesh. Other devices have none.
    pub fn chip(&self) -> &[usize] {
        &self.chip
    }

    /// Its number among the cores of its chip.
    pub fn on_chip(&self) -> usize {
        self.on_chip
    }
}

/// The plugin's own number is known only in its process.
impl PartialEq for Core {
    fn eq(&self, other: &Core) -> bool {
        (&self.model, &self.chip, self.on_chip) == (&other.model, &other.chip, other.on_chip)
    }
}

impl fmt::Display for Core {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.model)?;
        if self.chip.is_empty() { Ok(()) } else { write!(f, ", core {} of chip {:?}", self.on_chip, self.chip) }
    }
}

/// The devices of an accelerator, in the order of their numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    cores: Vec<Core>,
}

impl Topology {
    #[doc(hidden)]
    pub fn new(cores: Vec<Core>) -> Topology {
        Topology { cores }
    }

    /// The devices.
    pub fn cores(&self) -> &[Core] {
        &self.cores
    }

    /// The number of chips along each axis of a TPU's mesh.
    pub fn mesh(&self) -> Vec<usize> {
        let extent = |axis| self.cores.iter().filter_map(|core| core.chip.get(axis)).max().map_or(0, |last| last + 1);
        (0..self.cores.first().map_or(0, |core| core.chip.len())).map(extent).collect()
    }

    /// Whether the devices only stand in for a TPU.
    pub fn is_emulated(&self) -> bool {
        self.cores.iter().any(Core::is_emulated)
    }

    /// The plugin's ids of the devices with these numbers.
    pub(crate) fn ids(&self, numbers: &[usize]) -> Result<Vec<i64>> {
        let id = |(position, &number): (usize, &usize)| {
            ensure!(number < self.cores.len(), InvalidArgument, "there is no core {number} among {}", self.cores.len());
            ensure!(!numbers[..position].contains(&number), InvalidArgument, "core {number} is given twice");
            Ok(self.cores[number].id)
        };
        numbers.iter().enumerate().map(id).collect()
    }

    /// The same devices, laid out as the four chips of a TPU v2 or v3 board.
    pub(crate) fn emulating_tpu(self) -> Topology {
        let core = |(number, core): (usize, Core)| {
            Core::new(core.id, EMULATED.into(), vec![number / 2 % 2, number / 4, 0], number % 2)
        };
        Topology { cores: self.cores.into_iter().enumerate().map(core).collect() }
    }
}
