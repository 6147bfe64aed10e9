//! The lowerings of array ops, sparse updates and lists.
