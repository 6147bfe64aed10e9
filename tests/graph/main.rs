//! Building, differentiating, importing and exporting graphs.

mod differentiation;
mod files;
mod mistakes;
mod phrases;
mod scopes;
mod tensors;
