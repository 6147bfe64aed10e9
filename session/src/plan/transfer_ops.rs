//! The ops that carry tensors between devices, with TensorFlow's names, attributes and keys.

use std::sync::Arc;

use tensorweir_core::op::{Attr, Attrs, Kernel, Op};
use tensorweir_core::{DTypes, Result, Tensor};

macro_rules! transfer_attrs {
    ($dtype:literal) => {
        &[
            Attr::dtype($dtype, DTypes::ANY),
            Attr::string("tensor_name"),
            Attr::string("send_device"),
            Attr::int("send_device_incarnation"),
            Attr::string("recv_device"),
        ]
    };
}

pub(super) static SEND: Op =
    Op::new("_Send").inputs(&["tensor: T"]).attrs(transfer_attrs!("T")).stateful().kernel(|setup| {
        let key = key_of(setup.attrs())?;
        Ok(Kernel::new(move |cx| cx.rendezvous()?.send(&key, cx.take_input(0))))
    });

pub(super) static RECV: Op =
    Op::new("_Recv").outputs(&["tensor: tensor_type"]).attrs(transfer_attrs!("tensor_type")).waits().kernel(|setup| {
        let key = key_of(setup.attrs())?;
        Ok(Kernel::waiting(move |cx, done| match cx.rendezvous() {
            Ok(rendezvous) => rendezvous.receive(&key, Box::new(|tensor| done.finish(tensor.map(|t| vec![t])))),
            Err(error) => done.finish(Err(error)),
        }))
    });

/// The empty tensor that stands for a control edge between devices.
pub(super) static SIGNAL: Op =
    Op::new("_Signal").outputs(&["signal: float32"]).kernel(|_| Ok(Kernel::constant(Tensor::zeros::<f32>([0]))));

fn key_of(attrs: &Attrs) -> Result<Arc<str>> {
    let text = |name| attrs.get::<String>(name);
    let incarnation: i64 = attrs.get("send_device_incarnation")?;
    Ok(format!("{};{incarnation:016x};{};{};0:0", text("send_device")?, text("recv_device")?, text("tensor_name")?)
        .into())
}
