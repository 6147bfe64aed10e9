//! The ops, family by family.

mod array;
mod basic;
mod carried;
mod control;
mod coverage;
mod example;
mod fused;
mod gradient_check;
mod harness;
mod image;
mod lists;
mod lookup;
mod math;
mod nn;
mod queues;
mod ragged;
mod random;
mod sparse;
mod strings;
