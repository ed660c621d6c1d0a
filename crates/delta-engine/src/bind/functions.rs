//! Opens the table functions that read tables or files. The resolver plans all others.

use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_log::Snapshot;
use delta_resolver::Table;
use delta_spark::Kind;
use delta_syntax::ast::{Argument, Ident};
use delta_syntax::{Statement, parse_table_name};

use super::Binder;
use super::log_tables::{data_files, log_actions};
use super::tables::{in_memory, version_number};

pub(crate) const TABLE_FUNCTIONS: [&str; 9] = [
    "delta_files",
    "delta_log",
    "event_log",
    "expectation_results",
    "generate_series",
    "range",
    "read_files",
    "table_changes",
    "table_diff",
];

impl Binder<'_> {
    pub(super) async fn function(
        &mut self,
        function: &Ident,
        arguments: &[Argument],
        embedded: &[Statement],
    ) -> Result<Table> {
        let name = &*function.value.to_lowercase();
        if name == "read_files" {
            let (path, options) = self.file_arguments(arguments, embedded).await?;
            return self.plain_files(&path, options).await;
        }
        if !TABLE_FUNCTIONS.contains(&name) {
            let generators = delta_spark::families().filter(|own| own.kind == Kind::Generator);
            let generators = generators.flat_map(|own| own.functions).flat_map(|own| own.names);
            let advice = suggestion(name, generators.copied().chain(TABLE_FUNCTIONS));
            return Err(Error::new(
                ErrorClass::UnresolvableTableValuedFunction,
                format!("there is no table function `{name}`{advice}"),
            )
            .at(function.span.place()));
        }
        let mut values = Vec::new();
        for Argument { name: label, value } in arguments {
            if let Some(label) = label {
                let problem = format!("{name} takes its arguments by position, without `=>`");
                return Err(Error::new(ErrorClass::NamedParametersNotSupported, problem)
                    .at(label.span.place()));
            }
            values.push(self.constant(value, embedded).await?);
        }
        let table = values.first().and_then(|value| value.try_as_str()?).map(parse_table_name);
        let zone = self.context.time_zone();
        // The results of `delta_files` and `delta_log` change even with commits that change no row.
        self.inputs.is_volatile |= name.starts_with("delta_");
        match (name, table, values.as_slice()) {
            ("delta_files", Some(table), [_]) => {
                in_memory(data_files(&self.snapshot(&table).await?, zone).await?)
            }
            ("delta_files", Some(table), [_, version]) => {
                let store = self.find(&table).await?.into_table(&table)?;
                let snapshot = Snapshot::at_version(&store, version_number(version)?).await?;
                in_memory(data_files(&snapshot, zone).await?)
            }
            ("delta_files", ..) => {
                Err(Error::invalid("write delta_files('table') or delta_files('table', version)"))
            }
            ("delta_log", Some(table), [_]) => {
                in_memory(log_actions(&self.committed(&table).await?).await?)
            }
            ("delta_log", ..) => Err(Error::invalid("write delta_log('table')")),
            ("table_changes", Some(table), [_, first, last @ ..]) if last.len() <= 1 => {
                self.changes(&table, first, last.first()).await
            }
            ("table_changes", ..) => Err(Error::invalid(
                "write table_changes('table', first) or table_changes('table', first, last)",
            )),
            ("table_diff", Some(table), [_, from, to, keys @ ..]) => {
                self.diff(&table, [from, to], keys).await
            }
            ("table_diff", ..) => Err(Error::invalid(
                "write table_diff('table', from, to), and after that any key columns as text",
            )),
            ("event_log" | "expectation_results", ..) => self.events(name, &values).await,
            _ => Err(Error::internal(format!("the resolver has not planned `{name}`"))),
        }
    }
}
