//! Type widening, and the `delta.typeChanges` metadata that tells readers to expect narrower types
//! in old files.

use serde_json::{Value, json};

use super::nested_ids::for_each_part;
use super::{DataType, Field, Schema, for_each_member, json};

const TYPE_CHANGES: &str = "delta.typeChanges";

impl DataType {
    /// Whether the type widening feature allows a change from `self` to `wider`.
    pub fn widens_to(&self, wider: &Self) -> bool {
        use DataType::{
            Byte, Date, Decimal, Double, Float, Integer, Long, Short, TimestampNtz, Void,
        };
        match (self, wider) {
            (Void, _)
            | (Byte, Short | Integer | Long | Double)
            | (Short, Integer | Long | Double)
            | (Integer, Long | Double)
            | (Float, Double)
            | (Date, TimestampNtz) => true,
            (Byte | Short | Integer, Decimal(..)) => Decimal(10, 0).widens_to(wider),
            (Long, Decimal(..)) => Decimal(20, 0).widens_to(wider),
            (Decimal(precision, scale), Decimal(new_precision, new_scale)) => {
                new_scale >= scale
                    && new_precision.saturating_sub(*new_scale) >= precision.saturating_sub(*scale)
            }
            _ => false,
        }
    }

    /// Returns the type to which schema evolution widens a column of this type when values of the
    /// type `given` are written, if any. As in Spark, an integer is never widened to a decimal or
    /// double this way.
    pub fn evolved_for(&self, given: &Self) -> Option<Self> {
        let wider = match (self, given) {
            (Self::Decimal(precision, scale), Self::Decimal(other_precision, other_scale)) => {
                let whole = precision
                    .saturating_sub(*scale)
                    .max(other_precision.saturating_sub(*other_scale));
                let scale = *scale.max(other_scale);
                Self::decimal((whole + scale).into(), scale.into())?
            }
            (Self::Float, Self::Double) => Self::Double,
            (Self::Void, _) | (_, Self::Double | Self::Decimal(..)) => return None,
            _ => given.clone(),
        };
        (wider != *self && self.widens_to(&wider)).then_some(wider)
    }

    fn widens_in_iceberg(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::Decimal(_, scale), Self::Decimal(_, new_scale)) => scale == new_scale,
            (_, Self::Short | Self::Integer | Self::Long) | (Self::Float, Self::Double) => true,
            _ => false,
        }
    }
}

impl Field {
    /// Returns the old and new type name of each recorded type change of this field, including
    /// changes to its array elements, map keys and map values.
    pub(super) fn type_changes(&self) -> impl Iterator<Item = (&str, &str)> {
        let changes = self.metadata.get(TYPE_CHANGES).and_then(Value::as_array);
        changes.into_iter().flatten().map(|change| {
            let side = |key: &str| change[key].as_str().unwrap_or("?");
            (side("fromType"), side("toType"))
        })
    }

    /// Returns whether the field's type, or a type nested in it, has been widened.
    pub fn was_widened(&self) -> bool {
        self.type_changes().next().is_some()
            || self.data_type.children().into_iter().any(Self::was_widened)
    }

    fn record(&mut self, change: Value) {
        if let Value::Array(changes) = self.metadata.entry(TYPE_CHANGES).or_insert(json!([])) {
            changes.push(change);
        }
    }

    /// Changes the field's type to `wider` and records the change. After widening an array element,
    /// map key or map value, call [`Schema::gather_type_changes`].
    pub(crate) fn widen(&mut self, wider: DataType) {
        if self.data_type != DataType::Void {
            self.record(json!({"fromType": json::primitive_name(&self.data_type), "toType": json::primitive_name(&wider)}));
        }
        self.data_type = wider;
    }

    /// Widens this field, or the fields nested in it, wherever `wanted` has a wider type. Returns
    /// whether any type changed.
    pub(crate) fn widen_like(&mut self, wanted: &Self) -> bool {
        if self.data_type != wanted.data_type && self.data_type.widens_to(&wanted.data_type) {
            self.widen(wanted.data_type.clone());
            return true;
        }
        let parts = self.data_type.children_mut().into_iter().zip(wanted.data_type.children());
        parts
            .filter(|(own, wanted)| own.name == wanted.name)
            .fold(false, |found, (own, wanted)| own.widen_like(wanted) | found)
    }
}

impl Schema {
    /// Moves the type changes recorded on array elements, map keys and map values to the nearest
    /// enclosing struct field, where the protocol stores them.
    pub(crate) fn gather_type_changes(fields: &mut [Field]) {
        for_each_member(fields.iter_mut().collect(), true, &mut |field| {
            let mut changes = Vec::new();
            for_each_part(field, "", &mut |part, path| {
                let Some(Value::Array(own)) = part.metadata.shift_remove(TYPE_CHANGES) else {
                    return;
                };
                changes.extend(own.into_iter().map(|mut change| {
                    change["fieldPath"] = path.into();
                    change
                }));
            });
            changes.into_iter().for_each(|change| field.record(change));
        });
    }

    pub(crate) fn forget_type_changes(fields: &mut [Field]) {
        for_each_member(fields.iter_mut().collect(), true, &mut |field| {
            field.metadata.shift_remove(TYPE_CHANGES);
        });
    }

    /// Describes, for an error message, the first recorded type change that Iceberg does not
    /// support.
    pub(crate) fn change_beyond_iceberg(&self) -> Option<String> {
        self.all_fields().into_iter().find_map(|field| {
            let is_beyond = |(from, to): &(&str, &str)| {
                !json::primitive(from)
                    .zip(json::primitive(to))
                    .is_some_and(|(from, to)| from.widens_in_iceberg(&to))
            };
            let (from, to) = field.type_changes().find(is_beyond)?;
            Some(format!("the change of `{}` from {from} to {to}", field.name))
        })
    }
}
