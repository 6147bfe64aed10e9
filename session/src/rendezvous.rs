//! Where a Send meets its Recv.

use std::sync::Arc;

use foldhash::HashMap;
use tensorweir_core::{Error, Result, Tensor, error};

use crate::sync::Mutex;

/// Called once with the tensor that a Recv waits for, which is `None` if it is dead, or with why it will not come.
pub type Receiver = Box<dyn FnOnce(Result<Option<Tensor>>) + Send>;

/// One step's exchange of tensors between devices. Each key is sent once and received once, in either order.
///
/// Keys have TensorFlow's form: `<send device>;<its incarnation>;<receive device>;<tensor name>;<frame>:<iteration>`.
pub trait Rendezvous: Send + Sync {
    /// Offers a tensor, or says that it is dead. It never waits.
    fn send(&self, key: &Arc<str>, tensor: Option<Tensor>) -> Result<()>;

    /// Asks for a tensor. `receiver` runs at once if it is there, and otherwise on the thread that sends it.
    fn receive(&self, key: &Arc<str>, receiver: Receiver);

    /// Fails all receivers, present and future, with `cause`, unless there has been an earlier one.
    fn abort(&self, cause: &Error);
}

/// The rendezvous within one process. Receivers are always called outside the lock, since they may send in turn.
pub struct LocalRendezvous(Mutex<Result<HashMap<Arc<str>, Early>>>);

/// Whichever side came first.
enum Early {
    Tensor(Option<Tensor>),
    Receiver(Receiver),
}

impl Default for LocalRendezvous {
    fn default() -> LocalRendezvous {
        LocalRendezvous(Mutex::new(Ok(HashMap::default())))
    }
}

impl LocalRendezvous {
    /// Whether all that was sent has been received and nothing waits, or else why the exchange was aborted.
    pub fn is_settled(&self) -> Result<bool> {
        self.0.lock().as_ref().map(HashMap::is_empty).map_err(Clone::clone)
    }
}

impl Rendezvous for LocalRendezvous {
    fn send(&self, key: &Arc<str>, tensor: Option<Tensor>) -> Result<()> {
        let mut guard = self.0.lock();
        let table = guard.as_mut().map_err(|cause| cause.clone())?;
        match table.remove(key) {
            None => _ = table.insert(Arc::clone(key), Early::Tensor(tensor)),
            Some(Early::Tensor(_)) => return Err(error!(Internal, "{key} was sent twice")),
            Some(Early::Receiver(receiver)) => {
                drop(guard);
                receiver(Ok(tensor));
            }
        }
        Ok(())
    }

    fn receive(&self, key: &Arc<str>, receiver: Receiver) {
        let mut guard = self.0.lock();
        let outcome = match guard.as_mut() {
            Err(cause) => Err(cause.clone()),
            Ok(table) if matches!(table.get(key), Some(Early::Receiver(_))) => {
                Err(error!(Internal, "{key} was asked for twice"))
            }
            Ok(table) => match table.remove(key) {
                Some(Early::Tensor(tensor)) => Ok(tensor),
                _ => return drop(table.insert(Arc::clone(key), Early::Receiver(receiver))),
            },
        };
        drop(guard);
        receiver(outcome);
    }

    fn abort(&self, cause: &Error) {
        let mut guard = self.0.lock();
        let first_cause = guard.as_ref().err().unwrap_or(cause).clone();
        let table = std::mem::replace(&mut *guard, Err(first_cause));
        drop(guard);
        for early in table.into_iter().flat_map(HashMap::into_values) {
            if let Early::Receiver(receiver) = early {
                receiver(Err(cause.clone()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn either_side_may_come_first_and_an_abort_frees_the_rest() {
        shuttle::check_dfs(exchange, None);
    }

    fn exchange() {
        let (rendezvous, (sender, received)) = (LocalRendezvous::default(), mpsc::channel());
        let receive = |key: &str| {
            let sender = sender.clone();
            rendezvous.receive(&key.into(), Box::new(move |outcome| sender.send(outcome).unwrap()));
        };
        rendezvous.send(&"a".into(), Some(1.into())).unwrap();
        ["a", "b", "never sent"].into_iter().for_each(receive);
        rendezvous.send(&"b".into(), None).unwrap();
        let cause = error!(Aborted, "stop");
        rendezvous.abort(&cause);
        receive("late");
        let expected = [Ok(Some(1.into())), Ok(None), Err(cause.clone()), Err(cause.clone())];
        assert_eq!(received.try_iter().collect::<Vec<_>>(), expected);
        assert_eq!(rendezvous.send(&"late".into(), None), Err(cause));
    }
}
