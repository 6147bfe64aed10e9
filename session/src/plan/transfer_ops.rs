//! The ops that carry tensors between devices, with TensorFlow's names and attributes. The executor carries them out.

use tensorweir_core::op::{Attr, Kernel, Op};
use tensorweir_core::{DTypes, Tensor};

/// A hint on a Recv, that its tensor is never dead. Without Recvs that may be, a simpler schedule does.
pub(crate) const IS_ALIVE: &str = "_is_alive";

/// A hint on a Recv from another task: the most transfers on any path to it. It waits for no Send that has as many
/// before it. A Recv that may be waiting for any other node, as one after a dequeue may, has none.
pub(crate) const HOPS: &str = "_hops";

macro_rules! transfer_attrs {
    ($dtype:literal) => {
        &[
            Attr::dtype($dtype, DTypes::ANY),
            Attr::string("tensor_name"),
            Attr::string("send_device"),
            Attr::int("send_device_incarnation"),
            Attr::string("recv_device"),
            Attr::flag("client_terminated", false),
        ]
    };
}

pub(crate) static SEND: Op = Op::new("_Send").inputs(&["tensor: T"]).attrs(transfer_attrs!("T")).stateful();

pub(crate) static RECV: Op =
    Op::new("_Recv").outputs(&["tensor: tensor_type"]).attrs(transfer_attrs!("tensor_type")).waits();

pub(crate) static OPS: &[&Op] = &[&SEND, &RECV, &SEND.renamed("_HostSend"), &RECV.renamed("_HostRecv")];

/// The empty tensor that stands for a control edge between devices.
pub(super) static SIGNAL: Op =
    Op::new("_Signal").outputs(&["signal: float32"]).kernel(|_| Ok(Kernel::constant(Tensor::zeros::<f32>([0]))));
