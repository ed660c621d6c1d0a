//! Rejects double-quoted strings in stored expressions if a column has the same name.

use delta_error::Result;
use delta_log::Field;
use delta_syntax::{Statement, Write, check_text};

use super::Binder;

impl Binder<'_> {
    /// Fails if one of `texts` is also a column of the statement's table. `texts` are the
    /// double-quoted strings in constraints, generated columns and stored predicates.
    pub(crate) async fn check_texts(
        &mut self,
        mut statement: &Statement,
        texts: &[String],
    ) -> Result<()> {
        if texts.is_empty() {
            return Ok(());
        }
        while let Statement::Explain { statement: inner, .. } = statement {
            statement = inner;
        }
        let table = match statement {
            Statement::Write(Write::Insert(insert)) => &insert.table,
            Statement::Alter(table, _) | Statement::Maintenance(table, _) => table,
            _ => return Ok(()),
        };
        let snapshot = self.snapshot(table).await?;
        let columns = snapshot.schema().fields();
        texts.iter().try_for_each(|text| check_text(text, columns.iter().map(Field::name)))
    }
}
