//! Case-insensitive name resolution. Every occurrence of a name in a query is rewritten to the
//! letter case in which the name was first seen.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, ObjectNamePart, OneOrManyWithParens, Query, Select,
    SelectItem, SelectItemQualifiedWildcardKind, TableAlias, TableFactor, VisitorMut,
    WildcardAdditionalOptions,
};
use delta_syntax::walk_mut;

#[derive(Default)]
pub(super) struct NameResolver(HashMap<String, String>);

impl NameResolver {
    /// Returns `name` in the letter case in which it was first seen, and records it if it is new.
    pub(super) fn resolve(&mut self, name: &str) -> String {
        self.0.entry(name.to_lowercase()).or_insert_with(|| name.to_owned()).clone()
    }

    pub(super) fn apply(&mut self, query: &mut Query) {
        let ControlFlow::Continue(()) = walk_mut(query, self);
    }

    fn idents<'a>(&mut self, idents: impl IntoIterator<Item = &'a mut Ident>) {
        for ident in idents {
            ident.value = self.resolve(&ident.value);
            // Quote the name, because DataFusion lowercases some unquoted names regardless of its
            // settings.
            ident.quote_style = Some('`');
        }
    }

    fn object(&mut self, name: &mut ObjectName) {
        for part in &mut name.0 {
            if let ObjectNamePart::Identifier(ident) = part {
                self.idents([ident]);
            }
        }
    }

    fn alias(&mut self, alias: &mut TableAlias) {
        self.idents(
            [&mut alias.name]
                .into_iter()
                .chain(alias.columns.iter_mut().map(|column| &mut column.name)),
        );
    }

    fn wildcard(&mut self, options: &mut WildcardAdditionalOptions) {
        if let Some(except) = &mut options.opt_except {
            self.idents(
                [&mut except.first_element].into_iter().chain(&mut except.additional_elements),
            );
        }
        match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => self.object(name),
            Some(ExcludeSelectItem::Multiple(names)) => {
                names.iter_mut().for_each(|name| self.object(name))
            }
            None => {}
        }
        self.idents(
            options
                .opt_replace
                .iter_mut()
                .flat_map(|replace| &mut replace.items)
                .map(|item| &mut item.column_name),
        );
    }
}

impl VisitorMut for NameResolver {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        query
            .with
            .iter_mut()
            .flat_map(|with| &mut with.cte_tables)
            .for_each(|cte| self.alias(&mut cte.alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => self.idents([alias]),
                SelectItem::ExprWithAliases { aliases, .. } => self.idents(aliases),
                SelectItem::Wildcard(options) => self.wildcard(options),
                SelectItem::QualifiedWildcard(table, options) => {
                    if let SelectItemQualifiedWildcardKind::ObjectName(name) = table {
                        self.object(name);
                    }
                    self.wildcard(options);
                }
                SelectItem::UnnamedExpr(_) => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        let alias = match factor {
            TableFactor::Table { name, alias, .. } => {
                self.object(name);
                alias
            }

            TableFactor::Derived { alias, .. }
            | TableFactor::NestedJoin { alias, .. }
            | TableFactor::UNNEST { alias, .. } => alias,
            _ => &mut None,
        };
        if let Some(alias) = alias {
            self.alias(alias);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(ident) => self.idents([ident]),
            Expr::CompoundIdentifier(parts) => self.idents(parts),
            Expr::Lambda(lambda) => match &mut lambda.params {
                OneOrManyWithParens::One(parameter) => self.idents([&mut parameter.name]),
                OneOrManyWithParens::Many(parameters) => {
                    self.idents(parameters.iter_mut().map(|parameter| &mut parameter.name))
                }
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
