//! Functions on JSON text.

mod extract;
mod infer;
mod read;
mod write;

use super::options::Options;
use crate::convert::json::Syntax;
use crate::expression::Kernel;
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "JSON",
    kind: Kind::Scalar,
    kernels: &[READ],
    functions: &[
        Function {
            names: &["from_json"],
            signatures: &["from_json(json STRING, schema ANY, options ANY = NULL)"],
            doc: "Parses `json` to the struct, array, map or variant that the constant `schema` \
                  describes. What is malformed or has another type becomes NULL, or is an error \
                  with the option `mode` set to FAILFAST. A field named `_corrupt_record` gets \
                  the text of such a record. `options` is a map of Spark's options for JSON.",
            examples: &[
                (
                    r#"from_json('{"id": 7, "tags": ["x"]}', 'id INT, tags ARRAY<STRING>')"#,
                    "{7, [x]}",
                ),
                (r#"from_json('{"id": "seven", "n": 2}', 'id INT, n INT')"#, "{null, 2}"),
                ("from_json('{', 'id INT, _corrupt_record STRING')", "{null, {}"),
                (
                    r#"from_json('{"on": "9.4.2031"}', 'on DATE', map('dateFormat', 'd.M.yyyy'))"#,
                    "{2031-04-09}",
                ),
            ],
            body: Body::Build(read::plan),
        },
        Function {
            names: &["to_json"],
            signatures: &["to_json(value ANY, options ANY = NULL)"],
            doc: "Formats a struct, array, map or variant as JSON. A struct's NULL fields are left \
                  out, unless the option `ignoreNullFields` is false.",
            examples: &[
                (
                    "to_json(named_struct('id', 7, 'note', NULL, 'at', array(1.50)))",
                    r#"{"id":7,"at":[1.50]}"#,
                ),
                ("to_json(array(DATE '2031-04-09'), map('dateFormat', 'd.M.'))", r#"["9.4."]"#),
            ],
            body: Body::Prepared(write::prepare, write::to_json),
        },
        Function {
            names: &["schema_of_json"],
            signatures: &["schema_of_json(json STRING, options ANY = NULL)"],
            doc: "Returns the type of `json`, as text that `from_json` takes for a schema.",
            examples: &[(
                r#"schema_of_json('{"n": [1, 2.5], "first name": null}')"#,
                "STRUCT<`first name`: STRING, n: ARRAY<DOUBLE>>",
            )],
            body: Body::Prepared(infer::prepare, infer::schema_of_json),
        },
        Function {
            names: &["get_json_object"],
            signatures: &["get_json_object(json STRING, path STRING) -> STRING"],
            doc: "Returns the part of `json` at `path`, which is `$` followed by steps such as \
                  `.key`, `['key']`, `[0]`, and `[*]` for all elements. A string loses its quotes. \
                  The result is NULL if there is no such part, or either argument is malformed.",
            examples: &[
                (r#"get_json_object('{"geo": {"city": "Oslo"}}', '$.geo.city')"#, "Oslo"),
                (r#"get_json_object('[{"n": 4}, {}, {"n": 6}]', '$[*].n')"#, "[4,6]"),
            ],
            body: Body::Kernel(extract::get_json_object),
        },
        Function {
            names: &["json_array_length"],
            signatures: &["json_array_length(json STRING) -> INT"],
            doc: "Returns the number of elements of a JSON array, or NULL for any other text.",
            examples: &[("json_array_length('[7, [8, 9]]')", "2")],
            body: Body::Kernel(extract::array_length),
        },
        Function {
            names: &["json_object_keys"],
            signatures: &["json_object_keys(json STRING) -> ARRAY<STRING>"],
            doc: "Returns the keys of a JSON object in their order, or NULL for any other text.",
            examples: &[(r#"json_object_keys('{"y": {"z": 1}, "x": 2}')"#, "[y, x]")],
            body: Body::Kernel(extract::object_keys),
        },
    ],
};

pub(super) const GENERATORS: Family = Family {
    title: "JSON",
    kind: Kind::Generator,
    kernels: &[],
    functions: &[Function {
        names: &["json_tuple"],
        signatures: &["json_tuple(json ANY, key ANY, keys ANY...)"],
        doc: "Returns one row with the values of the given keys in a JSON object, as strings in \
              the columns `c0`, `c1` and so on.",
        examples: &[(r#"SELECT json_tuple('{"x": [1], "y": "b"}', 'y', 'x')"#, "b, [1]")],
        body: Body::Prepared(extract::prepare_tuple, extract::tuple),
    }],
};

pub(super) const AGGREGATES: Family = Family {
    title: "JSON",
    kind: Kind::Aggregate,
    kernels: &[infer::TYPES, infer::DESCRIBE],
    functions: &[Function {
        names: &["schema_of_json_agg"],
        signatures: &["schema_of_json_agg(json STRING, options ANY = NULL)"],
        doc: "Returns the type that holds all values of `json`, like `schema_of_json`. Values \
              that have no common type are STRING.",
        examples: &[(
            r#"SELECT schema_of_json_agg(j) FROM VALUES ('{"n":1}'), ('{"m":[2],"n":0.5}') t(j)"#,
            "STRUCT<m: ARRAY<BIGINT>, n: DOUBLE>",
        )],
        body: Body::Build(infer::plan_aggregate),
    }],
};

const READ: Kernel = Kernel::new("from_json", read::from_json);

fn syntax(options: &Options) -> delta_error::Result<Syntax> {
    Ok(Syntax {
        single_quotes: options.flag("allowSingleQuotes", true)?,
        control_characters: options.flag("allowUnquotedControlChars", false)?,
        comments: options.flag("allowComments", false)?,
        unquoted_keys: options.flag("allowUnquotedFieldNames", false)?,
        leading_zeros: options.flag("allowNumericLeadingZeros", false)?,
        non_numbers: options.flag("allowNonNumericNumbers", true)?,
        any_escape: options.flag("allowBackslashEscapingAnyCharacter", false)?,
    })
}
