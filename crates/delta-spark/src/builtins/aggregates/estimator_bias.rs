//! The bias of HyperLogLog's raw estimate, from the published measurements for HyperLogLog++.

use std::sync::LazyLock;

/// How many measurements near an estimate are averaged.
const NEIGHBORS: usize = 6;
const UNITS_PER_VALUE: f64 = 10_000.0;

struct Measurement {
    count: f64,
    estimate: f64,
}

static TABLES: LazyLock<Vec<Vec<Measurement>>> = LazyLock::new(|| {
    let lines = include_str!("estimator_bias.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(table).collect()
});

fn table(line: &str) -> Vec<Measurement> {
    let steps: Vec<f64> = line.split(' ').filter_map(|step| step.parse().ok()).collect();
    let totals = steps.as_chunks::<2>().0.iter().scan((0.0, 0.0), |(count, units), step| {
        *count += step[0];
        *units += step[1];
        Some(Measurement { count: *count, estimate: *units / UNITS_PER_VALUE })
    });
    totals.collect()
}

/// Returns by how much `raw` is too high. `table` is the precision less 4. Without such a table,
/// the bias counts as 0.
pub(super) fn bias(table: usize, raw: f64) -> f64 {
    let Some(table) = TABLES.get(table) else { return 0.0 };
    let distance = |index: usize| (raw - table[index].estimate).abs();
    let above = table.partition_point(|own| own.estimate < raw);
    let mut low = above.saturating_sub(NEIGHBORS - 1);
    let mut high = table.len().min(low + NEIGHBORS);
    while high < table.len() && distance(high) < distance(low) {
        low += 1;
        high += 1;
    }
    table[low..high].iter().map(|own| own.estimate - own.count).sum::<f64>() / (high - low) as f64
}
