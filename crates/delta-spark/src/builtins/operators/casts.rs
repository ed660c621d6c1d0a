//! The functions that cast their argument, and `typeof`.

use delta_error::{Error, Result};

use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Conversion",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["cast"],
            signatures: &["cast(expr ANY)"],
            doc: "`CAST(expr AS type)` or `expr::type` converts a value to another type. It fails \
                  for a value that is malformed or does not fit.",
            examples: &[
                ("CAST(' 42 ' AS INT)", "42"),
                ("CAST(1.005D AS DECIMAL(4,2))", "1.01"),
                ("'1 02:30'::INTERVAL DAY TO MINUTE", "INTERVAL '1 02:30' DAY TO MINUTE"),
                ("CAST('-12345-6-7' AS DATE)", "-12345-06-07"),
            ],
            body: Body::Build(without_type),
        },
        Function {
            names: &["try_cast"],
            signatures: &["try_cast(expr ANY)"],
            doc: "`TRY_CAST(expr AS type)` is like CAST, but gives NULL for a value that is \
                  malformed or does not fit.",
            examples: &[
                ("TRY_CAST(300 AS TINYINT)", "NULL"),
                ("TRY_CAST(array('1', 'x') AS ARRAY<INT>)", "[1, null]"),
            ],
            body: Body::Build(without_type),
        },
        Function {
            names: &["typeof"],
            signatures: &["typeof(expr ANY) -> STRING"],
            doc: "Returns the name of the type of `expr`.",
            examples: &[
                ("typeof(12.50)", "decimal(4,2)"),
                ("typeof(INTERVAL 2 WEEKS 1 HOUR)", "interval day to hour"),
            ],
            body: Body::Build(|call| Ok(call.args[0].ty.to_string().into())),
        },
        Function {
            names: &["boolean"],
            signatures: &["boolean(expr ANY) -> BOOLEAN"],
            doc: "Returns `CAST(expr AS BOOLEAN)`.",
            examples: &[("boolean('Yes')", "true")],
            body: Body::Build(|call| cast(call, &Type::Boolean)),
        },
        Function {
            names: &["tinyint"],
            signatures: &["tinyint(expr ANY) -> TINYINT"],
            doc: "Returns `CAST(expr AS TINYINT)`.",
            examples: &[("tinyint('-12')", "-12")],
            body: Body::Build(|call| cast(call, &Type::TinyInt)),
        },
        Function {
            names: &["smallint"],
            signatures: &["smallint(expr ANY) -> SMALLINT"],
            doc: "Returns `CAST(expr AS SMALLINT)`.",
            examples: &[("smallint(true)", "1")],
            body: Body::Build(|call| cast(call, &Type::SmallInt)),
        },
        Function {
            names: &["int"],
            signatures: &["int(expr ANY) -> INT"],
            doc: "Returns `CAST(expr AS INT)`.",
            examples: &[("int(-7.9)", "-7")],
            body: Body::Build(|call| cast(call, &Type::Int)),
        },
        Function {
            names: &["bigint"],
            signatures: &["bigint(expr ANY) -> BIGINT"],
            doc: "Returns `CAST(expr AS BIGINT)`.",
            examples: &[("bigint(INTERVAL 3 HOURS)", "3")],
            body: Body::Build(|call| cast(call, &Type::BigInt)),
        },
        Function {
            names: &["float"],
            signatures: &["float(expr ANY) -> FLOAT"],
            doc: "Returns `CAST(expr AS FLOAT)`.",
            examples: &[("float('1e10')", "1.0E10")],
            body: Body::Build(|call| cast(call, &Type::Float)),
        },
        Function {
            names: &["double"],
            signatures: &["double(expr ANY) -> DOUBLE"],
            doc: "Returns `CAST(expr AS DOUBLE)`.",
            examples: &[("double(' -inf ')", "-Infinity")],
            body: Body::Build(|call| cast(call, &Type::Double)),
        },
        Function {
            names: &["decimal"],
            signatures: &["decimal(expr ANY) -> DECIMAL(10,0)"],
            doc: "Returns `CAST(expr AS DECIMAL(10,0))`.",
            examples: &[("decimal(2.5)", "3")],
            body: Body::Build(|call| cast(call, &Type::Decimal(10, 0))),
        },
        Function {
            names: &["string"],
            signatures: &["string(expr ANY) -> STRING"],
            doc: "Returns `CAST(expr AS STRING)`.",
            examples: &[("string(array(1, NULL))", "[1, null]")],
            body: Body::Build(|call| cast(call, &Type::String)),
        },
        Function {
            names: &["binary"],
            signatures: &["binary(expr ANY) -> BINARY"],
            doc: "Returns `CAST(expr AS BINARY)`.",
            examples: &[("binary('fig')", "fig")],
            body: Body::Build(|call| cast(call, &Type::Binary)),
        },
        Function {
            names: &["date"],
            signatures: &["date(expr ANY) -> DATE"],
            doc: "Returns `CAST(expr AS DATE)`.",
            examples: &[("date('2024-3')", "2024-03-01")],
            body: Body::Build(|call| cast(call, &Type::Date)),
        },
        Function {
            names: &["time"],
            signatures: &["time(expr ANY) -> TIME"],
            doc: "Returns `CAST(expr AS TIME)`.",
            examples: &[("time('9:30 PM')", "21:30:00")],
            body: Body::Build(|call| cast(call, &Type::Time(6))),
        },
        Function {
            names: &["timestamp"],
            signatures: &["timestamp(expr ANY) -> TIMESTAMP"],
            doc: "Returns `CAST(expr AS TIMESTAMP)`.",
            examples: &[("timestamp('2024-03-01 9:30:00+02:00')", "2024-03-01 07:30:00")],
            body: Body::Build(|call| cast(call, &Type::Timestamp)),
        },
    ],
};

fn cast(mut call: Call, to: &Type) -> Result<Typed> {
    let [value] = call.take()?;
    call.cx.cast(value, to)
}

fn without_type(call: Call) -> Result<Typed> {
    Err(Error::syntax(format!("`{0}` needs a type, as in {0}(x AS INT)", call.name)))
}
