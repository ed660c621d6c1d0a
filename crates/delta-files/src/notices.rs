//! Summarizes what schema inference detected or skipped in a few notices, without duplicates.

use std::collections::HashMap;

use delta_error::counted;

use crate::listing::InputFile;

const MAX_NOTICES: usize = 6;
const MAX_FINDINGS_IN_A_NOTICE: usize = 8;

/// Messages about how files were read. Maps each distinct message to its insertion order, the first
/// file that it applies to, and the number of such files.
#[derive(Default)]
pub(crate) struct Findings(HashMap<String, (usize, String, u64)>);

impl Findings {
    pub(crate) fn add(&mut self, finding: &str, file: &InputFile) {
        let position = self.0.len();
        self.0.entry(finding.to_owned()).or_insert_with(|| (position, file.to_string(), 0)).2 += 1;
    }

    pub(crate) fn sentences(self) -> Vec<String> {
        let mut all: Vec<_> = self.0.into_iter().collect();
        all.sort_unstable_by_key(|(_, (position, ..))| *position);
        let groups = all.chunk_by(|(_, left), (_, right)| (&left.1, left.2) == (&right.1, right.2));
        let sentences = groups.map(|group| {
            let (_, (_, file, count)) = &group[0];
            let findings = group.iter().map(|(finding, _)| finding.clone()).collect();
            format!(
                "Read {}: {}.",
                some_files(file, *count),
                first_few(findings, MAX_FINDINGS_IN_A_NOTICE, "more finding").join("; ")
            )
        });
        first_few(sentences.collect(), MAX_NOTICES, "more notice")
    }
}

fn first_few(mut all: Vec<String>, max: usize, noun: &str) -> Vec<String> {
    let surplus = all.drain(max.min(all.len())..).count() as u64;
    all.extend((surplus > 0).then(|| format!("and {}", counted(surplus, noun))));
    all
}

/// Describes `count` files by naming the first, as in "`a.csv` and 2 other files".
pub(crate) fn some_files(first: &impl std::fmt::Display, count: u64) -> String {
    match count {
        0 | 1 => format!("`{first}`"),
        _ => format!("`{first}` and {}", counted(count - 1, "other file")),
    }
}
