//! Reads a part of a nested value, and builds structs.

use delta_error::{Error, Result};

use crate::expression::{Context, Typed};

impl Context<'_> {
    /// Plans `value.name`: a field of a struct or of each struct in an array, or the value of a key.
    ///
    /// # Errors
    /// If the value has no such field.
    pub fn field(&self, value: Typed, name: &str) -> Result<Typed> {
        let _ = (value, name);
        Err(Error::unsupported("STUB"))
    }

    /// Plans reading the field at `index` of a struct.
    ///
    /// # Errors
    /// If the value has no such field.
    pub fn field_at(&self, value: Typed, index: usize) -> Result<Typed> {
        let _ = (value, index);
        Err(Error::unsupported("STUB"))
    }

    /// Plans `value[key]`, for an array, a map, or a struct and a constant name.
    ///
    /// # Errors
    /// If the value has no such parts.
    pub fn subscript(&self, value: Typed, key: Typed) -> Result<Typed> {
        let _ = (value, key);
        Err(Error::unsupported("STUB"))
    }

    /// Plans a struct with these fields, whose names may repeat.
    ///
    /// # Errors
    /// If a field cannot be part of a struct.
    pub fn structure(&self, fields: Vec<(String, Typed)>) -> Result<Typed> {
        let _ = (fields, 0);
        Err(Error::unsupported("STUB"))
    }
}
