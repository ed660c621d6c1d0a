//! A table that a pipeline keeps up to date, and the statements that define it.

use std::collections::BTreeMap;

use delta_log::TableChange;
use delta_sources::stored::QUARANTINE;
use delta_syntax::pipeline::{Action, Definition, Expectation, Kind};
use delta_syntax::{CreateTable, Statement, TableName, quote_text};

use crate::cdc::Cdc;
use crate::error::Place;
use crate::settings::{RESET_ALLOWED, Settings};

/// The declaration of a flow, which is a query that writes to a dataset.
#[derive(Debug, Clone)]
pub(crate) struct FlowSpec {
    /// The flow's name in lower case. The table's log records under this name how much of its input
    /// the flow has read.
    pub name: String,
    pub query: String,
    pub cdc: Option<Cdc>,
    pub place: Place,
}

/// A streaming table or materialized view, as the pipeline declares it.
#[derive(Debug, Clone)]
pub(crate) struct Dataset {
    /// The table's name as SQL, with any quotes.
    pub name: String,
    /// The normalized name, `schema.table` in lower case, by which datasets are compared.
    pub key: String,
    pub kind: Kind,
    pub definition: Definition,
    /// The statement that creates the table, without its query.
    pub create: CreateTable,
    pub flows: Vec<FlowSpec>,
    pub settings: Settings,
    /// Whether this is a quarantine table, which keeps only the rows that the expectations would
    /// drop.
    pub is_quarantine: bool,
    /// For the quarantine of an AUTO CDC target, the clauses whose deletes pass all expectations.
    pub exempting: Option<Cdc>,
    pub place: Place,
    /// The indexes in `Graph::datasets` of the datasets that this dataset reads.
    pub inputs: Vec<usize>,
    /// The names of the tables and paths outside of the pipeline that this dataset reads.
    pub external_inputs: Vec<String>,
}

pub(crate) fn short_hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}

impl Dataset {
    /// Returns the AUTO CDC clauses of the first flow, if the dataset is an AUTO CDC target. All
    /// flows of a target agree on keys, SCD type and history tracking.
    pub(crate) fn cdc(&self) -> Option<&Cdc> {
        self.flows.first()?.cdc.as_ref()
    }

    pub(crate) fn kind_name(&self) -> &'static str {
        match (self.kind, self.cdc()) {
            _ if self.is_quarantine => "quarantine",
            (Kind::Materialized, _) => "materialized view",
            (_, Some(cdc)) if cdc.keeps_history => "streaming table, SCD type 2",
            (_, Some(_)) => "streaming table, SCD type 1",
            _ => "streaming table",
        }
    }

    fn property_list(&self) -> String {
        let pairs = self
            .definition
            .properties
            .iter()
            .map(|(key, _, value)| format!("{} = {value}", quote_text(key)));
        pairs.collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn table(&self) -> &TableName {
        &self.create.table
    }

    /// Returns the table's definition in the form whose hash its properties hold.
    pub(crate) fn definition_text(&self) -> String {
        let Definition { columns, partitions, clustering, location, comment, .. } =
            &self.definition;
        let mut sql = format!("CREATE TABLE {}", self.name);
        let lists = [
            ("", Some(columns)),
            (" PARTITIONED BY", partitions.as_ref()),
            (" CLUSTER BY", clustering.as_ref()),
        ];
        for (clause, list) in
            lists.into_iter().chain([(" TBLPROPERTIES", Some(&self.property_list()))])
        {
            sql.extend(
                list.filter(|list| !list.is_empty()).map(|list| format!("{clause} ({list})")),
            );
        }
        sql.extend(location.iter().map(|location| format!(" LOCATION {location}")));
        sql.extend(comment.iter().map(|comment| format!(" COMMENT {comment}")));
        sql
    }

    /// Returns the statements that apply the declared clustering, comment and properties to an
    /// existing table.
    pub(crate) fn alter_statements(&self) -> Vec<Statement> {
        let CreateTable { table, clustering_keys, comment, properties, .. } = self.create.clone();
        let mut statements = vec![
            Statement::ClusterBy(table.clone(), Some(clustering_keys)),
            Statement::Alter(table, vec![TableChange::SetComment(comment)].into()),
        ];
        statements.extend((!properties.is_empty()).then(|| self.set_properties(properties)));
        statements
    }

    /// Builds `ALTER TABLE .. SET TBLPROPERTIES`.
    pub(crate) fn set_properties<K: Into<String>>(
        &self,
        properties: Vec<(K, String)>,
    ) -> Statement {
        let changes =
            properties.into_iter().map(|(key, value)| TableChange::SetProperty(key.into(), value));
        Statement::Alter(self.table().clone(), changes.collect::<Vec<_>>().into())
    }

    /// Returns the clustering, comment and properties in the form whose hash the table's properties
    /// hold.
    pub(crate) fn clauses_text(&self) -> String {
        let name = &self.name;
        let Definition { clustering, comment, .. } = &self.definition;
        let properties = Some(self.property_list()).filter(|list| !list.is_empty());
        [
            format!(
                "ALTER TABLE {name} CLUSTER BY {}",
                clustering.as_ref().map_or("NONE".to_owned(), |keys| format!("({keys})"))
            ),
            format!("COMMENT ON TABLE {name} IS {}", comment.as_deref().unwrap_or("NULL")),
        ]
        .into_iter()
        .chain(properties.map(|list| format!("ALTER TABLE {name} SET TBLPROPERTIES ({list})")))
        .collect()
    }

    /// Returns the parts of the definition that only a full refresh can change: the columns, the
    /// partitioning and the AUTO CDC rules.
    pub(crate) fn layout(&self) -> String {
        let Definition { columns, partitions, .. } = &self.definition;
        let mut text = format!("{columns};{};", partitions.as_deref().unwrap_or_default());
        text.extend(self.cdc().map(Cdc::rules));
        text
    }

    /// Maps each flow's name to the select list that produces its change events, which is empty for
    /// a flow without AUTO CDC.
    pub(crate) fn event_columns_by_flow(&self) -> BTreeMap<String, String> {
        let rules = |flow: &FlowSpec| flow.cdc.as_ref().map(Cdc::event_columns_text);
        self.flows.iter().map(|flow| (flow.name.clone(), rules(flow).unwrap_or_default())).collect()
    }

    /// Returns whether the stored table's `properties` set `pipelines.reset.allowed` to false, as
    /// ALTER TABLE can. Returns `false` if the dataset's declaration has that property too, because
    /// the declaration takes precedence.
    pub(crate) fn is_refresh_disabled_by<'a>(
        &self,
        mut properties: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> bool {
        let is_reset_key = |key: &str| key.eq_ignore_ascii_case(RESET_ALLOWED);
        !self.definition.properties.iter().any(|(key, ..)| is_reset_key(key))
            && properties
                .any(|(key, value)| is_reset_key(key) && value.eq_ignore_ascii_case("false"))
    }

    /// Returns whether rows can fail an update, through a FAIL UPDATE expectation or
    /// `pipelines.maxDroppedFraction`.
    pub(crate) fn can_reject_rows(&self) -> bool {
        let fails = |expectation: &Expectation| expectation.action == Action::Fail;
        self.settings.max_dropped_fraction.is_some()
            || self.definition.expectations.iter().any(fails)
    }

    /// Returns the quarantine dataset, which keeps the rows that this dataset's expectations drop.
    pub(crate) fn quarantine(&self) -> Self {
        let mut table = self.table().clone();
        if let TableName::Named { name, .. } = &mut table {
            name.push_str(QUARANTINE);
        }
        let flows = self.flows.iter().map(|flow| FlowSpec { cdc: None, ..flow.clone() }).collect();
        let expectations = self.definition.expectations.clone();
        let definition = Definition { expectations, ..Definition::default() };
        Self {
            name: table.to_string(),
            create: CreateTable::new(table),
            key: format!("{}{QUARANTINE}", self.key),
            definition,
            flows,
            is_quarantine: true,
            exempting: self.cdc().cloned(),
            ..self.clone()
        }
    }
}
