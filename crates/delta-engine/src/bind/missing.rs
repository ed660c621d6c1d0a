//! Explains a table of a query that does not exist.

use delta_error::{Error, ErrorClass, Place, suggestion};
use delta_syntax::TableName;
use delta_syntax::ast::{Query, Relation, RelationKind};

/// Improves the `error` from opening `relation`, which may be meant as a CTE of `query`.
pub(super) fn explain(error: Error, relation: &Relation, query: &Query) -> Error {
    let RelationKind::Table(TableName::Named { schema, name, .. }, _) = &relation.kind else {
        return error;
    };
    if matches!(error.class(), ErrorClass::SchemaNotFound | ErrorClass::CatalogNotFound) {
        return Error::new(ErrorClass::TableOrViewNotFound, &error).at(error.place().clone());
    }
    let is_own =
        matches!(error.place(), Place::Table(missing) if missing.eq_ignore_ascii_case(name));
    if error.class() != ErrorClass::TableOrViewNotFound || schema.is_some() || !is_own {
        return error;
    }
    let ctes = query.with.iter().flat_map(|with| &with.ctes).map(|cte| &cte.name);
    if ctes.clone().any(|cte| cte.is(name)) {
        return error
            .with_advice("A CTE can read those before it, and itself after WITH RECURSIVE");
    }
    match suggestion(name, ctes.map(|cte| cte.value.as_str())).strip_prefix(". ") {
        Some(advice) => error.with_advice(advice),
        None => error,
    }
}
