//! Where a result goes: standard output, a file or a pager.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::process::{Child, Stdio};

use crate::failure::Failure;
use crate::terminal::{self, Screen, printable_except};

/// With these flags, `less` exits if the text fits on the screen, and scrolls long lines sideways.
const DEFAULT_PAGER: &str = if cfg!(windows) { "more.com" } else { "less -FSX" };

pub(crate) struct Sink {
    out: Box<dyn Write>,
    /// Whether a terminal will show what is written.
    is_terminal: bool,
    screen: Screen,
    /// Must be dropped after `out`: dropping waits for the pager, which runs until its input is
    /// closed.
    _pager: Option<Pager>,
}

struct Pager(Child);

impl Drop for Pager {
    fn drop(&mut self) {
        // The exit status is ignored, since the pager prints its own errors.
        let _ = self.0.wait();
    }
}

impl Sink {
    pub(crate) fn open(file: Option<&File>, uses_pager: bool) -> Result<Self, Failure> {
        let plain =
            |out, is_terminal| Self { out, is_terminal, screen: Screen::default(), _pager: None };
        if let Some(file) = file {
            return Ok(plain(Box::new(file.try_clone()?), file.is_terminal()));
        }
        let is_terminal = io::stdout().is_terminal();
        if !(uses_pager && is_terminal) {
            return Ok(Self {
                screen: Screen::of_stdout(),
                ..plain(Box::new(io::stdout()), is_terminal)
            });
        }
        let mut command = terminal::program(&["PAGER"], DEFAULT_PAGER);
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

    /// Returns the width and colour support of the output. A file, a pipe or a pager has no width,
    /// so results are not fitted to it.
    pub(super) fn screen(&self) -> Screen {
        self.screen
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// Writes bytes without escaping them. Use this only for output that is safe on a terminal.
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        Ok(self.out.write_all(bytes).and_then(|()| self.out.flush())?)
    }

    /// Writes text that may hold data. Escapes control characters for a terminal, but not for a
    /// file or a pipe.
    pub(crate) fn write_data(&mut self, text: &str) -> Result<(), Failure> {
        if self.is_terminal {
            self.write(printable_except(text, &['\n', '\t']).as_bytes())
        } else {
            self.write(text.as_bytes())
        }
    }
}
