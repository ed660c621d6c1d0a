//! All that is known of a table or view, in the forms that tools read: the text of SHOW TABLE
//! EXTENDED, and the JSON of DESCRIBE .. AS JSON.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat};
use delta_catalog::{Object, Table, View};
use delta_error::Result;
use delta_log::Snapshot;
use delta_spark::Type;
use delta_syntax::TableName;
use serde_json::{Value, json};

use super::show::all_properties;
use crate::bind::{Binder, ColumnInfo, Found};
use crate::state::FullName;

pub(super) struct Details {
    name: String,
    /// The name in a catalog, which a temporary view and a table at a path lack.
    pub full: Option<FullName>,
    object: Object,
    snapshot: Option<Snapshot>,
    columns: Vec<ColumnInfo>,
}

impl Details {
    pub(super) fn of_object(full: FullName, object: Object) -> Self {
        let name = full.name.name.clone();
        Self { name, full: Some(full), object, snapshot: None, columns: Vec::new() }
    }

    /// Finds a table or view, without reading its log or planning its query.
    pub(super) async fn find(binder: &Binder<'_>, name: &TableName) -> Result<Self> {
        let (full, object) = match (binder.find(name).await?, name) {
            (Found::View(full, view), _) => (full, Object::View(*view)),
            (Found::Table(table), TableName::Path { .. }) => (
                None,
                Object::Table(Table { location: table.url().to_string(), is_managed: false }),
            ),
            (Found::Table(table), TableName::Named { .. }) => {
                let full = binder.full_name(name).await?;
                let is_managed = match full.catalog.get(&full.name).await? {
                    Some(Object::Table(own)) => own.is_managed,
                    _ => binder
                        .context
                        .transaction()
                        .and_then(|own| own.new_table())
                        .is_none_or(|new| !new.is_external),
                };
                (Some(full), Object::Table(Table { location: table.url().to_string(), is_managed }))
            }
        };
        Ok(Self {
            name: name.default_alias().to_owned(),
            full,
            object,
            snapshot: None,
            columns: Vec::new(),
        })
    }

    /// Reads the table's log, or plans the view's query.
    pub(super) async fn read(&mut self, binder: &mut Binder<'_>) -> Result<()> {
        let found = match (&self.full, self.object.clone()) {
            (Some(full), object) => binder.open_object(full, object).await?,
            (None, Object::View(view)) => Found::View(None, Box::new(view)),
            (None, Object::Table(table)) => {
                Found::Table(binder.context.storage().folder(&table.location)?)
            }
        };
        if let Found::Table(table) = &found {
            self.snapshot = Some(binder.newest(table).await?);
        }
        self.columns = binder.columns_of(&self.name, &found).await?;
        Ok(())
    }

    pub(super) fn kind(&self) -> &'static str {
        match &self.object {
            Object::Table(table) if table.is_managed => "MANAGED",
            Object::Table(_) => "EXTERNAL",
            Object::View(_) => "VIEW",
        }
    }

    fn view(&self) -> Option<&View> {
        if let Object::View(view) = &self.object { Some(view) } else { None }
    }

    fn location(&self) -> Option<&str> {
        if let Object::Table(table) = &self.object {
            Some(table.location.trim_end_matches('/'))
        } else {
            None
        }
    }

    fn comment(&self) -> Option<&String> {
        let of_table = || self.snapshot.as_ref()?.metadata().description.as_ref();
        self.view().and_then(|view| view.comment.as_ref()).or_else(of_table)
    }

    fn properties(&self) -> BTreeMap<String, String> {
        let of_view = self.view().map(|view| view.properties.clone());
        of_view.or_else(|| self.snapshot.as_ref().map(all_properties)).unwrap_or_default()
    }

    fn partition_columns(&self) -> Vec<&str> {
        let fields = self.snapshot.iter().flat_map(|own| own.schema().partition_fields());
        fields.map(delta_log::Field::name).collect()
    }

    /// Returns the column `information` of SHOW TABLE EXTENDED.
    pub(super) fn information(&self) -> String {
        let listed =
            |items: Vec<String>| (!items.is_empty()).then(|| format!("[{}]", items.join(", ")));
        let properties = self.properties().into_iter().map(|(key, value)| format!("{key}={value}"));
        let partitions = self.partition_columns().into_iter().map(|name| format!("`{name}`"));
        let lines = [
            ("Catalog", self.full.as_ref().map(|full| full.catalog.name().to_owned())),
            ("Database", self.full.as_ref().map(|full| full.name.schema.clone())),
            ("Table", Some(self.name.clone())),
            ("Type", Some(self.kind().to_owned())),
            ("Provider", self.location().map(|_| "delta".to_owned())),
            ("Comment", self.comment().cloned()),
            ("View Text", self.view().map(|view| view.query.clone())),
            ("Table Properties", listed(properties.collect())),
            ("Location", self.location().map(str::to_owned)),
            ("Partition Columns", listed(partitions.collect())),
            ("Schema", (!self.columns.is_empty()).then(|| "root".to_owned())),
        ];
        let lines =
            lines.into_iter().filter_map(|(label, value)| Some(format!("{label}: {}\n", value?)));
        let mut text: String = lines.collect();
        for column in &self.columns {
            tree(
                &mut text,
                " |",
                (&column.name, &column.ty),
                Some(("nullable", column.is_nullable())),
            );
        }
        text
    }

    /// Returns the result of DESCRIBE .. AS JSON.
    pub(super) async fn json(&self) -> Result<Value> {
        let columns = self.columns.iter().map(|column| {
            let ty = match column.type_name() {
                (name, Some(length)) => json!({"name": name, "length": length}),
                _ => type_json(&column.ty),
            };
            without_nulls(json!({
                "name": column.name, "type": ty, "nullable": column.is_nullable(),
                "comment": column.comment, "default": column.default(),
            }))
        });
        let full = self.full.as_ref();
        let mut all = json!({
            "table_name": self.name,
            "catalog_name": full.map(|full| full.catalog.name()),
            "namespace": full.map(|full| [&full.name.schema]),
            "schema_name": full.map(|full| &full.name.schema),
            "columns": columns.collect::<Value>(),
            "type": self.kind(),
            "comment": self.comment(),
            "table_properties": self.properties(),
        });
        if let Some(view) = self.view() {
            all["view_text"] = json!(view.query);
            all["view_original_text"] = json!(view.query);
            all["view_schema_mode"] =
                json!(if view.keeps_types() { "COMPENSATION" } else { "TYPE EVOLUTION" });
            all["view_query_output_columns"] =
                view.columns.iter().map(|own| own.source.clone()).collect();
        }
        if let Some(snapshot) = &self.snapshot {
            let files = snapshot.files(None).await?;
            let rows: Option<i64> = files.live_rows(&files.stats(&[])?).iter().sum();
            let keys: Vec<_> =
                snapshot.clustering_keys().await?.iter().map(|key| key.join(".")).collect();
            let created =
                snapshot.metadata().created_time.and_then(DateTime::from_timestamp_millis);
            all["provider"] = json!("delta");
            all["location"] = json!(self.location());
            all["partition_columns"] =
                json!(Some(self.partition_columns()).filter(|own| !own.is_empty()));
            all["clustering_columns"] = json!(Some(keys).filter(|own| !own.is_empty()));
            all["created_time"] =
                json!(created.map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true)));
            all["statistics"] =
                without_nulls(json!({"size_in_bytes": files.bytes(), "num_rows": rows}));
        }
        Ok(without_nulls(all))
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// Appends a column and its parts as Spark's `printSchema` shows them.
fn tree(text: &mut String, indent: &str, (name, ty): (&str, &Type), flag: Option<(&str, bool)>) {
    let sql = ty.to_string();
    let kind = match sql.split('<').next().unwrap_or_default() {
        "tinyint" => "byte",
        "smallint" => "short",
        "int" => "integer",
        "bigint" => "long",
        other => other,
    };
    let flag = flag.map(|(label, value)| format!(" ({label} = {value})"));
    text.push_str(&format!("{indent}-- {name}: {kind}{}\n", flag.unwrap_or_default()));
    let indent = format!("{indent}    |");
    match ty {
        Type::Array(element) => {
            tree(text, &indent, ("element", element), Some(("containsNull", true)))
        }
        Type::Map(key, value) => {
            tree(text, &indent, ("key", key), None);
            tree(text, &indent, ("value", value), Some(("valueContainsNull", true)));
        }
        Type::Struct(fields) => {
            for field in fields {
                tree(text, &indent, (&field.name, &field.ty), Some(("nullable", true)));
            }
        }
        _ => {}
    }
}

fn type_json(ty: &Type) -> Value {
    match ty {
        Type::Decimal(precision, scale) => {
            json!({"name": "decimal", "precision": precision, "scale": scale})
        }
        Type::Timestamp => json!({"name": "timestamp_ltz"}),
        Type::Array(element) => {
            json!({"name": "array", "element_type": type_json(element), "element_nullable": true})
        }
        Type::Map(key, value) => json!({
            "name": "map", "key_type": type_json(key), "value_type": type_json(value), "value_nullable": true,
        }),
        Type::Struct(fields) => {
            let field = |own: &delta_spark::StructField| json!({"name": own.name, "type": type_json(&own.ty), "nullable": true});
            json!({"name": "struct", "fields": fields.iter().map(field).collect::<Value>()})
        }
        _ => match ty.to_string().split_once(" collate ") {
            Some((name, collation)) => json!({"name": name, "collation": collation}),
            None if *ty == Type::String => json!({"name": "string", "collation": "UTF8_BINARY"}),
            None => json!({"name": ty.to_string()}),
        },
    }
}
