//! Parses SQL text into a syntax tree: Spark queries, Delta Lake statements and pipeline
//! declarations.
//!
//! | Module | Job |
//! |---|---|
//! | `lexer`, `script` | Split text into tokens and statements, even if it is invalid SQL |
//! | `notebook` | Turn an exported notebook into a script |
//! | `variables`, `settings` | Substitute values for `:name` variables and `${name}` settings |
//! | `names`, `quotes` | Quote and unquote names and strings |
//! | [`ast`], `parser` | The tree of queries, expressions and types, and their grammar |
//! | `statements` | The tree and the grammar of statements |
//! | [`pipeline`] | Parse the declarations of a pipeline's file |
//! | `diagnosis` | Find the part of the text that an error is about |

pub mod ast;
mod diagnosis;
mod lexer;
mod names;
mod notebook;
mod parser;
pub mod pipeline;
mod quotes;
mod script;
mod settings;
mod statements;
mod variables;

pub use diagnosis::{explain_syntax, locate};
pub use lexer::{Token, TokenKind, code, keywords, tokens};
pub use names::{FileFormat, SchemaName, TableName, quote_name, quote_text};
pub use parser::{
    Constants, Markers, parse_data_type, parse_expr, parse_old_expr, parse_schema,
    parse_stored_expr, parse_table_name,
};
pub use quotes::{DOUBLE_QUOTED_NAMES, Quotes, check_text};
pub use script::{Script, ScriptStatement};
pub use settings::{SettingValue, bind_settings, paste_settings, setting_key};
pub use statements::{
    Action, AlterView, Alteration, Analyze, Attach, Cache, CatalogChange, Change, ChangeRows,
    CloneKind, CloneSource, Container, Convert, CopyInto, CopyTo, CreateFunction, CreateTable,
    CreateView, DescriptionChange, ExecuteImmediate, FunctionChange, GLOBAL_TEMP, IfExists, Insert,
    InsertColumns, InsertMode, Inspection, Maintenance, MergeClauses, Parsed, Predicate, QueryText,
    Restore, Rewrite, RoutineField, RoutineResult, SetClause, Statement, TIME_ZONE,
    TransactionControl, VariableAssignment, VariableChange, ViewQuery, When, WhenClause, Write,
    parse, parse_columns, parse_function_body, parse_in_session, parse_old_view, parse_query,
    parse_with, set_without_quotes,
};
pub use variables::{Bound, bind_variables};
