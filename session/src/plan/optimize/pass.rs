//! The passes, as users name them.

use std::fmt;
use std::str::FromStr;

use tensorweir_core::wording::listing;
use tensorweir_core::{Error, Result, error};

/// One pass of the graph optimiser. Results have the same bits with or without any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pass {
    /// Replaces a call by the nodes of its function.
    Inline,
    /// Leads edges around the nodes that only pass values on or only wait.
    Identities,
    /// Computes ahead of time what depends only on constants and on shapes that are certain.
    Fold,
    /// Drops arithmetic, casts and reshaping that change nothing.
    Simplify,
    /// Computes common subexpressions once.
    Duplicates,
    /// Removes the nodes that the other passes have left unused.
    DeadNodes,
}

impl Pass {
    /// Every pass, in the order in which they first run.
    pub const ALL: &'static [Pass] =
        &[Pass::Inline, Pass::Identities, Pass::Fold, Pass::Simplify, Pass::Duplicates, Pass::DeadNodes];

    /// The name in dumps and on the command line, which [`str::parse`] reads back.
    pub const fn name(self) -> &'static str {
        match self {
            Pass::Inline => "inline",
            Pass::Identities => "identities",
            Pass::Fold => "fold",
            Pass::Simplify => "simplify",
            Pass::Duplicates => "duplicates",
            Pass::DeadNodes => "dead-nodes",
        }
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Pass {
    type Err = Error;

    fn from_str(name: &str) -> Result<Pass> {
        let unknown = || error!(InvalidArgument, "there is no pass {name:?}; choose from {}", listing(Pass::ALL, 20));
        Pass::ALL.iter().copied().find(|pass| pass.name() == name).ok_or_else(unknown)
    }
}
