//! The figures that training gives.

use std::fmt;

use tensorweir_core::wording::listing;
use tensorweir_core::{Result, error};

/// The loss and the metrics of one epoch or evaluation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logs(pub(super) Vec<(String, f32)>);

impl Logs {
    /// The figure with a name such as `loss` or `val_accuracy`.
    pub fn get(&self, name: &str) -> Result<f32> {
        let found = self.iter().find(|&(own, _)| own == name).map(|(_, value)| value);
        found.ok_or_else(|| {
            error!(NotFound, "there is no figure {name:?}, only {}", listing(self.iter().map(|own| own.0), 12))
        })
    }

    /// All figures with their names, the loss first.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f32)> {
        self.0.iter().map(|(name, value)| (&**name, *value))
    }
}

impl fmt::Display for Logs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(|(name, value)| format!("{name} {value:.4}"))).join(", "))
    }
}

/// The figures of each epoch that one call of `fit` has finished.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(pub(super) Vec<Logs>);

impl History {
    /// The epochs, in order.
    pub fn epochs(&self) -> &[Logs] {
        &self.0
    }

    /// One figure of each epoch.
    pub fn get(&self, name: &str) -> Result<Vec<f32>> {
        self.0.iter().map(|logs| logs.get(name)).collect()
    }
}
