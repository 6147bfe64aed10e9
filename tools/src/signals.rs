//! Ending in good order on Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use tensorweir::custom::error;
use tensorweir::{Error, Result};

/// What a shell reports for a program that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

/// The first signal raises the flag, and a second one ends the process at once.
pub fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, INTERRUPTED.into(), Arc::clone(&stop))
            .and_then(|_| signal_hook::flag::register(signal, Arc::clone(&stop)))
            .map_err(uncaught)?;
    }
    Ok(stop)
}

/// Catches the signals from now on, and gives a function that returns once one has come.
#[cfg(unix)]
pub fn catch() -> Result<impl FnOnce()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]).map_err(uncaught)?;
    Ok(move || _ = signals.forever().next())
}

#[cfg(not(unix))]
pub fn catch() -> Result<impl FnOnce()> {
    let stop = stop_on_signals()?;
    Ok(move || {
        while !stop.load(std::sync::atomic::Ordering::Relaxed) {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    })
}

fn uncaught(cause: std::io::Error) -> Error {
    error!(Internal, "cannot catch Ctrl-C: {cause}")
}
