//! Round-trip tests: random tables are written in each CSV dialect and export format, and must be
//! read back unchanged.
//!
//! `DIALECT_SEEDS=0..2000` runs more seeds, and `DIALECT_SEEDS=7..8` repeats one.

use std::io::Write;

use chrono::NaiveDate;
use fastrand::Rng;

use crate::sandbox::Sandbox;

fn seeds(usual: u64) -> std::ops::Range<u64> {
    let given = std::env::var("DIALECT_SEEDS").ok();
    given
        .and_then(|range| {
            range.split_once("..").map(|(from, to)| from.parse().unwrap()..to.parse().unwrap())
        })
        .unwrap_or(0..usual)
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn text(random: &mut Rng) -> String {
    let fragments =
        ["x", "ö", "€", ",", ";", "\t", "|", "\"", "\n", "\r\n", " ", "'", "\\", "12", "NULL"];
    (0..random.usize(..5)).map(|_| pick(random, &fragments)).collect()
}

/// The conventions with which a program such as a spreadsheet writes a CSV file.
#[derive(Debug)]
struct Dialect {
    separator: char,
    line_end: &'static str,
    /// The decimal separator and the thousands separator.
    number: (char, &'static str),
    date: &'static str,
    quotes_all: bool,
}

impl Dialect {
    fn number(&self, whole: i64, fraction: Option<u8>) -> String {
        let digits = whole.unsigned_abs().to_string().into_bytes();
        let groups: Vec<_> =
            digits.rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
        let fraction =
            fraction.map(|cents| format!("{}{cents:02}", self.number.0)).unwrap_or_default();
        format!("{}{}{fraction}", if whole < 0 { "-" } else { "" }, groups.join(self.number.1))
    }

    /// Returns a random value for `column`, as written to the file and as expected in the result.
    /// Values of the first row are unambiguous, so that schema inference finds the right type.
    fn value(&self, random: &mut Rng, column: usize, is_first: bool) -> (String, String) {
        let whole = random.i64(-999_999..999_999) / pick(random, &[1, 1_000]);
        let day = NaiveDate::from_ymd_opt(
            random.i32(1900..2100),
            random.u32(1..=12),
            random.u32(if is_first { 13 } else { 1 }..=28),
        )
        .unwrap();
        let same = |text: String| (text.clone(), text);
        match column {
            0 => {
                let cents = random.u8(1..100);
                (
                    self.number(whole, Some(cents)),
                    format!("{whole}.{cents:02}").trim_end_matches('0').to_owned(),
                )
            }
            1 => (self.number(whole, None), whole.to_string()),
            2 => (day.format(self.date).to_string(), day.to_string()),
            3 => same(format!("{:05}", random.u32(..if is_first { 9_999 } else { 99_999 }))),
            _ => same(if is_first { "wörter".to_owned() } else { text(random) }),
        }
    }

    fn line(&self, cells: &[Option<String>]) -> String {
        let cells = cells.iter().map(|cell| match cell {
            Some(text)
                if self.quotes_all
                    || text.is_empty()
                    || text.contains([self.separator, '"', '\n']) =>
            {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            cell => cell.clone().unwrap_or_default(),
        });
        cells.collect::<Vec<_>>().join(&self.separator.to_string()) + self.line_end
    }
}

fn saved(random: &mut Rng, text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    let bytes = match random.u8(..4) {
        0 => marked.into_bytes(),
        1 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        2 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    };
    match random.u8(..4) {
        0 => zstd::encode_all(&bytes[..], 1).unwrap(),
        1 => {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packer.write_all(&bytes).and_then(|()| packer.finish()).unwrap()
        }
        _ => bytes,
    }
}

#[tokio::test]
async fn every_dialect_is_read_without_options() {
    let mut sandbox = Sandbox::new();
    for seed in seeds(300) {
        let random = &mut Rng::with_seed(seed);
        let dialect = Dialect {
            separator: pick(random, &[',', ';', '\t', '|']),
            line_end: pick(random, &["\n", "\r\n", "\r"]),
            number: pick(
                random,
                &[
                    ('.', ""),
                    ('.', ","),
                    ('.', "'"),
                    (',', ""),
                    (',', "."),
                    (',', " "),
                    (',', "\u{a0}"),
                ],
            ),
            date: pick(
                random,
                &["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%-m/%-d/%Y", "%-d %b %Y"],
            ),
            quotes_all: random.u8(..4) == 0,
        };
        let separator = dialect.separator;
        let empty_row = dialect.line(&[None, None, None, None, None]);
        let mut text = match random.u8(..5) {
            0 => format!("sep={separator}{}", dialect.line_end),
            1 => format!("Sales, in March{0}{0}", dialect.line_end),
            2 => format!("Sales{empty_row}{empty_row}"),
            _ => String::new(),
        };
        text += &dialect
            .line(&["price", "count", "day", "zip", "note"].map(|name| Some(name.to_owned())));
        let mut expected = Vec::new();
        for row in 0..random.usize(1..12) {
            let cell = |column| {
                (row == 0 || column == 0 || random.u8(..5) > 0)
                    .then(|| dialect.value(random, column, row == 0))
            };
            let cells: Vec<_> = (0..5).map(cell).collect();
            text +=
                &dialect.line(&cells.iter().map(|cell| Some(cell.clone()?.0)).collect::<Vec<_>>());
            text += if random.u8(..8) == 0 { &empty_row } else { "" };
            let shown = cells
                .into_iter()
                .map(|cell| cell.map_or("NULL".to_owned(), |(_, shown)| format!("'{shown}'")));
            expected.push(shown.collect::<Vec<_>>().join(" "));
        }
        sandbox.write("t.csv", saved(random, &text));
        match sandbox.try_run("SELECT price, count, day, zip, note FROM '@/t.csv'").await {
            Ok(rows) => assert_eq!(rows, expected, "seed {seed}: {text}"),
            // If a file suggests both German and English number formats, an ambiguous number such
            // as `1.250` is rejected, not guessed.
            Err(error) if error.to_string().contains("the column `count`") => {
                let locale = if dialect.number.0 == ',' { "de" } else { "en" };
                let is_doubtful =
                    if locale == "de" { separator == ',' } else { dialect.date.contains('.') };
                assert!(is_doubtful, "seed {seed}: {error}");
                let rows = sandbox
                    .run(&format!("SELECT count FROM read_files('@/t.csv', locale => '{locale}')"))
                    .await;
                assert!(
                    rows.iter().eq(expected.iter().map(|row| row.split(' ').nth(1).unwrap())),
                    "seed {seed}"
                );
            }
            Err(error) => panic!("seed {seed}: {error}\n{text}"),
        }
    }
}

const COLUMNS: [(&str, &[&str]); 11] = [
    ("BIGINT", &["-9223372036854775808", "9007199254740993", "0"]),
    ("DOUBLE", &["'NaN'", "'-Infinity'", "1e-300", "0.30000000000000004", "1.25", "1e22"]),
    ("FLOAT", &["0.1", "3.4e38", "-1.125"]),
    ("DECIMAL(38, 3)", &["1.250", "-99999999999999999999999999999999999.999", "0"]),
    ("BOOLEAN", &["true", "false"]),
    ("DATE", &["'0001-01-01'", "'9999-12-31'", "'2024-02-29'"]),
    (
        "TIMESTAMP",
        &["'2024-10-27 00:30:00Z'", "'2024-10-27 01:30:00Z'", "'1800-01-01 00:00:00.000001Z'"],
    ),
    ("TIMESTAMP_NTZ", &["'2024-03-31 02:30:00.5'", "'1969-12-31 23:59:59.999999'"]),
    ("BINARY", &["X'00FF'", "X'2C'"]),
    (
        "ARRAY<STRUCT<a: STRING, t: TIMESTAMP>>",
        &["array(struct('x,\"', '2024-10-27 01:30:00Z'), NULL)", "array(struct(NULL, NULL))"],
    ),
    ("MAP<INT, DOUBLE>", &["map(1, 0.5D, 2, NULL)", "map(-1, double('NaN'))"]),
];

#[tokio::test]
async fn every_export_reads_back_equal() {
    let mut sandbox = Sandbox::new();
    for seed in seeds(24) {
        let random = &mut Rng::with_seed(seed);
        let kinds: Vec<_> = (0..random.usize(1..6)).map(|_| pick(random, &COLUMNS)).collect();
        let columns: String =
            kinds.iter().enumerate().map(|(at, (kind, _))| format!("c{at} {kind}, ")).collect();
        let columns = columns + "`s t` STRING";
        let rows = (0..random.usize(1..6)).map(|_| {
            let mut cells: Vec<_> =
                kinds.iter().map(|(_, values)| pick(random, values).to_owned()).collect();
            let text =
                pick(random, &["", "", "=", "'=", "''-", "@", "+"]).to_owned() + &text(random);
            cells.push(format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")));
            cells
                .iter_mut()
                .filter(|_| random.u8(..4) == 0)
                .for_each(|cell| *cell = "NULL".to_owned());
            format!("({})", cells.join(", "))
        });
        let rows = rows.collect::<Vec<_>>().join(", ");
        sandbox.run(&format!("CREATE OR REPLACE TABLE t ({columns}) TBLPROPERTIES (delta.columnMapping.mode = name)")).await;
        sandbox.run(&format!("INSERT INTO t VALUES {rows}")).await;
        let expected = sandbox.run("FROM t").await;
        for (name, options) in [
            ("t.csv", ""),
            ("t.tsv.gz", ""),
            ("t.txt", "(SEP '|', BOM)"),
            ("t.json", "(ARRAY)"),
            ("t.jsonl.zst", ""),
            ("t.parquet", ""),
        ] {
            sandbox.run("SET TIME ZONE 'Europe/Vienna'").await;
            sandbox.run(&format!("COPY t TO '@/{name}' {options}")).await;
            sandbox.run("SET TIME ZONE 'UTC'").await;
            let found =
                sandbox.run(&format!("FROM read_files('@/{name}', schema => '{columns}')")).await;
            assert_eq!(found, expected, "seed {seed}, {name}: {columns}");
        }
    }
}
