//! Implements the `delta-sql pipeline` subcommand.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use delta_pipeline::{Pipeline, Run, State, Update};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::arguments::PipelineCommand;
use crate::execution::Executor;
use crate::failure::{Failure, with_class};
use crate::logging;
use crate::progress_bar::reset_cursor;
use crate::script_file::ScriptFile;
use crate::terminal::{DIM, PLAIN, RED, counted, print_message, printable, printable_except};

const MAX_FOLDER_DEPTH: usize = 8;

pub(crate) fn run(
    executor: &Executor,
    command: &PipelineCommand,
    is_quiet: bool,
) -> Result<(), Failure> {
    let (PipelineCommand::Run { path, .. } | PipelineCommand::Report { path, .. }) = command;
    let mut files = Vec::new();
    find_scripts(path, 0, &mut files)
        .map_err(|error| Failure::Usage(format!("cannot read {}: {error}", path.display())))?;
    if files.is_empty() {
        return Err(Failure::Usage(format!("there is no .sql file in {}", path.display())));
    }
    let files = files.iter().map(|file| ScriptFile::read(file)).collect::<Result<Vec<_>, _>>()?;
    let scripts: Vec<_> = files
        .iter()
        .map(|file| (file.name.as_deref().unwrap_or_default(), file.text.as_str()))
        .collect();
    let absolute = path.canonicalize().unwrap_or_else(|_| path.clone());
    let name = if absolute.is_dir() { absolute.file_name() } else { absolute.file_stem() }
        .unwrap_or_default()
        .to_string_lossy();

    executor.handle().block_on(async {
        let pipeline = Pipeline::load(&executor.session, &name, &scripts).await?;
        match *command {
            PipelineCommand::Report { ref output, .. } => {
                std::fs::write(output, pipeline.report().await?).map_err(|error| {
                    Failure::Command(format!("cannot write {}: {error}", output.display()))
                })
            }
            PipelineCommand::Run { dry_run: true, .. } => {
                let graph = pipeline.check().await?;
                Failure::ignore_broken_pipe(
                    std::io::stdout()
                        .write_all(printable_except(&graph, &['\n']).as_bytes())
                        .map_err(Failure::from),
                )
            }
            PipelineCommand::Run { full_refresh, continuous, take_over, .. } => {
                update(
                    &pipeline,
                    Run::default()
                        .full_refresh(full_refresh)
                        .continuous(continuous)
                        .take_over(take_over),
                    continuous,
                    is_quiet,
                )
                .await
            }
        }
    })
}

/// Adds the `.sql` files under `path` to `files` in sorted order, and skips hidden entries. A file
/// that the user named (at depth 0) may have any extension.
fn find_scripts(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.is_dir() {
        let is_script = depth == 0
            || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"));
        files.extend(is_script.then(|| path.to_owned()));
        return Ok(());
    }
    let mut entries = std::fs::read_dir(path)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    entries.retain(|entry| {
        entry.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    entries.sort();
    match depth {
        MAX_FOLDER_DEPTH => Err(std::io::Error::other(format!(
            "its folders are nested more than {MAX_FOLDER_DEPTH} deep"
        ))),
        _ => entries.iter().try_for_each(|entry| find_scripts(entry, depth + 1, files)),
    }
}

/// Runs the pipeline. Fails if a dataset failed or left some input unloaded, or if a signal stopped
/// a run that is not continuous.
async fn update(
    pipeline: &Pipeline,
    options: Run,
    is_continuous: bool,
    is_quiet: bool,
) -> Result<(), Failure> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // The first signal stops the run. A second ends the process at once, which is safe because
        // each flow's rows and position are committed together.
        signal_hook::flag::register_conditional_shutdown(signal, 130, Arc::clone(&stop))
            .and_then(|_| signal_hook::flag::register(signal, Arc::clone(&stop)))
            .map_err(Failure::Start)?;
    }
    let target = if logging::is_enabled() {
        ProgressDrawTarget::hidden()
    } else {
        ProgressDrawTarget::stderr()
    };
    let progress = DatasetProgress {
        all: MultiProgress::with_draw_target(target),
        bars: Mutex::default(),
        is_quiet,
    };
    let updates = pipeline
        .run(
            options
                .with_stop(Arc::clone(&stop).into())
                .with_observer(move |update| progress.show(update)),
        )
        .await?;
    let count = |state| updates.iter().filter(|update| update.state == state).count() as u64;
    let incomplete = updates.iter().filter(|update| !update.omissions.is_empty()).count() as u64;
    match (count(State::Failed), count(State::Skipped)) {
        _ if !is_continuous && stop.load(Ordering::Relaxed) && count(State::Stopped) > 0 => {
            Err(Failure::Cancelled(
                "Stopped. What was committed stands, and the next run does the rest.".to_owned(),
            ))
        }
        (0, _) if incomplete > 0 => Err(Failure::Command(format!(
            "input is missing from {}",
            counted(incomplete, "dataset")
        ))),
        (0, _) => Ok(()),
        (failed, 0) => Err(Failure::Command(format!("{} failed", counted(failed, "dataset")))),
        (failed, skipped) => Err(Failure::Command(format!(
            "{} failed, which held up {skipped} more",
            counted(failed, "dataset")
        ))),
    }
}

/// Shows a progress bar for each running dataset on a terminal, and prints a line when a dataset
/// ends.
struct DatasetProgress {
    all: MultiProgress,
    bars: Mutex<HashMap<String, ProgressBar>>,
    is_quiet: bool,
}

impl DatasetProgress {
    fn show(&self, update: &Update) {
        let mut bars = self.bars.lock().unwrap_or_else(PoisonError::into_inner);
        if update.state == State::Running && !self.is_quiet {
            let bar = bars.entry(update.dataset.clone()).or_insert_with(|| {
                self.all.add(
                    ProgressBar::new(100)
                        .with_prefix(printable(&update.dataset).into_owned())
                        .with_elapsed(update.time),
                )
            });
            let template = match update.fraction {
                Some(_) => "{prefix}: running ▕{wide_bar}▏{percent:>3}% {elapsed:>4}   ",
                None => "{prefix}: running {spinner} {elapsed}",
            };
            bar.set_style(
                ProgressStyle::with_template(template)
                    .unwrap_or(ProgressStyle::default_bar())
                    .progress_chars("█▉▊▋▌▍▎▏ "),
            );
            bar.set_position((update.fraction.unwrap_or(0.0) * 99.0) as u64);
            reset_cursor(bar);
            return;
        }
        if let Some(bar) = bars.remove(&update.dataset) {
            bar.finish_and_clear();
            self.all.remove(&bar);
        }
        self.all.suspend(|| match update.state {
            State::Failed => {
                let class = update.error.as_ref().map(delta_pipeline::Error::class);
                print_message(RED, &with_class(update.to_string(), class));
            }
            State::Idle => {}
            _ if self.is_quiet => {}
            _ => {
                print_message(PLAIN, &update.to_string());
                for notice in &update.notices {
                    print_message(DIM, &format!("  {notice}"));
                }
            }
        });
        for omission in &update.omissions {
            let message = format!("{}: incomplete: {omission}", update.dataset);
            self.all.suspend(|| print_message(RED, &with_class(message, Some(omission.class()))));
        }
    }
}
