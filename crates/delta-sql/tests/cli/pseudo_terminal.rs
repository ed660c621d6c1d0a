//! Runs the binary in a pseudo-terminal, and emulates the screen.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

const ROWS: u16 = 70;

/// How long to wait for expected output. Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) const CTRL_C: &str = "\x03";

pub(crate) struct Terminal {
    emulator: vt100::Parser,
    output: Receiver<Vec<u8>>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    window: Box<dyn MasterPty + Send>,
}

fn size(columns: u16) -> PtySize {
    PtySize { rows: ROWS, cols: columns, ..PtySize::default() }
}

impl Terminal {
    /// Starts the shell with a folder as its warehouse and home, and waits for the prompt.
    pub(crate) fn start(folder: &Path, environment: &[(&str, &str)]) -> Self {
        let pair = native_pty_system().openpty(size(80)).unwrap();
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_delta-sql"));
        command.arg(".");
        command.cwd(folder);
        command.env_clear();
        command.env("HOME", folder);
        for (name, value) in
            [("TERM", "xterm"), ("PATH", "/usr/bin:/bin")].iter().chain(environment)
        {
            command.env(name, value);
        }
        let mut screen = pair.master.try_clone_reader().unwrap();
        let (sender, output) = channel();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut bytes)
                && sender.send(bytes[..length].to_vec()).is_ok()
            {}
        });
        let mut terminal = Self {
            emulator: vt100::Parser::new(ROWS, 80, 0),
            output,
            keyboard: pair.master.take_writer().unwrap(),
            child: pair.slave.spawn_command(command).unwrap(),
            window: pair.master,
        };
        terminal.wait_for_prompt();
        terminal
    }

    pub(crate) fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// Returns the screen's text row by row, so that a line that overflows shows as two lines.
    pub(crate) fn text(&self) -> String {
        let rows = self.screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned());
        rows.collect::<Vec<_>>().join("\n").trim_end().to_owned()
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn wait_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> &mut Self {
        let deadline = Instant::now() + TIMEOUT;
        while !holds(self) {
            match self.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(bytes) => self.emulator.process(&bytes),
                Err(_) => panic!("waited for {what:?} on this screen:\n{}", self.text()),
            }
        }
        self
    }

    pub(crate) fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |terminal| terminal.text().contains(text))
    }

    /// Waits until a progress bar has been drawn whole.
    pub(crate) fn wait_for_bar(&mut self) -> &mut Self {
        self.wait_until("a bar", |terminal| {
            terminal.text().contains("% ") && terminal.screen().cursor_position().1 == 0
        })
    }

    /// Waits for a new prompt, and returns the text above it.
    pub(crate) fn wait_for_prompt(&mut self) -> String {
        self.wait_until("a prompt", |terminal| terminal.text().ends_with("\ndelta>"));
        self.text().trim_end_matches("\ndelta>").to_owned()
    }

    /// Empties the input and the screen.
    pub(crate) fn clear(&mut self) -> &mut Self {
        self.press("\x15\x0c").wait_until("an empty screen", |terminal| terminal.text() == "delta>")
    }

    /// Types a line on an empty screen, and returns the screen that results.
    pub(crate) fn enter(&mut self, line: &str) -> String {
        self.clear().press(line).press("\r").wait_for_prompt()
    }

    pub(crate) fn resize(&mut self, columns: u16) {
        self.window.resize(size(columns)).unwrap();
        self.emulator.screen_mut().set_size(ROWS, columns);
    }

    /// Exits the shell with Ctrl-D, and checks that its exit status is 0.
    pub(crate) fn leave(mut self) {
        self.clear().press("\x04");
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}
