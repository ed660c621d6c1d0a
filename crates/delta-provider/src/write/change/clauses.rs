//! The clauses of a DELETE, UPDATE or MERGE: conditions, assignments and actions.

use datafusion::logical_expr::{Expr, LogicalPlan};
use delta_log::Operation;
use serde_json::{Value, json};

use crate::error::{Error, Result};

/// A new value for a column, or for a field inside of structs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Assignment {
    /// The column name, followed by the names of any nested struct fields.
    pub path: Vec<String>,
    /// The expression for the new value.
    pub value: Expr,
    /// If `*` was expanded into the fields of a struct, the source's enclosing structs, outermost
    /// first. They are needed to keep a NULL struct NULL.
    pub(super) parents: Vec<Expr>,
}

impl Assignment {
    /// Creates the assignment `SET path = value`.
    pub fn new(path: impl IntoIterator<Item = impl Into<String>>, value: Expr) -> Self {
        Self { path: path.into_iter().map(Into::into).collect(), value, parents: Vec::new() }
    }
}

/// A predicate, together with the text that the table's history shows for it.
#[derive(Debug, Clone)]
pub struct Condition {
    pub(super) expr: Expr,
    pub(super) text: String,
}

impl Condition {
    /// Creates a condition that the table's history shows as `text`.
    pub fn new(expr: Expr, text: impl Into<String>) -> Self {
        Self { expr, text: text.into() }
    }
}

impl From<Expr> for Condition {
    fn from(expr: Expr) -> Self {
        let text = expr.human_display().to_string();
        Self { text, expr }
    }
}

/// What a MERGE clause does to a target row.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum MergeAction {
    /// Updates the row with these assignments.
    Update(Vec<Assignment>),
    /// Deletes the row.
    Delete,
}

/// The kind of row that a clause applies to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum When {
    /// Every row that a DELETE or UPDATE selects. These statements have exactly one clause.
    Selected,
    Matched,
    NotMatched,
    NotMatchedBySource,
}

#[derive(Debug, Clone)]
pub(super) struct Clause {
    pub when: When,
    pub condition: Option<Condition>,
    /// The new values, or `None` to delete.
    pub action: Option<Vec<Assignment>>,
}

impl From<MergeAction> for Option<Vec<Assignment>> {
    fn from(action: MergeAction) -> Self {
        match action {
            MergeAction::Update(set) => Some(set),
            MergeAction::Delete => None,
        }
    }
}

impl Clause {
    pub(super) fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let values = self.action.iter().flatten().map(|assignment| &assignment.value);
        self.condition.iter().map(|condition| &condition.expr).chain(values)
    }
}

/// A description of a MERGE. For each row, the first applicable clause whose condition is true is
/// used.
#[derive(Debug, Clone)]
#[must_use]
pub struct Merge {
    pub(super) target: LogicalPlan,
    pub(super) source: LogicalPlan,
    pub(super) on: Condition,
    pub(super) clauses: Vec<Clause>,
}

/// Each kind of MERGE clause, with its SQL keywords and its parameter name in the table's history.
const KINDS: [(When, &str, &str); 3] = [
    (When::Matched, "WHEN MATCHED", "matchedPredicates"),
    (When::NotMatched, "WHEN NOT MATCHED", "notMatchedPredicates"),
    (When::NotMatchedBySource, "WHEN NOT MATCHED BY SOURCE", "notMatchedBySourcePredicates"),
];

impl Merge {
    /// Creates a MERGE without clauses. `target` must come from [`crate::RowChange::rows`]. The
    /// source is evaluated once.
    pub fn new(target: LogicalPlan, source: LogicalPlan, on: impl Into<Condition>) -> Self {
        Self { target, source, on: on.into(), clauses: Vec::new() }
    }

    /// Adds the clause `WHEN MATCHED [AND condition] THEN action`.
    pub fn when_matched(self, condition: Option<Condition>, action: MergeAction) -> Self {
        self.with(Clause { when: When::Matched, condition, action: action.into() })
    }

    /// Adds the clause `WHEN NOT MATCHED [AND condition] THEN INSERT`. A column without a value
    /// gets its default, its generated value or NULL.
    pub fn when_not_matched(self, condition: Option<Condition>, values: Vec<Assignment>) -> Self {
        self.with(Clause { when: When::NotMatched, condition, action: Some(values) })
    }

    /// Adds the clause `WHEN NOT MATCHED BY SOURCE [AND condition] THEN action`.
    pub fn when_not_matched_by_source(
        self,
        condition: Option<Condition>,
        action: MergeAction,
    ) -> Self {
        self.with(Clause { when: When::NotMatchedBySource, condition, action: action.into() })
    }

    fn with(mut self, clause: Clause) -> Self {
        self.clauses.push(clause);
        self
    }

    pub(super) fn of_kind(&self, when: When) -> impl DoubleEndedIterator<Item = &Clause> {
        self.clauses.iter().filter(move |clause| clause.when == when)
    }

    pub(super) fn check(&self) -> Result<()> {
        let invalid = |message| Err(Error::InvalidInput(message));
        if self.clauses.is_empty() {
            return invalid("a MERGE needs at least one WHEN clause".to_owned());
        }
        if self.on.expr.is_volatile() {
            return invalid(
                "the ON of a MERGE cannot be random. Compute the value in the source".to_owned(),
            );
        }
        for (when, words, _) in KINDS {
            if self.of_kind(when).rev().skip(1).any(|clause| clause.condition.is_none()) {
                return invalid(format!(
                    "only the last {words} can go without a condition, since none after it could apply"
                ));
            }
            let (present, absent) = match when {
                When::NotMatched => (&self.source, "target"),
                When::NotMatchedBySource => (&self.target, "source"),
                _ => continue,
            };
            let mut columns =
                self.of_kind(when).flat_map(Clause::exprs).flat_map(Expr::column_refs);
            if let Some(column) = columns.find(|column| !present.schema().has_column(column)) {
                return invalid(format!(
                    "{words} has no {absent} row, so it cannot use `{}`",
                    column.flat_name()
                ));
            }
        }
        Ok(())
    }

    /// Returns the operation for the table's history, with the parameters that Spark uses.
    pub(super) fn operation(&self) -> Operation {
        let describe = |clause: &Clause| {
            let action = match (clause.when, &clause.action) {
                (When::NotMatched, _) => "insert",
                (_, Some(_)) => "update",
                (_, None) => "delete",
            };
            match &clause.condition {
                Some(condition) => json!({"predicate": condition.text, "actionType": action}),
                None => json!({"actionType": action}),
            }
        };
        let operation =
            Operation::new("MERGE").with_parameter("predicate", json!([self.on.text]).to_string());
        KINDS.iter().fold(operation, |operation, (when, _, name)| {
            operation.with_parameter(
                name,
                self.of_kind(*when).map(describe).collect::<Value>().to_string(),
            )
        })
    }
}
