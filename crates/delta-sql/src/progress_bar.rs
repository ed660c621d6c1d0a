//! Shows the progress of a long statement on a terminal.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use delta_engine::Status;
use indicatif::{ProgressDrawTarget, ProgressStyle};

use crate::logging;

/// How long a statement runs before its bar appears. Most finish before a bar could be read.
const DELAY: Duration = Duration::from_millis(400);
const STEPS: u64 = 100;

pub(crate) struct ProgressBar {
    started: Instant,
    is_enabled: bool,
    /// The bar on the screen, and whether it shows a percentage rather than a spinner.
    shown: Option<(indicatif::ProgressBar, bool)>,
}

impl ProgressBar {
    pub(crate) fn new(is_enabled: bool) -> Self {
        Self {
            started: Instant::now(),
            is_enabled: is_enabled && !logging::is_enabled(),
            shown: None,
        }
    }

    pub(crate) fn update(&mut self, status: impl FnOnce() -> Status) {
        if !self.is_enabled || self.started.elapsed() < DELAY {
            return;
        }
        let status = status();
        self.shown.take_if(|(_, is_known)| *is_known != status.fraction.is_some());
        let (bar, _) = self.shown.get_or_insert_with(|| {
            let template = match status.fraction {
                Some(_) => "{msg:>10} ▕{wide_bar}▏{percent:>3}% {elapsed:>4}   ",
                None => "{msg:>10} {spinner} {elapsed}",
            };
            let style =
                ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
            // The bar draws nothing unless standard error is a terminal.
            let bar = indicatif::ProgressBar::with_draw_target(
                Some(STEPS),
                ProgressDrawTarget::stderr_with_hz(10),
            )
            .with_style(style.progress_chars("█▉▊▋▌▍▎▏ "))
            .with_elapsed(self.started.elapsed())
            .with_finish(indicatif::ProgressFinish::AndClear);
            (bar, status.fraction.is_some())
        });
        // Stop short of 100%, since a sort or a commit may follow the last row that is read.
        bar.set_position(((status.fraction.unwrap_or(0.0) * STEPS as f64) as u64).min(STEPS - 1));
        bar.set_message(match status.stage {
            _ if status.is_committing => "committing",
            Some(stage) => stage,
            None => status.fraction.map_or("working", |_| "reading"),
        });
        reset_cursor(bar);
    }

    /// Removes the bar permanently, so that other output can use the terminal.
    pub(crate) fn hide(&mut self) {
        self.is_enabled = false;
        self.shown = None;
    }
}

/// Moves the cursor to the start of the line. Drawing a bar leaves the cursor at the right edge,
/// where the terminal's echo of `^C` would wrap to a new line and leave the bar on the screen.
pub(crate) fn reset_cursor(bar: &indicatif::ProgressBar) {
    if !bar.is_hidden() {
        let _ = io::stderr().write_all(b"\r");
    }
}
