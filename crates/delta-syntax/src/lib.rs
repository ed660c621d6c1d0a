//! Parses SQL text into a syntax tree: Spark queries, Delta Lake statements and pipeline
//! declarations.
//!
//! | Module | Job |
//! |---|---|
//! | `lexer`, `script` | Split text into tokens and statements, even if it is invalid SQL |
//! | `variables` | Substitute values for `:name` variables |
//! | `dialect` | Make sqlparser read Spark's literals, quotes and operators |
//! | `statements` | Parse a statement. Queries and expressions are left to sqlparser |
//! | [`pipeline`] | Parse the declarations of a pipeline's file |
//! | `diagnosis` | Find the part of the text that an error is about |

pub mod ast;
mod diagnosis;
mod dialect;
mod lexer;
mod names;
pub mod pipeline;
mod script;
mod statements;
mod variables;
mod walk;

pub use diagnosis::{explain_syntax, locate};
pub use dialect::quotes::{DOUBLE_QUOTED_NAMES, Quotes, check_text};
pub use dialect::tokens::EMBEDDED_QUOTE;
pub use lexer::{Token, TokenKind, code, keywords, tokens};
pub use names::{FileFormat, TableName, quote_name, quote_text};
pub use script::{Script, ScriptStatement};
pub use statements::{
    Action, Alteration, COPIED_FILES, CatalogChange, Change, ChangeRows, CloneSource, Convert,
    CopyInto, CopyTo, CreateTable, CreateView, IfExists, Insert, InsertColumns, InsertMode,
    Inspection, Maintenance, MergeClauses, Parsed, Predicate, QueryText, Restore, Rewrite,
    SetClause, Statement, TIME_ZONE, When, WhenClause, Write, parse, parse_columns, parse_expr,
    parse_query, parse_stored_expr, parse_table_name, parse_type, parse_with,
};
pub use variables::{Bound, bind_variables};
pub use walk::{walk, walk_expressions, walk_expressions_mut, walk_mut};
