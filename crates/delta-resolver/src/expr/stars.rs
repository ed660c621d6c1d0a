//! Expands `*`, `t.*` and `s.*`.

use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_spark::{Type, Typed};
use delta_syntax::ast::{self, Ident, Star};

use super::unresolved::unresolved;
use crate::resolver::Resolver;
use crate::rows::{Attribute, Visibility};
use crate::scope::Scope;

/// One of the columns that a star stands for.
pub(crate) struct Expanded {
    pub name: String,
    pub value: Typed,
    /// The attribute of the query's input, if the column is just that.
    pub source: Option<Attribute>,
}

/// Returns the attributes that a star with this qualifier stands for.
fn selected<'a>(qualifier: &[Ident], attributes: &'a [Attribute]) -> Vec<&'a Attribute> {
    let with = |visibility| {
        let matches = move |own: &&Attribute| own.visibility == visibility;
        attributes.iter().filter(matches).filter(|own| own.has_qualifier(qualifier))
    };
    let keys = with(Visibility::Qualified).filter(|_| !qualifier.is_empty());
    keys.chain(with(Visibility::Visible)).collect()
}

impl Resolver<'_> {
    pub(crate) fn star(&self, star: &Star, scope: &Scope) -> Result<Vec<Expanded>> {
        let Star { qualifier, except, replace } = star;
        let mut columns = self.star_columns(qualifier, scope)?;
        let mut dropped = Vec::new();
        for path in except {
            let (position, fields) = self.position_among(path, &columns)?;
            dropped.push((position, fields));
        }
        for (value, name) in replace {
            let position = match self.position_among(std::slice::from_ref(name), &columns) {
                Err(_) if self.options.is_old_view => continue,
                found => found?.0,
            };
            columns[position].value = self.expr(value, scope)?;
            columns[position].source = None;
        }
        let mut kept = Vec::new();
        for (position, mut column) in columns.into_iter().enumerate() {
            let paths = dropped.iter().filter(|(own, _)| *own == position);
            let paths: Vec<_> = paths.map(|(_, fields)| *fields).collect();
            if let (Some(source), true) = (&column.source, paths.iter().all(|own| !own.is_empty()))
            {
                column.value = self.grouped(source, &[], scope)?.0;
            }
            column.source = column.source.filter(|_| paths.is_empty());
            if let Some(value) = self.without_fields(column.value, &paths)? {
                kept.push(Expanded { value, ..column });
            }
        }
        Ok(kept)
    }

    fn star_columns(&self, qualifier: &[Ident], scope: &Scope) -> Result<Vec<Expanded>> {
        let own = selected(qualifier, scope.columns);
        if qualifier.is_empty() || !own.is_empty() {
            let expand = |own: &Attribute| Expanded {
                name: own.name.clone(),
                value: own.value(),
                source: Some(own.clone()),
            };
            return Ok(own.into_iter().map(expand).collect());
        }
        let is_column = self.find(qualifier, scope.columns)?.is_some();
        let mut outer_scopes =
            std::iter::successors(scope.enclosing.outer, |own| own.enclosing.outer);
        let outer = outer_scopes.find(|own| !selected(qualifier, own.columns).is_empty());
        if let Some(outer) = outer.filter(|_| !is_column) {
            let expand = |own: &Attribute| {
                let value = self.outer_reference(self.grouped(own, &[], outer)?.0);
                Ok(Expanded { name: own.name.clone(), value, source: None })
            };
            return selected(qualifier, outer.columns).into_iter().map(expand).collect();
        }
        let name = qualifier.last().map_or("", |name| name.value.as_str());
        let neither = || {
            let tables = scope.columns.iter().filter_map(|own| own.qualifier.last());
            let structs = scope.columns.iter().filter(|own| matches!(own.ty, Type::Struct(_)));
            let known = tables.chain(structs.map(|own| &own.name)).map(String::as_str);
            let advice = suggestion(name, known.filter(|own| !own.eq_ignore_ascii_case(name)));
            let message =
                format!("`{name}.*` cannot be expanded: `{name}` is no table or struct{advice}");
            Error::new(ErrorClass::CannotResolveStarExpand, message)
        };
        let named = |path: Vec<Ident>, scope| self.expr(&ast::ExprKind::Name(path).into(), scope);
        let whole = named(qualifier.to_vec(), scope);
        // The fields of a struct may be keys of GROUP BY although the struct is none.
        let ungrouped = Scope { groups: None, ..*scope };
        let ty = match whole.as_ref() {
            Ok(whole) => whole.ty.clone(),
            Err(_) => match named(qualifier.to_vec(), &ungrouped) {
                Err(error) if error.class() == ErrorClass::UnresolvedColumn => {
                    return Err(neither());
                }
                value => value?.ty,
            },
        };
        let Type::Struct(fields) = &ty else { return Err(neither()) };
        let expand = |(index, field): (usize, &delta_spark::StructField)| {
            let value = match &whole {
                Ok(whole) => self.cx.field_at(whole.clone(), index)?,
                Err(_) => named([qualifier, &[Ident::new(&field.name)]].concat(), scope)?,
            };
            Ok(Expanded { name: field.name.clone(), value, source: None })
        };
        fields.iter().enumerate().map(expand).collect()
    }

    /// Returns which of `columns` a name in EXCEPT starts with, and the fields that follow.
    fn position_among<'n>(
        &self,
        path: &'n [Ident],
        columns: &[Expanded],
    ) -> Result<(usize, &'n [Ident])> {
        let attribute = |own: &Expanded| Attribute {
            qualifier: own.source.as_ref().map(|own| own.qualifier.clone()).unwrap_or_default(),
            ..Attribute::new(&own.name, self.fresh(""), Type::Null)
        };
        let attributes: Vec<_> = columns.iter().map(attribute).collect();
        let span = path.first().zip(path.last()).map(|(first, last)| first.span.to(last.span));
        let at = crate::resolver::at(span.unwrap_or_default());
        let found = self.find(path, &attributes).map_err(&at)?;
        let (found, fields) = found.ok_or_else(|| at(unresolved(path, attributes.iter())))?;
        let position = attributes.iter().position(|own| own.column == found.column);
        Ok((position.unwrap_or_default(), fields))
    }

    /// Returns `value` without the fields at `paths`, or `None` if a path is empty.
    fn without_fields(&self, value: Typed, paths: &[&[Ident]]) -> Result<Option<Typed>> {
        match paths {
            [] => return Ok(Some(value)),
            [[]] => return Ok(None),
            _ if paths.iter().any(|path| path.is_empty()) => {
                return Err(Error::new(
                    ErrorClass::ExceptOverlappingColumns,
                    "EXCEPT names a column twice, or a column and one of its fields",
                ));
            }
            _ => {}
        }
        for path in paths {
            self.cx
                .field(value.clone(), &path[0].value)
                .map_err(crate::resolver::at(path[0].span))?;
        }
        let Type::Struct(fields) = &value.ty else {
            return Err(Error::new(
                ErrorClass::ExceptNestedColumnInvalidType,
                format!("EXCEPT can leave out a field of a struct, but not of {}", value.ty),
            ));
        };
        let mut kept = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            let inner = paths.iter().filter(|path| path[0].is(&field.name));
            let inner: Vec<_> = inner.map(|path| &path[1..]).collect();
            let own = self.without_fields(self.cx.field_at(value.clone(), index)?, &inner)?;
            kept.extend(own.map(|own| (field.name.clone(), own)));
        }
        self.cx.structure(kept).map(Some)
    }
}
