//! Builds the text that `.help` prints. `help.txt` has a section for each statement.

use crate::terminal::wrap;

const WIDTH: usize = 78;

/// Returns the comma-separated topic names and the text of each section of `help.txt`.
fn sections() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("help.txt").split("== ").filter_map(|section| section.split_once('\n'))
}

pub(crate) fn topics() -> impl Iterator<Item = &'static str> {
    sections().flat_map(|(names, _)| names.split(", "))
}

/// Returns the list of dot commands and topics. `commands` has the usage and summary of each
/// command.
pub(crate) fn overview(commands: impl Iterator<Item = (String, &'static str)>) -> String {
    let mut text = "Commands start with . or \\ and take one line:\n".to_owned();
    for (usage, summary) in commands {
        text += &format!("  {usage:<25}{summary}\n");
    }
    text += "\nStatements end with a semicolon. Ask about one, as in .help merge:\n";
    // NUL stands in for the space, so that wrapping does not split a name of two words.
    let mut names: Vec<_> = topics().map(|name| name.replace(' ', "\0")).collect();
    names.sort_unstable();
    for line in wrap(&names.join(", "), WIDTH - 2) {
        text += &format!("  {}\n", line.replace('\0', " "));
    }
    text + "\nTab completes, Ctrl-R searches earlier input, and Ctrl-C cancels.\n"
}

/// Returns the sections whose topic is exactly `wanted`, or failing that, those that match in part.
pub(crate) fn topic(wanted: &str) -> Option<String> {
    let words: Vec<_> = wanted.split_whitespace().map(str::to_uppercase).collect();
    let matching = |is_exact: bool| {
        let fits = |name: &str| {
            let own: Vec<_> = name.split(' ').collect();
            if is_exact {
                own == words
            } else {
                words.iter().all(|word| own.contains(&word.as_str())) || words[0] == name
            }
        };
        let found = sections().filter(|(names, _)| names.split(", ").any(fits));
        Some(found.map(|(_, text)| text.trim_end()).collect::<Vec<_>>().join("\n\n"))
            .filter(|text| !text.is_empty())
    };
    matching(true).or_else(|| matching(false))
}
