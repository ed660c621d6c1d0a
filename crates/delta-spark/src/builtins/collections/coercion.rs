//! Checks and casts the arguments of functions on arrays and maps.

use delta_error::{Error, ErrorClass, Result};

use crate::registry::Call;
use crate::types::{Type, common_type};

/// Returns the type of the elements of the array argument at `index`.
pub(super) fn element_type(call: &Call, index: usize) -> Result<Type> {
    match &call.args[index].ty {
        Type::Array(element) => Ok(element.as_ref().clone()),
        _ => Err(call.mismatch("an array")),
    }
}

/// Returns the types of the keys and the values of the map argument at `index`.
pub(super) fn entry_types(call: &Call, index: usize) -> Result<(Type, Type)> {
    match &call.args[index].ty {
        Type::Map(key, value) => Ok((key.as_ref().clone(), value.as_ref().clone())),
        _ => Err(call.mismatch("a map")),
    }
}

/// Returns the type of the first argument, for a function whose result has it too.
pub(super) fn same_type(call: &mut Call) -> Result<Type> {
    Ok(call.args[0].ty.clone())
}

/// Returns the type in which an element or key meets another value. Unlike in a comparison, no
/// string is parsed, and an integer beside a FLOAT becomes a FLOAT.
pub(super) fn meeting_type(left: &Type, right: &Type) -> Option<Type> {
    match (left, right) {
        (Type::Float, other) | (other, Type::Float) if other.is_integral() => Some(Type::Float),
        (Type::Array(left), Type::Array(right)) => meeting_type(left, right).map(Type::array),
        (Type::Struct(own), Type::Struct(others)) => {
            common_type([left, right])?;
            let fields = own.iter().zip(others);
            let fields = fields.map(|(a, b)| Some((&a.name, meeting_type(&a.ty, &b.ty)?)));
            fields.collect::<Option<Vec<_>>>().map(Type::structure)
        }
        (Type::Null, other) | (other, Type::Null) => Some(other.clone()),
        _ if left.is_string() != right.is_string() => None,
        _ => common_type([left, right]),
    }
}

/// Casts the elements of the first argument and the argument at `index` to one type, and returns
/// the array's new type.
pub(super) fn unify_with_element(call: &mut Call, index: usize) -> Result<Type> {
    let element = meeting_type(&element_type(call, 0)?, &call.args[index].ty)
        .ok_or_else(|| call.mismatch("an array and a value of its elements' type"))?;
    call.cast(index, &element)?;
    call.cast(0, &Type::array(element))?;
    same_type(call)
}

/// Casts the keys of a map and the key after it to one type, and returns the type of the values.
pub(super) fn unify_with_key(call: &mut Call) -> Result<Type> {
    let (key, value) = entry_types(call, 0)?;
    let key = meeting_type(&key, &call.args[1].ty)
        .ok_or_else(|| call.mismatch("a map and a value of its keys' type"))?;
    check_orderable(call, &key)?;
    call.cast(1, &key)?;
    call.cast(0, &Type::map(key, value.clone()))?;
    Ok(value)
}

/// Fails unless values of the type `ty` can be compared.
pub(super) fn check_orderable(call: &Call, ty: &Type) -> Result<()> {
    if ty.is_orderable() { Ok(()) } else { Err(call.mismatch("values that can be compared")) }
}

/// Returns `MAP<key, value>`, or fails if no map can have such keys.
pub(super) fn map_type(key: Type, value: Type) -> Result<Type> {
    if key.contains(&|part| matches!(part, Type::Map(..) | Type::Variant)) {
        let message =
            format!("the key of a map cannot be {key}, or any type with a map or variant");
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    }
    Ok(Type::map(key, value))
}

/// Returns the type of the first argument, or fails unless its values can be compared.
pub(super) fn orderable_type(call: &mut Call) -> Result<Type> {
    check_orderable(call, &call.args[0].ty)?;
    same_type(call)
}
