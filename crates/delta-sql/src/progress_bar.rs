//! Shows on a terminal how far long work has come.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use delta_engine::Status;
use indicatif::{ProgressDrawTarget, ProgressStyle};

use crate::logging;

/// Most statements are done before a bar could be read.
const DELAY: Duration = Duration::from_millis(400);
const STEPS: u64 = 100;

pub(crate) struct ProgressBar {
    started: Instant,
    is_wanted: bool,
    /// With whether the amount of work is known.
    shown: Option<(indicatif::ProgressBar, bool)>,
}

impl ProgressBar {
    pub(crate) fn new(is_wanted: bool) -> Self {
        Self {
            started: Instant::now(),
            is_wanted: is_wanted && !logging::is_enabled(),
            shown: None,
        }
    }

    pub(crate) fn update(&mut self, status: impl FnOnce() -> Status) {
        if !self.is_wanted || self.started.elapsed() < DELAY {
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
            // It draws nothing unless standard error is a terminal.
            let bar = indicatif::ProgressBar::with_draw_target(
                Some(STEPS),
                ProgressDrawTarget::stderr_with_hz(10),
            )
            .with_style(style.progress_chars("█▉▊▋▌▍▎▏ "))
            .with_elapsed(self.started.elapsed())
            .with_finish(indicatif::ProgressFinish::AndClear);
            (bar, status.fraction.is_some())
        });
        // A sort or a commit may follow the last row that is read.
        bar.set_position(((status.fraction.unwrap_or(0.0) * STEPS as f64) as u64).min(STEPS - 1));
        bar.set_message(match status.stage {
            _ if status.is_committing => "committing",
            Some(stage) => stage,
            None => status.fraction.map_or("working", |_| "reading"),
        });
        make_room_for_echo(bar);
    }

    /// For good, since something else now uses the terminal.
    pub(crate) fn hide(&mut self) {
        (self.is_wanted, self.shown) = (false, None);
    }
}

/// A bar leaves the cursor at the right edge, where the terminal's `^C` would wrap and strand the bar.
pub(crate) fn make_room_for_echo(bar: &indicatif::ProgressBar) {
    if !bar.is_hidden() {
        let _ = io::stderr().write_all(b"\r");
    }
}
