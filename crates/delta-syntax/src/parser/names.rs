//! Names, aliases and the names of tables.

use delta_error::{ErrorClass, Result};

use super::Parser;
use crate::ast::{Alias, Ident};
use crate::lexer::TokenKind;
use crate::names::{FileFormat, TableName, quote_text};
use crate::quotes::unescape;

/// A part of a dotted name.
pub(crate) struct Part {
    pub ident: Ident,
    /// The kind of its token, which tells how it was quoted.
    pub(super) kind: TokenKind,
}

impl Parser<'_> {
    /// Parses a name without dots. As an extension, it may be in single quotes.
    pub(crate) fn ident(&mut self) -> Result<Ident> {
        let start = self.start();
        let Some(parts) = self.identifier_clause(true)? else { return Ok(self.part()?.ident) };
        match <[Part; 1]>::try_from(parts) {
            Ok([part]) => Ok(part.ident),
            Err(_) => Err(self.error_since(
                start,
                ErrorClass::IdentifierTooManyNameParts,
                "only a name without dots can stand here. Put a name with a dot in backticks",
            )),
        }
    }

    /// Parses a name like `a.b.c`. Stops before `.*`.
    pub(super) fn idents(&mut self) -> Result<Vec<Ident>> {
        Ok(self.parts()?.into_iter().map(|part| part.ident).collect())
    }

    /// Parses a name like `a.b.c` into one name with dots.
    pub(super) fn joined_ident(&mut self) -> Result<Ident> {
        let start = self.start();
        Ok(Ident { value: self.path()?.join("."), span: self.since(start) })
    }

    pub(crate) fn name(&mut self) -> Result<String> {
        Ok(self.ident()?.value)
    }

    /// Parses a name like `a.b.c` into its parts.
    pub(crate) fn path(&mut self) -> Result<Vec<String>> {
        Ok(self.parts()?.into_iter().map(|part| part.ident.value).collect())
    }

    pub(crate) fn parts(&mut self) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        loop {
            match self.identifier_clause(false)? {
                Some(given) => parts.extend(given),
                None => parts.push(self.part()?),
            }
            if self.is(1, "*") || !self.accept(".") {
                return Ok(parts);
            }
        }
    }

    fn part(&mut self) -> Result<Part> {
        let token = self.peek(0).filter(|token| token.is_name() || token.kind == TokenKind::Text);
        let token = token.ok_or_else(|| self.expected(&["a name"]))?;
        let kind = token.kind;
        let span = token.range.clone().into();
        let value =
            if kind == TokenKind::Text { self.string_value(token) } else { self.name_at(self.at) };
        self.skip(1);
        Ok(Part { ident: Ident { value, span }, kind })
    }

    /// Returns the name that the token at `index` stands for.
    pub(super) fn name_at(&self, index: usize) -> String {
        let token = &self.tokens[index];
        let neighbors = [index.wrapping_sub(1), index + 1].map(|index| self.tokens.get(index));
        let is_dotted = neighbors.into_iter().flatten().any(|neighbor| neighbor.text == ".");
        if token.is_double_quoted() && self.quotes.are_strings() && !is_dotted {
            unescape(token.content(), '"')
        } else {
            token.unquoted()
        }
    }

    /// Parses the alias of a column, if one is next.
    pub(super) fn column_alias(&mut self) -> Result<Option<Ident>> {
        let is_implicit =
            self.is_kind(0, TokenKind::Text) || (self.is_name(0) && !self.starts_clause(0));
        (self.accept("AS") || is_implicit).then(|| self.alias_name()).transpose()
    }

    /// Parses the alias of a relation, if one is next.
    pub(super) fn table_alias(&mut self) -> Result<Option<Alias>> {
        // Before a list of columns, AS is the alias itself.
        if !self.is(1, "(") && self.accept("AS") {
            if self.is_join_word(0) && !self.is_old_view {
                return Err(self.expected(&["an alias"]).with_advice("Put this word in backticks"));
            }
        } else if !self.is_table_alias(0) && !self.is_kind(0, TokenKind::Text) {
            return Ok(None);
        }
        let name = self.alias_name()?;
        let columns =
            if self.is(0, "(") { self.bracketed(Self::renamed_column)? } else { Vec::new() };
        Ok(Some(Alias { name, columns }))
    }

    /// Parses a name in the column list of an alias or a CTE. In an old view, a type without any
    /// effect may follow.
    pub(super) fn renamed_column(&mut self) -> Result<Ident> {
        let name = self.ident()?;
        if self.is_old_view && self.is_name(0) {
            self.data_type()?;
        }
        Ok(name)
    }

    pub(super) fn alias_name(&mut self) -> Result<Ident> {
        let start = self.start();
        let name = self.ident()?;
        self.refuse_hyphens(start).map(|()| name)
    }

    /// Fails if the name that began at the byte offset `start` goes on with a hyphen.
    fn refuse_hyphens(&mut self, start: usize) -> Result<()> {
        let end = self.end;
        while self.is(0, "-") && self.is_name(1) {
            self.skip(2);
        }
        if self.end == end {
            return Ok(());
        }
        let name = &self.sql[start..self.end];
        let message =
            format!("syntax error: the name `{name}` has a hyphen, so it needs backticks");
        Err(self.error_since(start, ErrorClass::InvalidIdentifier, &message))
    }

    pub(crate) fn table_name(&mut self) -> Result<TableName> {
        let start = self.start();
        let first = self.at;
        let parts = self.parts()?;
        self.refuse_hyphens(start)?;
        // Only here does a string in IDENTIFIER's text stand for a path, and not for a name.
        if let ([path], Some((_, written))) = (&parts[..], self.replacements.get_mut(&first))
            && path.kind == TokenKind::Text
        {
            *written = quote_text(&path.ident.value);
        }
        self.table_of(&parts, start)
    }

    /// Returns the table that `parts` name, which began at the byte offset `start`.
    pub(crate) fn table_of(&self, parts: &[Part], start: usize) -> Result<TableName> {
        let value = |part: &Part| part.ident.value.clone();
        match parts {
            [path] if path.kind == TokenKind::Text => {
                Ok(TableName::Path { format: None, path: value(path) })
            }
            [name] => Ok(TableName::bare(value(name))),
            [prefix, path]
                if matches!(path.kind, TokenKind::Text | TokenKind::QuotedName)
                    && let Some(format) = FileFormat::of_prefix(&prefix.ident.value) =>
            {
                Ok(TableName::Path { format: Some(format), path: value(path) })
            }
            [catalog @ .., schema, name] if catalog.len() <= 1 => Ok(TableName::Named {
                catalog: catalog.first().map(value),
                schema: Some(value(schema)),
                name: value(name),
            }),
            _ => {
                let name = parts.iter().map(value).collect::<Vec<_>>().join(".");
                let message = format!(
                    "`{name}` is not a table's name. Write t, schema.t, catalog.schema.t, delta.`path` or 'path'"
                );
                Err(self.error_since(start, ErrorClass::InvalidIdentifier, &message))
            }
        }
    }
}
