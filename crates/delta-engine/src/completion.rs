//! Tab completion: suggests words for the cursor position in an unfinished statement.

use delta_log::{Progress, Properties, same_name};
use delta_syntax::{
    QueryText, SchemaName, Token, TokenKind, code, keywords, parse_table_name, quote_name,
};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::bind::TABLE_FUNCTIONS;
use crate::commands::new_binder;
use crate::session::Session;
use crate::state::{StatementContext, settings};

/// The keywords that a table name follows.
const BEFORE_TABLES: [&str; 20] = [
    "FROM",
    "JOIN",
    "INTO",
    "UPDATE",
    "TABLE",
    "USING",
    "DESCRIBE",
    "DESC",
    "HISTORY",
    "DETAIL",
    "HEALTH",
    "OPTIMIZE",
    "VACUUM",
    "RESTORE",
    "SUMMARIZE",
    "CHECKPOINT",
    "OVERWRITE",
    "PARTITIONS",
    "TBLPROPERTIES",
    "VIEW",
];

/// The most tables that one completion opens to find column names.
const MAX_TABLES: usize = 8;

const MAX_FILES: usize = 8;

/// The candidates for completing the word at a cursor.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Completion {
    /// The byte offset where the word starts. A candidate replaces the text from there to the
    /// cursor.
    pub start: usize,
    /// The possible replacements, in alphabetical order.
    pub candidates: Vec<String>,
    /// Whether the word is a file path. The caller must complete paths itself.
    pub is_path: bool,
}

impl Session {
    /// Returns the keywords, functions, tables, columns, properties or settings that could complete
    /// the word ending at the byte offset `cursor`. Tables that cannot be read contribute no
    /// columns.
    pub fn complete<'a>(&'a self, text: &'a str, cursor: usize) -> BoxFuture<'a, Completion> {
        // Boxed, so that the future is compiled once, here, and not in each crate that awaits it.
        async move {
        let Some(typed) = text.get(..cursor) else { return Completion::default() };
        let mut context = self.begin_statement(Progress::default());
        context.max_sample_files = Some(MAX_FILES);
        let mut before = code(typed);
        let first = before.iter().rposition(|token| token.text == ";").map_or(0, |at| at + 1);
        before.drain(..first);
        let word =
            before.pop_if(|last| last.is_open || (last.range.end == cursor && last.is_name()));
        let mut start = word.as_ref().map_or(cursor, |word| word.range.start);
        let from = before.first().map_or(start, |first| first.range.start);
        let statement: Vec<_> =
            code(&text[from..]).into_iter().take_while(|token| token.text != ";").collect();

        let has = |word: &str| before.iter().any(|token| token.is_any(&[word]));
        let is_property = has("TBLPROPERTIES")
            && before.last().is_some_and(|last| !last.is_any(&["TBLPROPERTIES", "="]));
        let is_setting =
            before.first().is_some_and(|head| head.is_any(&["SET", "RESET"])) && !has("=");
        let is_quoted = word.as_ref().is_some_and(|word| word.is_open);
        let candidates = if is_property || is_setting {
            start = typed
                .trim_end_matches(|last: char| last.is_alphanumeric() || "._".contains(last))
                .len();
            if is_property {
                Properties::settable().map(str::to_owned).collect()
            } else {
                settings::names(&context.session)
            }
        } else if word.as_ref().is_some_and(|word| word.kind == TokenKind::Text)
            || (is_quoted
                && matches!(&before[..], [.., format, dot] if dot.text == "." && format.is_any(&["delta", "parquet", "csv", "json"])))
        {
            return Completion { start: start + 1, candidates: Vec::new(), is_path: true };
        } else {
            let is_lower =
                word.as_ref().is_some_and(|word| word.text.chars().any(char::is_lowercase));
            names(&context, &before, &statement, is_lower, word.is_some()).await
        };
        let prefix = typed[start..].trim_start_matches(['`', '"']).to_lowercase();
        let mut candidates: Vec<_> = candidates
            .into_iter()
            .filter(|name| name.trim_start_matches('`').to_lowercase().starts_with(&prefix))
            .collect();
        candidates.sort_by_cached_key(|name| name.to_lowercase());
        candidates.dedup_by(|later, earlier| same_name(later, earlier));
        Completion { start, candidates, is_path: false }
}.boxed()
    }
}

async fn names(
    context: &StatementContext,
    before: &[Token<'_>],
    statement: &[Token<'_>],
    is_lower: bool,
    has_prefix: bool,
) -> Vec<String> {
    let words = keywords()
        .iter()
        .map(|word| if is_lower { word.to_lowercase() } else { (*word).to_owned() });
    match before {
        [] => words.collect(),
        [.., owner, dot] if dot.text == "." => {
            let catalog = match before {
                [.., catalog, dot, _, _] if dot.text == "." => Some(catalog.unquoted()),
                _ => None,
            };
            let mut names =
                tables(context, Some(SchemaName { catalog, name: owner.unquoted() })).await;
            names.extend(schemas(context, Some(owner.content()), ".").await);
            names.extend(columns(context, statement, Some(owner.content())).await);
            names
        }
        [head, second, ..]
            if head.is_any(&["DESCRIBE", "DESC"]) && second.is_any(&["FUNCTION"]) =>
        {
            let all =
                delta_spark::function_names(context.state()).into_iter().chain(TABLE_FUNCTIONS);
            all.filter(|name| name.starts_with(char::is_alphabetic)).map(str::to_owned).collect()
        }
        [.., last] if last.is_any(&["USE", "SCHEMA"]) => schemas(context, None, "").await,
        [.., last] if last.is_any(&["CATALOG", "DETACH"]) => catalogs(context, "").await,
        [.., last]
            if last.is_any(&BEFORE_TABLES)
                || (last.is_any(&["IN"]) && before[0].is_any(&["SHOW"])) =>
        {
            let mut names = tables(context, None).await;
            names.extend(context.session.temporary_names(false).map(quote_name));
            names.extend(
                schemas(context, None, ".").await.into_iter().filter(|schema| schema != "default."),
            );
            names.extend(
                catalogs(context, ".").await.into_iter().filter(|own| own != "spark_catalog."),
            );
            if has_prefix && last.is_any(&["FROM", "JOIN"]) {
                names.extend(TABLE_FUNCTIONS.map(|name| format!("{name}(")));
            } else if has_prefix && last.is_any(&["DESCRIBE", "DESC"]) {
                names.extend(words.filter(|word| {
                    ["HISTORY", "DETAIL", "HEALTH", "EXTENDED", "FUNCTION"]
                        .contains(&&*word.to_uppercase())
                }));
            }
            names
        }
        [.., last] => {
            // After a name or a value comes a keyword or an operator, so suggest only keywords.
            let is_after_value =
                !matches!(last.kind, TokenKind::Keyword | TokenKind::Symbol) || last.text == ")";
            if is_after_value {
                return words.collect();
            }
            let mut names = columns(context, statement, None).await;
            if has_prefix {
                names.extend(words);
                let functions = new_binder(context).function_names().await;
                names.extend(functions.iter().map(|name| format!("{}(", quote_name(name))));
                names.extend(
                    context.session.declared.values().all().keys().map(|own| quote_name(own)),
                );
                names.extend(
                    delta_spark::function_names(context.state())
                        .into_iter()
                        .filter(|name| name.starts_with(char::is_alphabetic))
                        .map(|name| format!("{name}(")),
                );
            }
            names
        }
    }
}

async fn catalogs(context: &StatementContext, suffix: &str) -> Vec<String> {
    let names = context.catalogs().names().await.unwrap_or_default();
    names.iter().map(|name| quote_name(name) + suffix).collect()
}

async fn schemas(context: &StatementContext, catalog: Option<&str>, suffix: &str) -> Vec<String> {
    let names = async { new_binder(context).catalog(catalog).await?.schemas().await };
    names.await.unwrap_or_default().iter().map(|name| quote_name(name) + suffix).collect()
}

async fn tables(context: &StatementContext, schema: Option<SchemaName>) -> Vec<String> {
    let objects = async {
        let (catalog, schema) = new_binder(context).schema(schema.as_ref()).await?;
        catalog.list(&schema).await
    };
    objects.await.unwrap_or_default().iter().map(|(name, _)| quote_name(name)).collect()
}

/// Returns the column names of the tables in `statement`. If the user has typed `owner.`, returns
/// only the columns of the table with that name or alias, and the fields of the struct column with
/// that name.
async fn columns(
    context: &StatementContext,
    statement: &[Token<'_>],
    owner: Option<&str>,
) -> Vec<String> {
    let mut names = Vec::new();
    let mut opened = 0;
    let mut is_in_from = false;
    for (at, token) in statement.iter().enumerate() {
        is_in_from = token.is_any(&["FROM"])
            || (is_in_from && !token.is_any(&["WHERE", "BY", "SELECT", "ON"]));
        let (table, rest) = match &statement[at + 1..] {
            _ if !(token.is_any(&BEFORE_TABLES) || (is_in_from && token.text == ","))
                || opened == MAX_TABLES =>
            {
                continue;
            }
            [catalog, dot, schema, second, name, rest @ ..]
                if dot.text == "." && second.text == "." =>
            {
                (format!("{}.{}.{}", catalog.text, schema.text, name.text), rest)
            }
            [schema, dot, name, rest @ ..] if dot.text == "." => {
                (format!("{}.{}", schema.text, name.text), rest)
            }
            [name, rest @ ..] => (name.text.to_owned(), rest),
            [] => continue,
        };
        let table = parse_table_name(&table);
        let binder = &mut new_binder(context);
        let Ok(query) = binder.query(&QueryText::all_of(&table)).await else { continue };
        opened += 1;
        let alias = rest.iter().find(|token| !token.is_any(&["AS"])).map(Token::content);
        let is_owner = |name: &str| owner.is_none_or(|owner| same_name(owner, name));
        for field in query.schema().fields() {
            if is_owner(table.default_alias()) || alias.is_some_and(is_owner) {
                names.push(quote_name(field.name()));
            } else if let arrow::datatypes::DataType::Struct(members) = field.data_type()
                && is_owner(field.name())
            {
                names.extend(members.iter().map(|member| quote_name(member.name())));
            }
        }
    }
    names
}
