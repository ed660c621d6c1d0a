//! The state of resolving one query. The modules for each part of the syntax add its methods.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use arrow::datatypes::Field;
use datafusion::common::Column;
use delta_error::{Error, ErrorClass, Place, Result};
use delta_spark::{Context, Type, Typed};
use delta_syntax::ast::{Expr, Span};

use crate::options::Options;
use crate::tables::OpenTables;

/// The metadata key under which a scan gives a column's declared type, such as `char(5)`.
const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

/// How many characters of the user's name a column's unique name starts with, for EXPLAIN.
const MAX_HINT_LENGTH: usize = 30;

/// How many calls of SQL functions a query may expand. Functions that each call the next one twice
/// would otherwise take exponential time.
const MAX_EXPANSIONS: usize = 10_000;

pub(crate) struct Resolver<'a> {
    pub cx: &'a Context<'a>,
    pub tables: &'a OpenTables<'a>,
    pub options: &'a Options,
    /// The length of each CHAR column, to which what it is compared with gets padded.
    pub char_lengths: RefCell<HashMap<Column, usize>>,

    /// The names that were made up for columns without an alias.
    pub made_up_names: RefCell<HashSet<String>>,
    /// Whether the expression being resolved is part of a column's name, and so gets a note.
    pub is_naming: Cell<bool>,
    pub notes: RefCell<HashMap<(usize, usize), Note>>,

    /// The call of the SQL function whose body this resolves.
    pub frame: Option<&'a Frame<'a>>,
    /// How many calls of SQL functions the whole query has expanded.
    pub expansions: Rc<Cell<usize>>,
}

/// A call of a SQL function, as its body sees it.
pub(crate) struct Frame<'a> {
    /// The function's name, which may stand before those of its parameters.
    pub function: &'a str,
    pub arguments: &'a [BoundArgument],
    /// How many subqueries enclose the call.
    pub depth: usize,
}

/// The value of a parameter of a SQL function.
#[derive(Clone)]
pub(crate) struct BoundArgument {
    pub name: String,
    pub value: Typed,
    /// How many expansions each use of it counts as.
    pub cost: usize,
}

/// What a column's name needs to know of a part of its expression.
pub(crate) struct Note {
    pub ty: Type,
    /// For a subquery, the columns that it reads from outside.
    pub outer_columns: Vec<Column>,
}

impl Note {
    /// Returns the key of an expression's note. It is the place, since the resolver copies parts
    /// of a query.
    pub(crate) fn key(expr: &Expr) -> (usize, usize) {
        (expr.span.start, expr.span.end)
    }
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(cx: &'a Context<'a>, tables: &'a OpenTables, options: &'a Options) -> Self {
        Self {
            cx,
            tables,
            options,
            char_lengths: RefCell::default(),

            made_up_names: RefCell::default(),
            is_naming: false.into(),
            notes: RefCell::default(),

            frame: None,
            expansions: Rc::default(),
        }
    }

    /// Counts expansions of SQL functions towards their limit.
    pub(crate) fn spend(&self, expansions: usize) -> Result<()> {
        self.expansions.set(self.expansions.get() + expansions);
        if self.expansions.get() <= MAX_EXPANSIONS {
            return Ok(());
        }
        let message = format!(
            "a query can call SQL functions {MAX_EXPANSIONS} times, with the calls inside of them. \
             Select some results in a subquery first"
        );
        Err(Error::new(ErrorClass::ExceedStatementLimit, message))
    }

    /// Returns a column that no plan of the query has yet.
    pub(crate) fn fresh(&self, hint: &str) -> Column {
        let hint = hint.split('#').next().unwrap_or_default();
        let hint: String = hint.chars().take(MAX_HINT_LENGTH).collect();
        Column::new_unqualified(format!("{hint}#{}", self.cx.next_id()))
    }

    pub(crate) fn note_char_length(&self, column: &Column, field: &Field) {
        let declared = field.metadata().get(DECLARED_TYPE);
        let length = declared.and_then(|ty| ty.strip_prefix("char(")?.strip_suffix(')'));
        if let Some(length) = length.and_then(|digits| digits.parse().ok()) {
            self.char_lengths.borrow_mut().insert(column.clone(), length);
        }
    }

    /// Notes that `copy` is `original` under another name.
    pub(crate) fn note_copy(&self, original: &Column, copy: &Column) {
        let mut lengths = self.char_lengths.borrow_mut();
        if let Some(&length) = lengths.get(original) {
            lengths.insert(copy.clone(), length);
        }
    }
}

/// Returns a function that points an error at `span`, unless it already points at a part of that.
pub(crate) fn at(span: Span) -> impl Fn(Error) -> Error {
    move |error| match (error.place(), span.place()) {
        (Place::Span(_), _) | (_, Place::Unknown) => error,
        (_, place) => error.at(place),
    }
}

/// Returns a function that gives an error of the class `from` the class `to`.
pub(crate) fn reclassed(from: ErrorClass, to: ErrorClass) -> impl Fn(Error) -> Error {
    move |error| {
        if error.class() == from { Error::new(to, &error).at(error.place().clone()) } else { error }
    }
}
