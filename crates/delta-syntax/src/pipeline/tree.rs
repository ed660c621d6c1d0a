//! The syntax tree of a pipeline's declarations.

use delta_log::same_name;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Streaming,
    Materialized,
}

/// The parts are SQL, without their brackets.
#[derive(Debug, Clone, Default)]
pub struct Definition {
    pub columns: String,
    pub expectations: Vec<Expectation>,
    pub partitions: Option<String>,
    pub clustering: Option<String>,
    pub location: Option<String>,
    pub comment: Option<String>,
    /// Each key with its value, and with that as it was written.
    pub properties: Vec<(String, String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Warn,
    Drop,
    Fail,
}

#[derive(Debug, Clone)]
pub struct Expectation {
    pub name: String,
    pub condition: String,
    pub action: Action,
}

impl Expectation {
    /// One that the rows with `exempt` always meet.
    pub fn unless(&self, exempt: Option<&str>) -> Self {
        let condition = exempt.map_or(self.condition.clone(), |exempt| {
            format!("({exempt}) IS TRUE OR ({})", self.condition)
        });
        Self { condition, ..self.clone() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Columns {
    Only(Vec<String>),
    Except(Vec<String>),
}

impl Default for Columns {
    fn default() -> Self {
        Self::Except(Vec::new())
    }
}

impl Columns {
    pub fn names(&self) -> &[String] {
        let (Self::Only(names) | Self::Except(names)) = self;
        names
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().iter().any(|listed| same_name(listed, name)) == matches!(self, Self::Only(_))
    }
}

#[derive(Debug, Clone, Default)]
pub struct CdcClauses {
    pub keys: Vec<String>,
    pub ignores_nulls: bool,
    pub delete_when: Option<String>,
    pub sequence: Vec<String>,
    pub columns: Columns,
    pub keeps_history: bool,
    pub tracked: Columns,
}

pub enum Declaration {
    Table {
        name: String,
        kind: Kind,
        definition: Definition,
        query: Option<String>,
    },
    View {
        name: String,
        query: String,
    },
    /// Without a name it has that of its table.
    Flow {
        name: Option<String>,
        table: String,
        query: String,
        cdc: Option<CdcClauses>,
    },
    /// One of the pipeline's own settings.
    Setting(String, String),
    /// Any other SET, for the session.
    Statement,
}
