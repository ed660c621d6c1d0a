//! Renders the pipeline report: one HTML page without scripts or links, in which all names and
//! messages are escaped.

mod history;
mod lineage;

use delta_syntax::pipeline::Action;

use crate::dataset::Dataset;
use crate::error::Result;
use crate::graph::Graph;
use history::{DatasetHistory, Event, History};

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// Formats a number with thousands separators, as in `1,200`.
fn grouped(number: u64) -> String {
    let digits = number.to_string().into_bytes();
    digits.rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

fn state_of(history: &DatasetHistory) -> &str {
    history.last.as_ref().map_or("new", Event::state)
}

fn badge(state: &str) -> String {
    format!("<span class=\"badge {0}\">{0}</span>", escaped(state))
}

pub(crate) async fn page(graph: &Graph) -> Result<String> {
    let history = history::read(graph).await?;
    let both = || graph.datasets.iter().zip(&history.datasets);
    let expectations: String =
        both().map(|(dataset, own)| expectation_rows(dataset, own)).collect();
    let expectations = if expectations.is_empty() {
        "<p class=\"faint\">The pipeline has none.</p>".to_owned()
    } else {
        format!(
            "<div class=\"wide\"><table id=\"expectations\"><thead><tr><th>Dataset<th>Expectation<th>On violation<th class=\"number\">Passed<th class=\"number\">Failed\
             <th class=\"number\">Pass rate<th>Past runs, oldest first</thead><tbody>\n{expectations}</tbody></table></div>"
        )
    };
    Ok(format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>Pipeline {name}</title><style>\n{}</style></head><body>\n<h1>Pipeline {name}</h1>\n{}\n\
         <h2>Lineage</h2>\n<div class=\"wide\">{}</div>\n<h2>Datasets</h2>\n<div class=\"wide\"><table id=\"datasets\"><thead><tr><th>Dataset<th>State<th class=\"number\">Rows\
         <th>Last update<th class=\"number\">Written<th class=\"number\">Dropped<th class=\"number\">Time</thead><tbody>\n{}</tbody></table></div>\n\
         <h2>Expectations</h2>\n{expectations}\n</body></html>\n",
        include_str!("style.css"),
        runs(&history),
        lineage::draw(graph, &history),
        both().map(|(dataset, own)| dataset_row(dataset, own)).collect::<String>(),
        name = escaped(&graph.name),
    ))
}

fn runs(history: &History) -> String {
    let Some(last) = history.runs.last() else {
        return "<p id=\"runs\">It has not run yet.</p>".to_owned();
    };
    let dots = history.runs.iter().map(|run| {
        format!(
            "<i class=\"dot {0}\" title=\"{1}: {0}\"></i>",
            escaped(run.state()),
            escaped(&run.time)
        )
    });
    format!(
        "<p id=\"runs\">Last run {} at {} <span class=\"dots\">{}</span></p>",
        badge(last.state()),
        escaped(&last.time),
        dots.collect::<String>()
    )
}

fn dataset_row(dataset: &Dataset, history: &DatasetHistory) -> String {
    let problem =
        history.last.as_ref().filter(|last| !["updated", "unchanged"].contains(&last.state()));
    let update = history.last_update.as_ref().map_or("<td><td><td><td>".to_owned(), |update| {
        let details = update.details();
        let figures = [
            grouped(details.rows),
            grouped(details.dropped_rows),
            format!("{:.2} s", details.seconds),
        ];
        format!(
            "<td class=\"time\">{}{}",
            escaped(&update.time),
            figures.map(|figure| format!("<td class=\"number\">{figure}")).concat()
        )
    });
    format!(
        "<tr><th scope=\"row\">{}<div class=\"faint\">{}</div><td>{}{}<td class=\"number\">{}{update}\n",
        escaped(&dataset.name),
        dataset.kind_name(),
        badge(state_of(history)),
        problem
            .map(|last| format!("<div class=\"message\">{}</div>", escaped(&last.message)))
            .unwrap_or_default(),
        history.rows.map(grouped).unwrap_or_default(),
    )
}

/// Returns an expectation's pass rate in percent, or `None` if there were no rows. The rate is
/// rounded down, so that a run with a failure never shows 100%.
fn pass_rate(event: &Event) -> Option<f64> {
    let details = event.details();
    let all = details.passed_records + details.failed_records;
    (all > 0).then(|| (details.passed_records as f64 * 1_000.0 / all as f64).floor() / 10.0)
}

fn expectation_rows(dataset: &Dataset, history: &DatasetHistory) -> String {
    let rows = dataset.definition.expectations.iter().filter(|_| !dataset.is_quarantine).map(|expectation| {
        let results: Vec<_> = history.results.get(&expectation.name).into_iter().flatten().filter_map(|run| Some((run, pass_rate(run)?))).collect();
        let figures = results.last().map_or_else(Default::default, |(last, rate)| {
            [grouped(last.details().passed_records), grouped(last.details().failed_records), format!("{rate:.1}%")]
        });
        let bars = results.iter().map(|(run, rate)| format!("<i class=\"bar\" title=\"{}: {rate:.1}%\"><b style=\"height:{rate}%\"></b></i>", escaped(&run.time)));
        let action = match expectation.action {
            Action::Warn => "warn",
            Action::Drop => "drop row",
            Action::Fail => "fail update",
        };
        format!(
            "<tr><td>{}<th scope=\"row\">{}<div class=\"faint\"><code>{}</code></div><td>{action}{}<td class=\"bars\">{}\n",
            escaped(&dataset.name),
            escaped(&expectation.name),
            escaped(&expectation.condition),
            figures.map(|figure| format!("<td class=\"number\">{figure}")).concat(),
            bars.collect::<String>()
        )
    });
    rows.collect()
}
