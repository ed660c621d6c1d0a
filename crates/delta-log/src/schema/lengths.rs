//! CHAR(n) and VARCHAR(n). The log types them as strings, and keeps a column's whole declared
//! type as text in its metadata.

use delta_error::ErrorClass;

use super::{CHAR_VARCHAR, DataType, Field};
use crate::error::{Error, Result};

impl Field {
    /// Returns a copy in which each CHAR(n) or VARCHAR(n) string, however deeply nested, has its
    /// own [`Self::declared_type`], and no other field has a declared type.
    #[must_use]
    pub fn with_lengths_on_strings(&self) -> Self {
        let mut field = self.clone();
        field.push_down_lengths(&mut std::iter::empty());
        field
    }

    /// Returns the `n` of a CHAR(n) field. Spark may store such values unpadded, and pads them on
    /// reading.
    pub fn padded_length(&self) -> Option<usize> {
        self.declared_type()?
            .strip_prefix("char(")?
            .strip_suffix(')')?
            .parse::<u16>()
            .ok()
            .map(usize::from)
    }

    /// Moves declared lengths from this field down to the strings in it. `inherited` yields the
    /// type that an ancestor declared for each remaining string, in depth-first order.
    fn push_down_lengths(&mut self, inherited: &mut dyn Iterator<Item = Option<String>>) {
        let own = self.metadata.shift_remove(CHAR_VARCHAR);
        let mut own = own
            .as_ref()
            .and_then(|declared| declared.as_str())
            .map(strings_in)
            .into_iter()
            .flatten();
        let lengths =
            &mut std::iter::from_fn(|| Some(own.next().flatten().or(inherited.next().flatten())));
        if self.data_type != DataType::String {
            self.data_type
                .children_mut()
                .into_iter()
                .for_each(|child| child.push_down_lengths(lengths));
        } else if let Some(declared) = lengths.next().flatten() {
            self.metadata.insert(CHAR_VARCHAR.to_owned(), declared.into());
        }
    }

    /// Moves the declared lengths of nested strings back to the column, where the log stores them.
    /// This undoes [`Self::with_lengths_on_strings`].
    pub(crate) fn with_lengths_on_column(mut self) -> Self {
        let declared = self.data_type.to_sql(self.declared_type(), &Self::declared_type);
        let has_length = declared != self.data_type.to_string();
        self.forget_lengths();
        if has_length { self.with_declared_type(declared) } else { self }
    }

    fn forget_lengths(&mut self) {
        self.metadata.shift_remove(CHAR_VARCHAR);
        self.data_type.children_mut().into_iter().for_each(Self::forget_lengths);
    }

    /// Changes a string's declared type to that of `wanted`, which must be STRING or a VARCHAR that
    /// is at least as long. Fails if the two types differ in any other way.
    pub(crate) fn lengthen(&mut self, wanted: &Self) -> Result<()> {
        let to_sql =
            |field: &Self| field.data_type.to_sql(field.declared_type(), &Self::declared_type);
        let old = to_sql(self);
        let new = to_sql(&wanted.with_lengths_on_strings());
        let length =
            |declared: &str| declared.strip_suffix(')')?.split_once('(')?.1.parse::<u64>().ok();
        let grows = self.data_type == DataType::String
            && (new == "string"
                || (new.starts_with("varchar")
                    && length(&old).is_some_and(|old| Some(old) <= length(&new))));
        if grows {
            self.metadata.insert(CHAR_VARCHAR.to_owned(), new.into());
        } else if old != new {
            return Err(Error::refused(ErrorClass::DeltaUnsupportedAlterTableChangeColOp, format!(
                "the type of `{}` cannot change from {old} to {new}. Rewrite the table with CREATE OR REPLACE TABLE .. AS",
                self.name
            )).about(&self.name));
        }
        Ok(())
    }
}

/// Returns an entry for each string in a declared type: `char(n)` or `varchar(n)`, or `None` for a
/// plain string.
fn strings_in(declared: &str) -> Vec<Option<String>> {
    // Drop quoted field names, which are every second part when splitting at backticks.
    let unquoted: String = declared.split('`').step_by(2).collect();
    let types =
        unquoted.split(['<', '>', ',']).filter_map(|part| part.rsplit(':').next()).map(str::trim);
    let strings = types.filter_map(|name| match name.split_once('(') {
        Some(("varchar" | "char", _)) => Some(Some(name.to_owned())),
        _ => name.starts_with("string").then_some(None),
    });
    strings.collect()
}
