//! The inferred type of a column, which widens as more values and files are seen.

use std::collections::HashMap;

use delta_log::{DataType, Field, same_name};

use crate::values::{DateNotation, DateOrder, Digits, Time};

/// The narrowest type that holds all values seen so far.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum InferredType {
    /// Only NULL has been seen.
    #[default]
    Unknown,
    Boolean,
    Number(Digits),
    Date,
    Timestamp,
    /// A string. Also the fallback for values that have no other type in common.
    Text,
    /// A type from a Parquet file's schema.
    Stored(DataType),
    Array(Box<InferredType>),
    Map(Box<InferredType>, Box<InferredType>),
    Object(NameMap<InferredType>),
}

/// A failure to merge types from Parquet schemas: the path of the nested field, and the two types,
/// which have no common wider type.
pub(crate) struct TypeConflict(pub Vec<String>, pub DataType, pub DataType);

impl InferredType {
    pub(crate) fn of_time(time: &Time) -> Self {
        match time.clock {
            None => Self::Date,
            Some(_) if time.is_storable() => Self::Timestamp,
            Some(_) => Self::Text,
        }
    }

    /// Infers the type of a machine-written string, such as a JSON string or a partition value.
    /// Only ISO 8601 is recognized as a date or timestamp.
    pub(crate) fn of_string(text: &str) -> Self {
        let time = Time::parse(text, DateOrder::DayFirst)
            .filter(|time| time.notation == DateNotation::Iso);
        time.as_ref().map_or(Self::Text, Self::of_time)
    }

    pub(crate) fn merge(&mut self, other: &Self) -> Result<(), TypeConflict> {
        match (&mut *self, other) {
            (_, Self::Unknown) | (Self::Timestamp, Self::Date) => {}
            (Self::Unknown, _) | (Self::Date, Self::Timestamp) => *self = other.clone(),
            (Self::Number(own), Self::Number(other)) => own.merge(*other),
            (Self::Array(own), Self::Array(other)) => own.merge(other)?,
            (Self::Map(key, value), Self::Map(other_key, other_value)) => {
                key.merge(other_key).and_then(|()| value.merge(other_value))?;
            }
            (Self::Object(own), Self::Object(other)) => own.merge(other)?,
            (own, _) if own == other => {}
            (Self::Stored(own), Self::Stored(other)) if let Some(both) = wider(own, other) => {
                *own = both
            }
            (Self::Stored(_), _) | (_, Self::Stored(_)) => {
                return Err(TypeConflict(Vec::new(), self.data_type(None), other.data_type(None)));
            }
            _ => *self = Self::Text,
        }
        Ok(())
    }

    /// Converts to a Delta type. If `wanted` is given and is not VOID, returns that type, extended
    /// by any further struct fields that the data has.
    pub(crate) fn data_type(&self, wanted: Option<&DataType>) -> DataType {
        match (self, wanted) {
            (Self::Object(members), Some(DataType::Struct(fields))) => {
                let mut all: NameMap<Self> = fields.iter().map(Field::name).collect();
                // Merging into `Unknown` types cannot fail.
                let _ = all.merge(members);
                DataType::Struct(all.fields(fields))
            }
            (Self::Array(element), Some(DataType::Array(wanted))) => {
                DataType::array(element.data_type(Some(wanted.data_type())))
            }
            (_, Some(wanted)) if *wanted != DataType::Void => wanted.clone(),
            (Self::Object(members), _) if !members.is_empty() => {
                DataType::Struct(members.fields(&[]))
            }
            (Self::Unknown | Self::Text | Self::Object(_), _) => DataType::String,
            (Self::Boolean, _) => DataType::Boolean,
            (Self::Number(digits), _) => digits.data_type(),
            (Self::Date, _) => DataType::Date,
            (Self::Timestamp, _) => DataType::Timestamp,
            (Self::Stored(stored), _) => stored.clone(),
            (Self::Array(element), _) => DataType::array(element.data_type(None)),
            (Self::Map(key, value), _) => DataType::map(key.data_type(None), value.data_type(None)),
        }
    }
}

fn wider(left: &DataType, right: &DataType) -> Option<DataType> {
    let digits = |data_type: &DataType| match data_type {
        DataType::Decimal(precision, scale) => {
            Some((u64::from(precision - scale), u64::from(*scale)))
        }
        DataType::Byte | DataType::Short | DataType::Integer => Some((10, 0)),
        DataType::Long => Some((20, 0)),
        _ => None,
    };
    let decimal = digits(left).zip(digits(right)).and_then(|(left, right)| {
        let scale = left.1.max(right.1);
        DataType::decimal(left.0.max(right.0) + scale, scale)
    });
    let mut candidates =
        [left.clone(), right.clone()].into_iter().chain(decimal).chain([DataType::Double]);
    candidates
        .find(|wide| [left, right].iter().all(|narrow| *narrow == wide || narrow.widens_to(wide)))
}

/// Returns the type of the field called `name`, ignoring case.
pub(crate) fn type_of<'a>(fields: &'a [Field], name: &str) -> Option<&'a DataType> {
    fields.iter().find(|field| same_name(field.name(), name)).map(Field::data_type)
}

/// A map that keeps insertion order and looks up names case-insensitively.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct NameMap<T> {
    list: Vec<(String, T)>,
    positions: HashMap<String, usize>,
}

impl<T: Default> NameMap<T> {
    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.list.iter().map(|(name, member)| (name.as_str(), member))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.list.iter_mut().map(|(_, member)| member)
    }

    /// Returns the index of `name`. The index `guess` is tried first, which avoids hashing when
    /// names keep arriving in the same order.
    pub(crate) fn position(&self, name: &str, guess: usize) -> Option<usize> {
        match self.list.get(guess) {
            Some((known, _)) if known == name => Some(guess),
            _ => self.positions.get(&name.to_lowercase()).copied(),
        }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.position(name, 0).is_some()
    }

    /// Returns the value for `name`, inserting a default if the name is new. `guess` is the likely
    /// index.
    pub(crate) fn entry(&mut self, name: &str, guess: usize) -> &mut T {
        let position = self.position(name, guess).unwrap_or_else(|| {
            self.positions.insert(name.to_lowercase(), self.list.len());
            self.list.push((name.to_owned(), T::default()));
            self.list.len() - 1
        });
        &mut self.list[position].1
    }
}

impl<'a, T: Default> FromIterator<&'a str> for NameMap<T> {
    fn from_iter<Names: IntoIterator<Item = &'a str>>(names: Names) -> Self {
        let mut members = Self::default();
        names.into_iter().for_each(|name| *members.entry(name, 0) = T::default());
        members
    }
}

impl NameMap<InferredType> {
    pub(crate) fn merge(&mut self, other: &Self) -> Result<(), TypeConflict> {
        other.iter().enumerate().try_for_each(|(position, (name, inferred_type))| {
            self.entry(name, position).merge(inferred_type).map_err(|mut conflict| {
                conflict.0.insert(0, name.to_owned());
                conflict
            })
        })
    }

    pub(crate) fn fields(&self, wanted: &[Field]) -> Vec<Field> {
        self.iter()
            .map(|(name, inferred_type)| {
                Field::new(name, inferred_type.data_type(type_of(wanted, name)))
            })
            .collect()
    }
}
