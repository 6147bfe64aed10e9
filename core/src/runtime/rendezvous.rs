//! Where a Send meets its Recv.

use std::sync::Arc;

use crate::{Error, Result, Tensor};

/// Called once with the tensor that a Recv waits for, or with the reason why it will not come.
pub type Receiver = Box<dyn FnOnce(Result<Tensor>) + Send>;

/// One step's exchange of tensors between devices. Each key is sent once and received once, in either order.
///
/// Keys have TensorFlow's form: `<send device>;<its incarnation>;<receive device>;<tensor name>;<frame>:<iteration>`.
pub trait Rendezvous: Send + Sync {
    /// Offers a tensor. It never waits.
    fn send(&self, key: &Arc<str>, tensor: Tensor) -> Result<()>;

    /// Asks for a tensor. `receiver` runs at once if it is there, and otherwise on the thread that sends it.
    fn receive(&self, key: &Arc<str>, receiver: Receiver);

    /// Fails all receivers, present and future, with `cause`.
    fn abort(&self, cause: &Error);
}
