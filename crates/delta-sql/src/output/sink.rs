//! Where a result goes: standard output, a file or a pager.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::process::{Child, Stdio};

use crate::failure::Failure;
use crate::terminal::{self, Screen, printable_but};

/// It ends by itself if the text fits on the screen, and scrolls sideways.
const USUAL_PAGER: &str = if cfg!(windows) { "more.com" } else { "less -FSX" };

pub(crate) struct Sink {
    out: Box<dyn Write>,
    /// Whether a terminal will show what is written.
    is_seen: bool,
    screen: Screen,
    /// Dropped after `out`, whose end it waits for.
    _pager: Option<Pager>,
}

struct Pager(Child);

impl Drop for Pager {
    fn drop(&mut self) {
        // It has had its say on the terminal.
        let _ = self.0.wait();
    }
}

impl Sink {
    pub(crate) fn open(file: Option<&File>, uses_pager: bool) -> Result<Self, Failure> {
        let plain = |out, is_seen| Self { out, is_seen, screen: Screen::default(), _pager: None };
        if let Some(file) = file {
            return Ok(plain(Box::new(file.try_clone()?), file.is_terminal()));
        }
        let is_seen = io::stdout().is_terminal();
        if !(uses_pager && is_seen) {
            return Ok(Self {
                screen: Screen::of_stdout(),
                ..plain(Box::new(io::stdout()), is_seen)
            });
        }
        let mut command = terminal::program(&["PAGER"], USUAL_PAGER);
        let mut pager = command.stdin(Stdio::piped()).spawn().map_err(|error| {
            let name = command.get_program().display();
            Failure::Command(format!(
                "cannot start the pager `{name}`: {error}. Set PAGER, or use .rows all"
            ))
        })?;
        let input =
            pager.stdin.take().ok_or_else(|| io::Error::other("the pager takes no input"))?;
        Ok(Self { _pager: Some(Pager(pager)), ..plain(Box::new(input), true) })
    }

    /// It has a width only if results should be fitted to it.
    pub(super) fn screen(&self) -> Screen {
        self.screen
    }

    pub(super) fn is_seen(&self) -> bool {
        self.is_seen
    }

    /// For what is harmless as it is.
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        Ok(self.out.write_all(bytes).and_then(|()| self.out.flush())?)
    }

    /// A file or pipe gets the text as it is, and a terminal nothing that could drive it.
    pub(crate) fn write_data(&mut self, text: &str) -> Result<(), Failure> {
        match self.is_seen {
            true => self.write(printable_but(text, &['\n', '\t']).as_bytes()),
            false => self.write(text.as_bytes()),
        }
    }
}
