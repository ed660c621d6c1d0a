//! The options of a function that reads or writes a format, as in `map('mode', 'FAILFAST')`.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use crate::expression::{Batch, Typed};
use crate::registry::Call;
use crate::types::Type;
use crate::zones::NamedZone;

/// The options that would change a result, and that no format here has.
const REFUSED: [&str; 2] = ["rescuedDataColumn", "rowValidationXSDPath"];

/// Options by their names in lower case. As in Spark, one that a format lacks has no effect.
#[derive(Debug)]
pub(super) struct Options {
    values: BTreeMap<String, String>,
    time_zone: String,
}

impl Options {
    /// Evaluates a call's last argument, a map or NULL, and makes it a string for [`Self::of`].
    pub(super) fn prepare(call: &mut Call) -> Result<Self> {
        let index = call.args.len() - 1;
        let invalid = || {
            let name = call.name;
            let message = format!("the options of `{name}` must be a map of strings to strings");
            Error::new(ErrorClass::InvalidOptions, message)
        };
        let is_text = |ty: &Type| ty.is_string() || *ty == Type::Null;
        match &call.args[index].ty {
            Type::Map(key, value) if is_text(key) && is_text(value) => {}
            Type::Null => {}
            _ => return Err(invalid()),
        }
        let mut values = BTreeMap::new();
        if let ScalarValue::Map(maps) = call.constant(index)?
            && maps.is_valid(0)
            && let [keys, texts] = maps.value(0).columns()
            && let Some((keys, texts)) =
                keys.as_string_opt::<i32>().zip(texts.as_string_opt::<i32>())
        {
            let given = keys.iter().zip(texts).filter_map(|(key, text)| key.zip(text));
            values.extend(given.map(|(key, text)| (key.to_lowercase(), text.to_owned())));
        }
        call.args[index] = Typed::from(serde_json::to_string(&values).map_err(Error::internal)?);
        let options = Self { values, time_zone: call.cx.time_zone().to_owned() };
        options.only("locale", &["en-US", "en"])?;
        if !matches!(call.name, "from_json" | "to_json" | "to_csv" | "to_xml") {
            options.only("singleVariantColumn", &[])?;
        }
        for name in REFUSED {
            options.only(name, &[])?;
        }
        Ok(options)
    }

    /// Returns the options that [`Self::prepare`] left as a kernel's last argument.
    pub(super) fn of(batch: &Batch) -> Result<Self> {
        let values = serde_json::from_str(&constant_text(batch, batch.arity() - 1)?);
        Ok(Self {
            values: values.map_err(Error::internal)?,
            time_zone: batch.time_zone().to_owned(),
        })
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(&name.to_lowercase()).map(String::as_str)
    }

    pub(super) fn text<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.get(name).unwrap_or(default)
    }

    pub(super) fn flag(&self, name: &str, default: bool) -> Result<bool> {
        let Some(text) = self.get(name) else { return Ok(default) };
        text.to_lowercase().parse().map_err(|_| invalid_option(name, "true or false"))
    }

    /// Returns an option of one character. The empty string turns it off.
    pub(super) fn character(&self, name: &str, default: Option<char>) -> Result<Option<char>> {
        let Some(text) = self.get(name) else { return Ok(default) };
        if text.chars().count() > 1 {
            return Err(invalid_option(name, "one character"));
        }
        Ok(text.chars().next().filter(|given| *given != '\0'))
    }

    /// Refuses an option unless it has one of the values `allowed`.
    pub(super) fn only(&self, name: &str, allowed: &[&str]) -> Result<()> {
        match self.get(name) {
            Some(text) if !allowed.iter().any(|own| own.eq_ignore_ascii_case(text)) => {
                Err(Error::unsupported(format!("the option `{name}` with the value '{text}'")))
            }
            _ => Ok(()),
        }
    }

    /// Returns the zone in which timestamps are read and written.
    pub(super) fn zone(&self) -> Result<NamedZone<'_>> {
        NamedZone::new(self.text("timeZone", &self.time_zone))
    }
}

pub(super) fn invalid_option(name: &str, wanted: &str) -> Error {
    Error::new(ErrorClass::InvalidOptions, format!("the option `{name}` must be {wanted}"))
}

/// Returns a string argument that planning has made the same for all rows.
pub(super) fn constant_text(batch: &Batch, index: usize) -> Result<String> {
    match batch.constant(index) {
        Some(value) => Ok(value.try_as_str().flatten().unwrap_or_default().to_owned()),
        None => Ok(batch.texts(index)?.iter().next().flatten().unwrap_or_default().to_owned()),
    }
}
