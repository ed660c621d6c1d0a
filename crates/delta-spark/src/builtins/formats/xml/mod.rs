//! Functions on XML text.

mod document;
mod infer;
mod read;
mod write;
mod xpath;

pub(super) use xpath::FAMILY as XPATH;

use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "XML",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["from_xml"],
            signatures: &["from_xml(xml STRING, schema ANY, options ANY = NULL)"],
            doc: "Parses an element to the struct that the constant `schema` describes. An \
                  attribute's field starts with `_`, an element's own text is `_VALUE`, and an \
                  array gets repeated elements. `options` is a map of Spark's options for XML.",
            examples: &[(
                r#"from_xml('<r id="7"><n>4</n><n>5</n></r>', '_id INT, n ARRAY<INT>')"#,
                "{7, [4, 5]}",
            )],
            body: Body::Prepared(read::prepare, read::from_xml),
        },
        Function {
            names: &["to_xml"],
            signatures: &["to_xml(value STRUCT|VOID, options ANY = NULL)"],
            doc: "Formats a struct as an element, named `ROW` or by the option `rowTag`.",
            examples: &[(
                "to_xml(named_struct('_id', 7, '_VALUE', 'x'))",
                r#"<ROW id="7">x</ROW>"#,
            )],
            body: Body::Prepared(write::prepare, write::to_xml),
        },
        Function {
            names: &["schema_of_xml"],
            signatures: &["schema_of_xml(xml STRING, options ANY = NULL)"],
            doc: "Returns the type of an element, as text that `from_xml` takes for a schema.",
            examples: &[(
                r#"schema_of_xml('<r id="7"><n>4</n><n>5.5</n></r>')"#,
                "STRUCT<_id: BIGINT, n: ARRAY<DOUBLE>>",
            )],
            body: Body::Prepared(infer::prepare, infer::schema_of_xml),
        },
    ],
};
