//! `schema_of_xml`.

use arrow::array::ArrayRef;
use delta_error::{Error, Result};
use delta_log::same_name;

use super::document::{Document, NodeKind};
use super::read::Rules;
use crate::builtins::formats::inference::{describe_all, merge, sorted_struct, tidy};
use crate::builtins::formats::options::Options;
use crate::builtins::formats::parsing::{self, Times};
use crate::builtins::formats::records::Mode;
use crate::expression::Batch;
use crate::registry::Call;
use crate::types::{StructField, Type};

const MAX_DEPTH: usize = 100;

pub(super) fn prepare(call: &mut Call) -> Result<Type> {
    Options::prepare(call).map(|_| Type::String)
}

pub(super) fn schema_of_xml(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let inference = Inference {
        rules: Rules::new(&options, Times::new(&options, |ty| *ty != Type::TimestampNtz)?)?,
        infers_values: options.flag("inferSchema", true)?,
        prefers_decimal: options.flag("prefersDecimal", false)?,
        prefers_date: options.flag("preferDate", true)?,
    };
    let mode = Mode::new(&options, &Type::Null)?;
    describe_all(batch, |text| {
        let document = Document::parse(text);
        // Spark does not read beyond the outermost element.
        if !document.has_whole_element() {
            if !mode.fails_fast {
                return Ok(Type::structure([(Mode::corrupt_name(&options), Type::String)]));
            }
            document.check(text)?;
        }
        let fields = inference.fields(&document, document.element().unwrap_or_default(), 0)?;
        Ok(tidy(sorted_struct(fields), false).unwrap_or(Type::Struct(Vec::new())))
    })
}

struct Inference<'a> {
    rules: Rules<'a>,
    infers_values: bool,
    prefers_decimal: bool,
    prefers_date: bool,
}

impl Inference<'_> {
    /// Returns a field for each name among an element's attributes and children, and for its text.
    fn fields(
        &self,
        document: &Document,
        element: usize,
        depth: usize,
    ) -> Result<Vec<StructField>> {
        if depth > MAX_DEPTH {
            return Err(Error::unsupported("the schema of XML that is more than 100 levels deep"));
        }
        let mut fields = Vec::new();
        for (name, text) in self.rules.attributes(document, element) {
            self.add(&mut fields, &name, self.value(text));
        }
        for index in document.children(element) {
            let node = &document.nodes[index];
            if node.kind == NodeKind::Element {
                let mut own = self.fields(document, index, depth + 1)?;
                let ty = match &own[..] {
                    [] => Type::Null,
                    [only] if only.name == self.rules.value_tag && !only.ty.is_nested() => {
                        own.remove(0).ty
                    }
                    _ => sorted_struct(own),
                };
                self.add(&mut fields, self.rules.name(node), ty);
            } else if node.kind == NodeKind::Text && !node.is_blank() {
                self.add(&mut fields, self.rules.value_tag, self.value(&node.value));
            }
        }
        Ok(fields)
    }

    /// Adds a field. One that is there already becomes an array.
    fn add(&self, fields: &mut Vec<StructField>, name: &str, ty: Type) {
        let Some(field) = fields.iter_mut().find(|field| same_name(&field.name, name)) else {
            return fields.push(StructField { name: name.to_owned(), ty });
        };
        field.ty = Type::array(match std::mem::replace(&mut field.ty, Type::Null) {
            Type::Array(element) => self.common(*element, ty),
            single => self.common(single, ty),
        });
    }

    /// Merges two types. A single value fits into an array, and a plain one into a struct's text.
    fn common(&self, left: Type, right: Type) -> Type {
        merge(left, right, &|left, right| match (left, right) {
            (Type::Array(element), other) | (other, Type::Array(element)) => {
                Type::array(self.common(*element, other))
            }
            (fields @ Type::Struct(_), plain) | (plain, fields @ Type::Struct(_)) => {
                self.common(fields, Type::structure([(self.rules.value_tag, plain)]))
            }
            _ => Type::String,
        })
    }

    fn value(&self, text: &str) -> Type {
        let text = self.rules.trim(text);
        let is_number = text
            .trim_start_matches(['+', '-'])
            .starts_with(|first: char| first.is_ascii_digit() || first == '.')
            && !text.ends_with(['d', 'D', 'f', 'F']);
        let is_time = |ty| self.rules.times.parse(text, &ty).is_some();
        match text {
            _ if !self.infers_values => Type::String,
            "" => Type::Null,
            _ if text.parse::<i64>().is_ok() => Type::BigInt,
            _ if self.prefers_decimal
                && let Some(ty) = parsing::decimal_type(text) =>
            {
                ty
            }
            _ if is_number && parsing::float(text, &Type::Double).is_some() => Type::Double,
            _ if parsing::boolean(text).is_some() => Type::Boolean,
            _ if self.prefers_date && is_time(Type::Date) => Type::Date,
            _ if is_time(Type::Timestamp) => Type::Timestamp,
            _ => Type::String,
        }
    }
}
