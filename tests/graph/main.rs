//! Building, differentiating, importing and exporting graphs.

mod differentiation;
mod files;
mod mistakes;
mod scopes;
mod tensors;
