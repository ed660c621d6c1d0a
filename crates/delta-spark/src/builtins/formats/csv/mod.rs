//! Functions on one line of CSV.

mod dialect;
mod read;
mod write;

use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "CSV",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["from_csv"],
            signatures: &["from_csv(csv STRING, schema ANY, options ANY = NULL)"],
            doc: "Parses one line to the struct that the constant `schema` describes. A value that \
                  is missing or malformed becomes NULL, or is an error with the option `mode` set \
                  to FAILFAST. `options` is a map of Spark's options for CSV.",
            examples: &[
                (
                    r#"from_csv('7,"Oslo, NO",x', 'id INT, city STRING, n INT')"#,
                    "{7, Oslo, NO, null}",
                ),
                (
                    "from_csv('7;NA', 'a INT, b STRING', map('sep', ';', 'nullValue', 'NA'))",
                    "{7, null}",
                ),
            ],
            body: Body::Prepared(read::prepare, read::from_csv),
        },
        Function {
            names: &["to_csv"],
            signatures: &["to_csv(value STRUCT|VOID, options ANY = NULL)"],
            doc: "Formats a struct as one line. NULL is an empty field, and the empty string \
                  is `\"\"`.",
            examples: &[("to_csv(struct(7, NULL, '', 'Oslo, NO'))", r#"7,,"","Oslo, NO""#)],
            body: Body::Prepared(write::prepare, write::to_csv),
        },
        Function {
            names: &["schema_of_csv"],
            signatures: &["schema_of_csv(csv STRING, options ANY = NULL)"],
            doc: "Returns the types in a line, as text that `from_csv` takes for a schema.",
            examples: &[("schema_of_csv('2.5,2031-04-09')", "STRUCT<_c0: DOUBLE, _c1: DATE>")],
            body: Body::Prepared(read::prepare_schema, read::schema_of_csv),
        },
    ],
};
