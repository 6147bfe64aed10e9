//! The lowerings of arithmetic, optimizers and random ops.
