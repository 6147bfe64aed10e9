//! The rendezvous between the devices of one process.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tensorweir_core::runtime::{Receiver, Rendezvous};
use tensorweir_core::{Error, Result, Tensor, error};

/// Receivers are always called outside the lock, since they may send in turn.
pub(crate) struct LocalRendezvous(Mutex<Result<HashMap<Arc<str>, Early>>>);

/// Whichever side came first.
enum Early {
    Tensor(Tensor),
    Receiver(Receiver),
}

impl LocalRendezvous {
    pub fn new() -> LocalRendezvous {
        LocalRendezvous(Mutex::new(Ok(HashMap::default())))
    }
}

impl Rendezvous for LocalRendezvous {
    fn send(&self, key: &Arc<str>, tensor: Tensor) -> Result<()> {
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
        let table = std::mem::replace(&mut *self.0.lock(), Err(cause.clone()));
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
        let (rendezvous, (sender, received)) = (LocalRendezvous::new(), mpsc::channel());
        let receive = |key: &str| {
            let sender = sender.clone();
            rendezvous.receive(&key.into(), Box::new(move |outcome| sender.send(outcome).unwrap()));
        };
        rendezvous.send(&"a".into(), 1.into()).unwrap();
        ["a", "b", "never sent"].into_iter().for_each(receive);
        rendezvous.send(&"b".into(), 2.into()).unwrap();
        let cause = error!(Aborted, "stop");
        rendezvous.abort(&cause);
        receive("late");
        let expected = [Ok(1.into()), Ok(2.into()), Err(cause.clone()), Err(cause.clone())];
        assert_eq!(received.try_iter().collect::<Vec<_>>(), expected);
        assert_eq!(rendezvous.send(&"late".into(), 3.into()), Err(cause));
    }
}
