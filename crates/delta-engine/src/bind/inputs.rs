//! Tracks everything that a query's result depends on, to detect when an earlier result is still
//! valid.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use delta_error::{Error, ErrorClass, Place, Result, suggestion};
use delta_files::InputFile;
use delta_log::Snapshot;
use delta_resolver::{Constant, Mentions};
use delta_sources::{Fingerprint, has_same_rows};
use delta_syntax::ast::{ExprKind, Literal, Relation, RelationKind};
use delta_syntax::{self, Inspection, QueryText, Statement, TableName, parse_table_name};

use super::{Binder, Found, INFORMATION_SCHEMA, ParsedFunction, TABLE_FUNCTIONS};

/// A hash of what a statement's queries depend on, such as SQL text, plain files and old table
/// versions. The newest versions of tables are tracked by the [`Binder`] instead.
#[derive(Debug, Default)]
pub struct Inputs {
    hash: blake3::Hasher,
    /// Whether the result can change while the inputs stay the same, as with `now()` or `rand()`.
    pub is_volatile: bool,
}

impl Inputs {
    /// Adds a text that the result depends on to the hash.
    pub fn add_text(&mut self, text: &str) {
        self.hash.update(text.as_bytes()).update(b"\0");
    }

    /// Adds the value of the variable `name`. Different arrays or structs may print alike.
    pub(super) fn add_value(
        &mut self,
        name: &str,
        Constant { value, ty }: &Constant,
    ) -> Result<()> {
        self.add_text(&format!("{name} {ty}"));
        let row = RecordBatch::try_from_iter([(name, value.to_array()?)])?;
        let mut bytes = StreamWriter::try_new(&mut self.hash, row.schema_ref())?;
        Ok(bytes.write(&row)?)
    }

    pub(super) fn add_files(&mut self, files: &[InputFile]) {
        files.iter().for_each(|file| self.add_text(&format!("{:?}", file.version())));
    }
}

/// A version number that is hashed into every materialized view's fingerprint. Raise it when a
/// release corrects query results, so that each materialized view is recomputed once.
const RESULTS_VERSION: &str = "3";

impl Binder<'_> {
    /// Returns a hash of everything that the statement reads, except the table at `target`.
    pub(crate) fn hash_of_sources(&self, target: &url::Url) -> blake3::Hash {
        let tables = self.pinned.iter().filter(|(url, _)| *url != target);
        let versions: BTreeMap<_, _> =
            tables.map(|(_, table)| (&table.metadata().id, table.version())).collect();
        self.inputs.hash.clone().update(format!("{versions:?}").as_bytes()).finalize()
    }

    /// Returns the pinned snapshots by table id, except that of the table that the pipeline flow
    /// writes. Copies of a table's folder share an id, so a repeated id gets `+` appended.
    fn sources(&self) -> BTreeMap<String, &Snapshot> {
        let own =
            self.flow.as_ref().and_then(|flow| flow.existing.as_ref()).map(|own| own.table().url());
        let mut others: Vec<_> =
            self.pinned.values().filter(|table| Some(table.table().url()) != own).collect();
        others.sort_by_key(|table| table.table().url());
        let mut sources = BTreeMap::new();
        for table in others {
            let mut key = table.metadata().id.clone();
            while sources.contains_key(&key) {
                key.push('+');
            }
            sources.insert(key, table);
        }
        sources
    }

    fn hash_of_inputs(&self) -> String {
        let mut hash = self.inputs.hash.clone();
        hash.update(RESULTS_VERSION.as_bytes());
        for (key, value) in &self.context.session.settings {
            if key.starts_with("spark.sql.") {
                hash.update(format!("{key}={value}\0").as_bytes());
            }
        }
        for (id, table) in self.sources() {
            hash.update(format!("{id} {}", serde_json::json!(table.schema().fields())).as_bytes());
        }
        hash.update(self.context.time_zone().as_bytes()).finalize().to_hex()[..32].to_owned()
    }

    /// Returns the hash of the inputs and the versions of the source tables as JSON, to be stored
    /// and later passed to [`Self::has_fingerprint`].
    pub fn fingerprint(&self) -> String {
        let versions =
            self.sources().into_iter().map(|(id, table)| (id, table.version())).collect();
        serde_json::json!(Fingerprint { hash: self.hash_of_inputs(), versions }).to_string()
    }

    /// Returns whether the inputs still have the same rows as when [`Self::fingerprint`] returned
    /// `stored`.
    pub async fn has_fingerprint(&self, stored: &str) -> bool {
        let Ok(Fingerprint { hash, versions }) = serde_json::from_str(stored) else { return false };
        let mut is_same = hash == self.hash_of_inputs();
        for (id, table) in self.sources() {
            is_same = is_same && has_same_rows(table, versions.get(&id).copied()).await;
        }
        is_same
    }

    /// Returns the tables and paths that a query refers to, directly or through stored views and
    /// SQL functions, without opening any table.
    ///
    /// # Errors
    /// If a table is neither in the catalog nor among the `known` dataset keys, or a table
    /// reference or view is malformed.
    pub async fn names_in(&mut self, query: QueryText, known: &[String]) -> Result<Vec<TableName>> {
        let mut pending = vec![(query, self.context.session.namespace(), true)];
        let mut names = Vec::new();
        let mut functions = Vec::new();
        while let Some((QueryText { query, embedded }, namespace, is_temporary)) = pending.pop() {
            for call in Mentions::of(&query)?.calls {
                if let Some(found) = self.called_function(&namespace, is_temporary, call).await?
                    && !functions.contains(&found.parts())
                    && let inner = self.namespace_of_function(&found)
                    && inner.catalog.origin.is_none()
                {
                    functions.push(found.parts());
                    let parsed = ParsedFunction::of(&found.definition)?;
                    pending.push((parsed.defaults().into(), inner.clone(), found.full.is_none()));
                    pending.push((parsed.body, inner, found.full.is_none()));
                }
            }
            let described = embedded.into_iter().filter_map(|statement| match statement {
                Statement::Inspect(
                    Inspection::History { table, .. }
                    | Inspection::Detail(table)
                    | Inspection::Describe { table, .. },
                ) => Some(table),
                _ => None,
            });
            let relations = delta_resolver::sources(&query)?;
            let found: Vec<_> =
                relations.into_iter().filter_map(table_of).chain(described).collect();
            for name in found {
                let name = namespace.complete(name);
                if names.contains(&name) {
                    continue;
                }
                if name.key(&namespace.schema).is_some_and(|key| !known.contains(&key))
                    && !is_information_schema(&name)
                {
                    let short = known.iter().map(|key| key.strip_prefix("default.").unwrap_or(key));
                    let resolved = self.find(&name).await.map_err(|error| {
                        match suggestion(name.default_alias(), short) {
                            advice if advice.is_empty() => error,
                            advice => Error::new(
                                ErrorClass::TableOrViewNotFound,
                                format!(
                                    "there is no dataset or table `{}`{advice}",
                                    name.default_alias()
                                ),
                            )
                            .at(Place::Table(name.default_alias().to_owned())),
                        }
                    });
                    if let Found::View(full, view) = resolved?
                        && let inner = self.namespace_of(full.as_ref(), &view)
                        // No dataset lies in an attached warehouse, and its names are its own.
                        && inner.catalog.origin.is_none()
                        && let Statement::Query(query) = delta_syntax::parse(&view.query)?
                    {
                        pending.push((query, inner, full.is_none()));
                    }
                }
                names.push(name);
            }
        }
        Ok(names)
    }
}

fn is_information_schema(name: &TableName) -> bool {
    matches!(name, TableName::Named { schema: Some(schema), .. } if schema.eq_ignore_ascii_case(INFORMATION_SCHEMA))
}

fn table_of(relation: &Relation) -> Option<TableName> {
    match &relation.kind {
        RelationKind::Table(name, _) => Some(name.clone()),
        RelationKind::Stream(source, _) => table_of(source),
        RelationKind::Function(name, arguments) => {
            let (ExprKind::Literal(Literal::Text(text)) | ExprKind::QuotedText(text)) =
                &arguments.first()?.value.kind
            else {
                return None;
            };
            let name = TABLE_FUNCTIONS.iter().find(|own| name.is(own))?;
            match name.split('_').next()? {
                "table" | "delta" => Some(parse_table_name(text)),
                "read" => Some(TableName::Path { format: None, path: text.clone() }),
                _ => None,
            }
        }
        _ => None,
    }
}
