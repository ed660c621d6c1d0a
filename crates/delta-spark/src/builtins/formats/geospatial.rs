//! Functions on GEOMETRY and GEOGRAPHY, which are well-known binary (WKB) and the id of a spatial
//! reference system (SRID).

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, StructArray};
use arrow::buffer::NullBuffer;
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

/// Longitude and latitude on the WGS 84 ellipsoid.
const WGS_84: i32 = 4326;

pub(super) const FAMILY: Family = Family {
    title: "Geospatial values",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["st_geomfromwkb"],
            signatures: &["st_geomfromwkb(wkb BINARY)"],
            doc: "Returns well-known binary as a GEOMETRY with the SRID 0. The bytes are not \
                  checked.",
            examples: &[("typeof(st_geomfromwkb(X'010700000000000000'))", "geometry(0)")],
            body: Body::Prepared(|_| Ok(Type::Geometry(Some(0))), |batch| from_wkb(batch, 0)),
        },
        Function {
            names: &["st_geogfromwkb"],
            signatures: &["st_geogfromwkb(wkb BINARY)"],
            doc: "Returns well-known binary as a GEOGRAPHY with the SRID 4326. The bytes are not \
                  checked.",
            examples: &[("typeof(st_geogfromwkb(X'010700000000000000'))", "geography(4326)")],
            body: Body::Prepared(
                |_| Ok(Type::Geography(Some(WGS_84))),
                |batch| from_wkb(batch, WGS_84),
            ),
        },
        Function {
            names: &["st_asbinary"],
            signatures: &["st_asbinary(geo ANY)"],
            doc: "Returns a GEOMETRY or GEOGRAPHY as well-known binary.",
            examples: &[(
                "hex(st_asbinary(st_geomfromwkb(X'010700000000000000')))",
                "010700000000000000",
            )],
            body: Body::Prepared(|call| check(call).map(|()| Type::Binary), |batch| part(batch, 1)),
        },
        Function {
            names: &["st_srid"],
            signatures: &["st_srid(geo ANY)"],
            doc: "Returns the SRID of a GEOMETRY or GEOGRAPHY.",
            examples: &[("st_srid(st_geogfromwkb(X'010700000000000000'))", "4326")],
            body: Body::Prepared(|call| check(call).map(|()| Type::Int), |batch| part(batch, 0)),
        },
        Function {
            names: &["st_setsrid"],
            signatures: &["st_setsrid(geo ANY, srid INT)"],
            doc: "Gives a value another SRID, and leaves its coordinates as they are. A GEOMETRY \
                  takes 0, 3857 or 4326, and a GEOGRAPHY only 4326.",
            examples: &[(
                "st_srid(st_setsrid(st_geomfromwkb(X'010700000000000000'), 4326))",
                "4326",
            )],
            body: Body::Prepared(prepare_set_srid, set_srid),
        },
    ],
};

/// Makes sure that the first argument is a geospatial value.
fn check(call: &mut Call) -> Result<()> {
    match call.args[0].ty {
        Type::Geometry(_) | Type::Geography(_) => Ok(()),
        Type::Null => call.cast(0, &Type::Geography(None)),
        _ => Err(call.mismatch("a GEOMETRY or a GEOGRAPHY")),
    }
}

fn check_srid(srid: i32, ty: &Type) -> Result<()> {
    let known: &[_] = if matches!(ty, Type::Geometry(_)) { &[0, 3857, WGS_84] } else { &[WGS_84] };
    if known.contains(&srid) {
        return Ok(());
    }
    let message = format!("{srid} is not among the SRIDs of this type, which are {known:?}");
    Err(Error::new(ErrorClass::StInvalidSridValue, message))
}

fn prepare_set_srid(call: &mut Call) -> Result<Type> {
    check(call)?;
    let ty = &call.args[0].ty;
    let srid = match call.args[1].as_literal() {
        Some(ScalarValue::Int32(Some(srid))) => check_srid(*srid, ty).map(|()| Some(*srid))?,
        _ => None,
    };
    Ok(if matches!(ty, Type::Geometry(_)) { Type::Geometry(srid) } else { Type::Geography(srid) })
}

fn set_srid(batch: &Batch) -> Result<ArrayRef> {
    let srids = batch.primitives::<Int32Type>(1)?;
    let wkb = part(batch, 1)?;
    for (row, srid) in srids.iter().enumerate() {
        srid.filter(|_| wkb.is_valid(row)).map(|srid| check_srid(srid, batch.ty(0))).transpose()?;
    }
    combine(batch, srids, wkb)
}

fn from_wkb(batch: &Batch, srid: i32) -> Result<ArrayRef> {
    combine(batch, Int32Array::from_value(srid, batch.rows()), batch.array(0)?)
}

fn combine(batch: &Batch, srids: Int32Array, wkb: ArrayRef) -> Result<ArrayRef> {
    let DataType::Struct(fields) = batch.result_type().to_arrow(batch.time_zone()) else {
        return Err(Error::internal("a geospatial value is not a struct"));
    };
    let nulls = NullBuffer::union(srids.nulls(), wkb.nulls());
    Ok(Arc::new(StructArray::try_new(fields, vec![Arc::new(srids), wkb], nulls)?))
}

/// Returns a field of the first argument: 0 is the SRID, and 1 the bytes.
fn part(batch: &Batch, index: usize) -> Result<ArrayRef> {
    let values = batch.array(0)?;
    Ok(nullif(values.as_struct().column(index), &is_null(&values)?)?)
}
