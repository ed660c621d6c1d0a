//! A table that a pipeline keeps up to date, and the SQL that defines it.

use std::collections::BTreeMap;

use delta_sources::stored::QUARANTINE;
use delta_syntax::pipeline::{Action, Definition, Expectation, Kind};
use delta_syntax::quote_text;

use crate::cdc::Cdc;
use crate::error::Place;
use crate::settings::{RESET_ALLOWED, Settings};

/// A query that feeds a dataset.
#[derive(Debug, Clone)]
pub(crate) struct Feed {
    /// In lower case. Its record of loads goes by this name.
    pub name: String,
    pub query: String,
    pub cdc: Option<Cdc>,
    pub place: Place,
}

#[derive(Debug, Clone)]
pub(crate) struct Dataset {
    /// As SQL.
    pub name: String,
    /// What all spellings of the name have in common.
    pub key: String,
    pub kind: Kind,
    pub definition: Definition,
    pub feeds: Vec<Feed>,
    pub settings: Settings,
    /// Whether it takes the rows that its expectations would drop, and no others.
    pub is_quarantine: bool,
    pub place: Place,
    /// The positions of the datasets that it reads, and the names of the other tables.
    pub inputs: Vec<usize>,
    pub outside: Vec<String>,
}

pub(crate) fn short_hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}

impl Dataset {
    /// How its feeds apply changes, if they do. They agree on that.
    pub(crate) fn cdc(&self) -> Option<&Cdc> {
        self.feeds.first()?.cdc.as_ref()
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

    /// The statement that creates it, without a query.
    pub(crate) fn create_statement(&self, replaces: bool) -> String {
        let Definition { columns, partitions, clustering, location, comment, .. } =
            &self.definition;
        let mut sql =
            format!("CREATE {}TABLE {}", if replaces { "OR REPLACE " } else { "" }, self.name);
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

    /// The statements that give an existing table the clauses that can change.
    pub(crate) fn alter_statements(&self) -> Vec<String> {
        let (name, Definition { clustering, comment, .. }) = (&self.name, &self.definition);
        let properties = Some(self.property_list()).filter(|list| !list.is_empty());
        vec![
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

    /// As SQL, what cannot change without a full refresh.
    pub(crate) fn layout(&self) -> String {
        let Definition { columns, partitions, .. } = &self.definition;
        let mut text = format!("{columns};{};", partitions.as_deref().unwrap_or_default());
        text.extend(self.cdc().map(Cdc::rules));
        text
    }

    /// For each flow, the SQL by which it makes events.
    pub(crate) fn flows(&self) -> BTreeMap<String, String> {
        let rules = |feed: &Feed| feed.cdc.as_ref().map(Cdc::event_columns);
        self.feeds.iter().map(|feed| (feed.name.clone(), rules(feed).unwrap_or_default())).collect()
    }

    /// Whether a property that ALTER TABLE has set keeps a full refresh off. The definition's own counts first.
    pub(crate) fn is_spared_by<'a>(
        &self,
        mut properties: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> bool {
        let is_it = |key: &str| key.eq_ignore_ascii_case(RESET_ALLOWED);
        !self.definition.properties.iter().any(|(key, ..)| is_it(key))
            && properties.any(|(key, value)| is_it(key) && value.eq_ignore_ascii_case("false"))
    }

    /// Whether an update can be refused for its rows.
    pub(crate) fn can_refuse(&self) -> bool {
        let fails = |expectation: &Expectation| expectation.action == Action::Fail;
        self.settings.most_dropped.is_some() || self.definition.expectations.iter().any(fails)
    }

    /// The table that keeps what this one drops.
    pub(crate) fn quarantine(&self) -> Self {
        let name = match self.name.strip_suffix('`') {
            Some(open) => format!("{open}{QUARANTINE}`"),
            None => format!("{}{QUARANTINE}", self.name),
        };
        let feeds = self.feeds.iter().map(|feed| Feed { cdc: None, ..feed.clone() }).collect();
        let exempt = self.cdc().and_then(|cdc| cdc.delete_when.as_deref());
        let expectations = self
            .definition
            .expectations
            .iter()
            .map(|expectation| expectation.unless(exempt))
            .collect();
        let definition = Definition { expectations, ..Definition::default() };
        Self {
            name,
            key: format!("{}{QUARANTINE}", self.key),
            definition,
            feeds,
            is_quarantine: true,
            ..self.clone()
        }
    }
}
