//! Turns a panic into an error that says where it happened.
//!
//! A caught panic carries only its message. The location is known only to the panic hook, which may
//! run on a different thread from the code that catches the panic. So the hook records the
//! locations of recent panics, to be looked up by message.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Mutex, Once, PoisonError};

use tokio::task::JoinError;

use crate::error::Error;

/// How many recent panics are remembered. A panic's location is lost if this many others happen
/// before it is caught.
const MAX_REMEMBERED: usize = 64;

/// The message and location of the latest panics, the newest first.
static LATEST: Mutex<VecDeque<(String, String)>> = Mutex::new(VecDeque::new());

/// Installs a panic hook that records and logs the location of each panic, and then calls the
/// previous hook. Calling this again does nothing.
pub fn record_locations() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if let Some(location) = panic.location() {
                // The message is not logged, since it may quote a value.
                tracing::error!(%location, "panic");
                let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
                latest.push_front((message(panic.payload()).to_owned(), location.to_string()));
                latest.truncate(MAX_REMEMBERED);
            }
            previous(panic);
        }));
    });
}

fn message(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no details")
}

/// Returns the message of a caught panic, with its location if [`record_locations`] was called.
pub fn describe(payload: &(dyn Any + Send)) -> String {
    let message = message(payload);
    let latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    match latest.iter().find(|(known, _)| known == message) {
        Some((_, location)) => with_location(message, location),
        None => message.to_owned(),
    }
}

fn with_location(message: &str, location: &str) -> String {
    format!("{message} (a panic at {location})")
}

impl Error {
    /// Makes the [internal error](Self::internal) for a panic that was caught.
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        Self::internal(describe(payload))
    }
}

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Self {
        Self::from(&error)
    }
}

impl From<&JoinError> for Error {
    fn from(error: &JoinError) -> Self {
        // A shared `JoinError` does not give up its panic, but its text ends with the quoted message.
        let text = error.to_string();
        let latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
        match latest.iter().find(|(message, _)| text.ends_with(&format!("{message:?}"))) {
            Some((message, location)) => Self::internal(with_location(message, location)),
            None => Self::internal(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::class::ErrorClass;

    #[tokio::test]
    async fn the_error_of_a_panic_on_another_thread_names_its_line() {
        record_locations();
        let line = line!() + 1;
        let task = tokio::task::spawn_blocking(|| panic!("out of {}", "luck"));
        let error = Error::from(task.await.unwrap_err());
        assert_eq!(error.class(), ErrorClass::InternalError);
        let expected = format!("out of luck (a panic at {}:{line}:", file!());
        assert!(error.to_string().contains(&expected), "{error}");
    }
}
