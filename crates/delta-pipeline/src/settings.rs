//! The `pipelines.*` settings, which SET applies to all datasets and TBLPROPERTIES to one dataset.

use std::time::Duration;

use delta_error::suggestion;

use crate::error::{Error, Result};

const MAX_DROPPED: &str = "pipelines.maxDroppedFraction";
const QUARANTINE: &str = "pipelines.quarantine";
pub(crate) const RESET_ALLOWED: &str = "pipelines.reset.allowed";
const INTERVAL: &str = "pipelines.trigger.interval";

/// The settings that only tune Databricks' pipelines, and have no effect.
const TUNING: [&str; 3] =
    ["pipelines.autoOptimize.managed", "pipelines.autoOptimize.zOrderCols", "pipelines.channel"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    pub max_dropped_fraction: Option<f64>,
    pub has_quarantine: bool,
    pub skips_full_refresh: bool,
    /// The fixed pause between the polls of a continuous run, if one is set.
    pub interval: Option<Duration>,
}

impl Settings {
    pub(crate) fn set(&mut self, key: &str, value: &str, is_table_property: bool) -> Result<()> {
        let wrong =
            |expected: &str| Error::invalid(format!("`{key}` must be {expected}, not '{value}'"));
        let flag = || value.to_lowercase().parse::<bool>().map_err(|_| wrong("true or false"));
        let known = [MAX_DROPPED, QUARANTINE, RESET_ALLOWED, INTERVAL];
        match known.into_iter().find(|known| known.eq_ignore_ascii_case(key)) {
            Some(MAX_DROPPED) => {
                let share = value.parse().ok().filter(|share| (0.0..=1.0).contains(share));
                self.max_dropped_fraction = Some(share.ok_or_else(|| wrong("from 0 to 1"))?);
            }
            Some(QUARANTINE) => self.has_quarantine = flag()?,
            Some(RESET_ALLOWED) => self.skips_full_refresh = !flag()?,
            Some(_) if is_table_property => {
                return Err(Error::invalid(format!(
                    "`{key}` holds for a whole pipeline. Give it with SET"
                )));
            }
            Some(_) => {
                self.interval =
                    Some(duration(value).ok_or_else(|| wrong("a time such as '10 seconds'"))?)
            }
            None if TUNING.iter().any(|known| known.eq_ignore_ascii_case(key)) => {}
            None => {
                return Err(Error::invalid(format!(
                    "there is no setting `{key}`{}",
                    suggestion(key, known)
                )));
            }
        }
        Ok(())
    }
}

fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.trim().split_once(' ')?;
    let units = [
        ("millisecond", 1),
        ("second", 1_000),
        ("minute", 60_000),
        ("hour", 3_600_000),
        ("day", 86_400_000),
    ];
    let (_, millis) = units
        .iter()
        .find(|(name, _)| unit.trim().trim_end_matches('s').eq_ignore_ascii_case(name))?;
    Some(Duration::from_millis(
        u64::from(number.parse::<u32>().ok().filter(|number| *number > 0)?) * millis,
    ))
}
