//! `OPTIMIZE`, `REORG`, `VACUUM`, `FSCK` and `ERASE`

use std::time::Duration;

use delta_error::{Error, Result};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::source::Source;
use super::words::{
    accept, accept_all, accept_any, bracketed, expect, is_at_bracket, list, modifier, path,
    property, table_name, unsupported_next, value,
};
use super::{Change, ChangeRows, Statement, change_rows};
use crate::names::TableName;

#[derive(Debug, Clone)]
pub enum Maintenance {
    /// The condition is in Spark SQL.
    Rewrite {
        partitions: Option<String>,
        goal: Rewrite,
    },
    Vacuum {
        retention: Option<Duration>,
        is_lite: bool,
        is_dry_run: bool,
    },
    Repair {
        is_dry_run: bool,
    },
    UpgradeUniform,
}

#[derive(Debug, Clone)]
pub enum Rewrite {
    Optimize { is_full: bool, zorder: Vec<Vec<String>> },
    Purge,
}

fn dry_run(parser: &mut Parser) -> bool {
    accept_all(parser, &["DRY", "RUN"])
}

/// Parses what follows `verb`.
pub(super) fn parse(verb: &str, parser: &mut Parser, source: &Source) -> Result<Statement> {
    if verb == "FSCK" {
        expect(parser, "REPAIR")?;
    }
    modifier(parser, "TABLE");
    let table: TableName = table_name(parser)?;
    let partitions = |parser: &mut Parser| {
        accept(parser, "WHERE").then(|| source.stored_expr(parser)).transpose()
    };
    let maintenance = match verb {
        "OPTIMIZE" => {
            let (is_full, partitions) = (accept(parser, "FULL"), partitions(parser)?);
            let zorder = match accept_all(parser, &["ZORDER", "BY"]) {
                true if is_at_bracket(parser) => bracketed(parser, path)?,
                true => list(parser, path)?,
                false => Vec::new(),
            };
            Maintenance::Rewrite { partitions, goal: Rewrite::Optimize { is_full, zorder } }
        }
        "REORG" => {
            let partitions = partitions(parser)?;
            expect(parser, "APPLY")?;
            parser.expect_token(&Token::LParen)?;
            let maintenance = match accept_all(parser, &["UPGRADE", "UNIFORM"]) {
                true if partitions.is_some() => {
                    return Err(Error::invalid(
                        "UPGRADE UNIFORM is for a whole table. Leave out WHERE",
                    ));
                }
                true => match &bracketed(parser, property)?[..] {
                    [(key, version)]
                        if key.eq_ignore_ascii_case("ICEBERG_COMPAT_VERSION") && version == "2" =>
                    {
                        Maintenance::UpgradeUniform
                    }
                    _ => {
                        return Err(Error::unsupported("this form of UniForm")
                            .with_advice("Write (ICEBERG_COMPAT_VERSION = 2)"));
                    }
                },
                false if accept(parser, "PURGE") => {
                    Maintenance::Rewrite { partitions, goal: Rewrite::Purge }
                }
                false => return Err(unsupported_next("REORG with", parser)),
            };
            parser.expect_token(&Token::RParen)?;
            maintenance
        }
        "VACUUM" => vacuum(parser)?,
        _ => Maintenance::Repair { is_dry_run: dry_run(parser) },
    };
    Ok(Statement::Maintenance(table, maintenance))
}

/// Like Spark, it takes its clauses in any order.
fn vacuum(parser: &mut Parser) -> Result<Maintenance> {
    let (mut retention, mut mode, mut is_dry_run) = (None, None, false);
    loop {
        if let Some(word) = mode.is_none().then(|| accept_any(parser, &["FULL", "LITE"])).flatten()
        {
            mode = Some(word);
        } else if retention.is_none() && accept(parser, "RETAIN") {
            let hours = value(parser)?;
            expect(parser, "HOURS")?;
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
pub(super) fn parse_erase(parser: &mut Parser, source: &Source) -> Result<Statement> {
    let mut rows: ChangeRows = change_rows::parse("DELETE", parser, source, None)?;
    let Change::Delete(Some(predicate)) = &mut rows.change else {
        return Err(Error::invalid(
            "ERASE needs a WHERE clause. To erase all rows, write WHERE true",
        ));
    };
    // The condition usually holds the very value that is to go.
    delta_log::Erasure::HIDDEN_CONDITION.clone_into(&mut predicate.text);
    Ok(Statement::Erase { rows: Box::new(rows), is_dry_run: dry_run(parser) })
}
