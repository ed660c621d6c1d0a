//! Functions that describe the session, or that fail a statement.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::datatypes::DataType;
use delta_error::{Error, ErrorClass, Result};

use crate::expression::{Batch, Typed};
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "Sessions and errors",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["current_catalog"],
            signatures: &["current_catalog() -> STRING"],
            doc: "Returns the name of the session's catalog.",
            examples: &[("current_catalog()", "spark_catalog")],
            body: Body::Build(|call| Ok(call.cx.catalog().into())),
        },
        Function {
            names: &["current_schema", "current_database"],
            signatures: &["current_schema() -> STRING"],
            doc: "Returns the name of the schema that USE has chosen.",
            examples: &[("current_schema()", "default")],
            body: Body::Build(|call| Ok(call.cx.schema().into())),
        },
        Function {
            names: &["current_user", "user", "session_user"],
            signatures: &["current_user() -> STRING"],
            doc: "Returns the name of the operating system's user who runs the session, or \
                  `unknown` if that user has no name.",
            examples: &[("current_user() = session_user()", "true")],
            body: Body::Build(|_| Ok(whoami::username().as_deref().unwrap_or("unknown").into())),
        },
        Function {
            names: &["version"],
            signatures: &["version() -> STRING"],
            doc: "Returns the version of Spark whose SQL is followed, a space, and the version of \
                  this program.",
            examples: &[("split_part(version(), ' ', 1)", "4.1.0")],
            body: Body::Build(
                |_| Ok(concat!("4.1.0 delta-sql-", env!("CARGO_PKG_VERSION")).into()),
            ),
        },
        Function {
            names: &["spark_partition_id"],
            signatures: &["spark_partition_id() -> INT"],
            doc: "Returns 0. As for `rand` and `monotonically_increasing_id`, all rows count as \
                  one partition.",
            examples: &[("spark_partition_id()", "0")],
            body: Body::Build(|_| Ok(Typed::from(0).computed())),
        },
        Function {
            names: &["raise_error"],
            signatures: &["raise_error(message STRING) -> VOID"],
            doc: "Fails the statement with `message`, if a row reaches the call.",
            examples: &[("if(2 > 1, 'fine', raise_error('too small'))", "fine")],
            body: Body::Kernel(|batch| Err(raised(batch, 0, 0)?)),
        },
        Function {
            names: &["assert_true"],
            signatures: &[
                "assert_true(expr BOOLEAN, message STRING = 'an assertion failed') -> VOID",
            ],
            doc: "Returns NULL if `expr` is true, and otherwise fails the statement with `message`.",
            examples: &[("assert_true(2 > 1)", "NULL")],
            body: Body::Kernel(assert_true),
        },
    ],
};

/// Returns the error whose message is the argument at `index` in `row`.
fn raised(batch: &Batch, index: usize, row: usize) -> Result<Error> {
    let messages = batch.texts(index)?;
    let message = if messages.is_null(row) { "null" } else { messages.value(row) };
    Ok(Error::new(ErrorClass::UserRaisedException, message))
}

fn assert_true(batch: &Batch) -> Result<ArrayRef> {
    match batch.booleans(0)?.iter().position(|holds| holds != Some(true)) {
        Some(row) => Err(raised(batch, 1, row)?),
        None => Ok(new_null_array(&DataType::Null, batch.rows())),
    }
}
