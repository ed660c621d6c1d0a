//! Parses `OPTIMIZE`, `REORG`, `VACUUM`, `FSCK` and `ERASE`.

use std::time::Duration;

use delta_error::{Error, Result};

use super::words::{modifier, property, unsupported_next, value};
use super::{Change, ChangeRows, Statement, change_rows};
use crate::names::TableName;
use crate::parser::Parser;

/// A maintenance operation on one table.
#[derive(Debug, Clone)]
pub enum Maintenance {
    /// `OPTIMIZE` or `REORG .. APPLY (PURGE)`, which rewrite data files.
    Rewrite {
        /// The `WHERE` predicate that selects partitions, in Spark SQL.
        partitions: Option<String>,
        /// The kind of rewrite.
        goal: Rewrite,
    },
    /// `VACUUM`, which deletes files that the table no longer needs.
    Vacuum {
        /// The period in `RETAIN n HOURS`, or `None` to use the table's retention period.
        retention: Option<Duration>,
        /// Whether `LITE` was given, so that files are found from the log and not by listing the
        /// folder.
        is_lite: bool,
        /// Whether `DRY RUN` was given.
        is_dry_run: bool,
    },
    /// `FSCK REPAIR TABLE`, which removes missing files from the table.
    Repair {
        /// Whether `DRY RUN` was given.
        is_dry_run: bool,
    },
    /// `REORG .. APPLY (UPGRADE UNIFORM (..))`, which makes the table compatible with Iceberg.
    UpgradeUniform,
}

/// The purpose for which data files are rewritten.
#[derive(Debug, Clone)]
pub enum Rewrite {
    /// `OPTIMIZE`, which compacts or clusters files.
    Optimize {
        /// Whether `FULL` was given, which reclusters all files.
        is_full: bool,
        /// The path of each column or nested field in `ZORDER BY`.
        zorder: Vec<Vec<String>>,
    },
    /// `REORG .. APPLY (PURGE)`, which physically removes soft-deleted data.
    Purge,
}

fn dry_run(parser: &mut Parser) -> bool {
    parser.accept("DRY RUN")
}

/// Parses the rest of a statement whose first keyword, `verb`, is OPTIMIZE, REORG, VACUUM or FSCK.
pub(super) fn parse(verb: &str, parser: &mut Parser) -> Result<Statement> {
    if verb == "FSCK" {
        parser.expect("REPAIR")?;
    }
    modifier(parser, "TABLE");
    let table: TableName = parser.table_name()?;
    let partitions =
        |parser: &mut Parser| parser.accept("WHERE").then(|| parser.predicate_text()).transpose();
    let maintenance = match verb {
        "OPTIMIZE" => {
            let is_full = parser.accept("FULL");
            let partitions = partitions(parser)?;
            let zorder =
                parser.clause("ZORDER BY", |parser| parser.maybe_bracketed(Parser::path))?;
            let zorder = zorder.unwrap_or_default();
            Maintenance::Rewrite { partitions, goal: Rewrite::Optimize { is_full, zorder } }
        }
        "REORG" => {
            let partitions = partitions(parser)?;
            parser.expect("APPLY")?;
            parser.expect("(")?;
            let maintenance = if parser.accept("UPGRADE UNIFORM") {
                if partitions.is_some() {
                    return Err(Error::invalid(
                        "UPGRADE UNIFORM is for a whole table. Leave out WHERE",
                    ));
                }
                match &parser.bracketed(property)?[..] {
                    [(key, version)]
                        if key.eq_ignore_ascii_case("ICEBERG_COMPAT_VERSION") && version == "2" =>
                    {
                        Maintenance::UpgradeUniform
                    }
                    _ => {
                        return Err(Error::unsupported("this form of UniForm")
                            .with_advice("Write (ICEBERG_COMPAT_VERSION = 2)"));
                    }
                }
            } else if parser.accept("PURGE") {
                Maintenance::Rewrite { partitions, goal: Rewrite::Purge }
            } else {
                return Err(unsupported_next("REORG with", parser));
            };
            parser.expect(")")?;
            maintenance
        }
        "VACUUM" => vacuum(parser)?,
        _ => Maintenance::Repair { is_dry_run: dry_run(parser) },
    };
    Ok(Statement::Maintenance(table, maintenance))
}

/// Parses the clauses of `VACUUM`. As in Spark, they may come in any order.
fn vacuum(parser: &mut Parser) -> Result<Maintenance> {
    let mut retention = None;
    let mut mode = None;
    let mut is_dry_run = false;
    loop {
        if let Some(word) = mode.is_none().then(|| parser.accept_any(&["FULL", "LITE"])).flatten() {
            mode = Some(word);
        } else if retention.is_none() && parser.accept("RETAIN") {
            let hours = value(parser)?;
            parser.expect("HOURS")?;
            let time = hours
                .parse()
                .ok()
                .and_then(|hours: f64| Duration::try_from_secs_f64(hours * 3600.0).ok());
            retention = Some(time.ok_or_else(|| {
                Error::invalid(format!("RETAIN takes a number of hours from 0 on, not `{hours}`"))
            })?);
        } else if !is_dry_run && dry_run(parser) {
            is_dry_run = true;
        } else {
            return Ok(Maintenance::Vacuum {
                retention,
                is_lite: mode == Some("LITE"),
                is_dry_run,
            });
        }
    }
}

/// Parses what follows `ERASE`.
pub(super) fn parse_erase(parser: &mut Parser) -> Result<Statement> {
    let mut rows: ChangeRows = change_rows::parse("DELETE", parser, None)?;
    let Change::Delete(Some(predicate)) = &mut rows.change else {
        return Err(Error::invalid(
            "ERASE needs a WHERE clause. To erase all rows, write WHERE true",
        ));
    };
    // Hide the condition's text, which usually contains the very value that is being erased.
    delta_log::Erasure::HIDDEN_CONDITION.clone_into(&mut predicate.text);
    Ok(Statement::Erase { rows: Box::new(rows), is_dry_run: dry_run(parser) })
}
