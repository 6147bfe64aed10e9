//! The lowerings of network layers and image ops.
