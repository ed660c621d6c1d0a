//! The collations of strings, also inside of nested types.

use delta_error::{Error, ErrorClass, Result};
use serde::{Deserialize, Serialize};

use super::Type;

/// How a string compares, if not by its bytes.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Collation {
    /// The collation's name in upper case.
    pub name: String,
}

impl Collation {
    /// The default, which compares bytes. A string with it has the type [`Type::String`].
    pub(crate) const BINARY: &str = "UTF8_BINARY";
    /// The collation that compares strings in lower case.
    pub(crate) const LOWER_CASE: &str = "UTF8_LCASE";
    /// Stands for the collation of a string that is made of others whose collations conflict.
    pub(crate) const INDETERMINATE: &str = "INDETERMINATE";

    /// Returns `name` as SQL may write it, in upper case and without its schema.
    ///
    /// # Errors
    /// If there is no such collation, or it is not supported.
    pub(crate) fn resolve(name: &str) -> Result<&'static str> {
        let upper = name.to_uppercase();
        let bare = upper.strip_prefix("SYSTEM.BUILTIN.").unwrap_or(&upper);
        let known = [Self::BINARY, Self::LOWER_CASE].into_iter().find(|known| *known == bare);
        known.ok_or_else(|| Self::refusal(name))
    }

    /// Returns the error for computing with a collation that is not implemented.
    pub(crate) fn refusal(name: &str) -> Error {
        if name == Self::INDETERMINATE {
            return Error::new(
                ErrorClass::IndeterminateCollationInExpression,
                "these strings have different collations. Choose one with COLLATE",
            );
        }
        let message =
            format!("the collation `{name}` is not supported. Use UTF8_BINARY or UTF8_LCASE");
        Error::new(ErrorClass::UnsupportedCollation, message)
    }
}

impl Type {
    /// Returns STRING with the collation `name`, which may be any. Values of a collation that is
    /// not supported can be selected, but not computed with.
    pub fn collated(name: &str) -> Self {
        let name = name.to_uppercase();
        if name == Collation::BINARY { Self::String } else { Self::Collated(Collation { name }) }
    }

    /// Returns whether a string in this type has a collation other than the default.
    pub fn has_collation(&self) -> bool {
        self.contains(&|part| matches!(part, Self::Collated(_)))
    }

    /// Returns this type with the default collation for all its strings.
    #[must_use]
    pub fn without_collation(&self) -> Self {
        self.with_collations(&mut std::iter::repeat(Collation::BINARY))
    }

    /// Returns the collation of each string in this type, from left to right.
    pub(crate) fn collations(&self) -> Vec<&str> {
        match self {
            Self::String => vec![Collation::BINARY],
            Self::Collated(collation) => vec![&collation.name],
            Self::Array(element) => element.collations(),
            Self::Map(key, value) => [key.collations(), value.collations()].concat(),
            Self::Struct(fields) => fields.iter().flat_map(|own| own.ty.collations()).collect(),
            _ => Vec::new(),
        }
    }

    /// Gives each string in this type, from left to right, the next collation of `names`.
    pub(crate) fn with_collations(&self, names: &mut dyn Iterator<Item = &str>) -> Self {
        match self {
            Self::String | Self::Collated(_) => names.next().map_or(Self::String, Self::collated),
            Self::Array(element) => Self::array(element.with_collations(names)),
            Self::Map(key, value) => {
                Self::map(key.with_collations(names), value.with_collations(names))
            }
            Self::Struct(fields) => {
                Self::structure(fields.iter().map(|own| (&own.name, own.ty.with_collations(names))))
            }
            other => other.clone(),
        }
    }
}
