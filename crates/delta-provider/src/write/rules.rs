//! Converts and validates rows before they are written: types, defaults, NOT NULL, generated
//! columns and constraints.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::datum::apply_cmp;
use delta_error::ErrorClass;
use delta_log::{ColumnMapping, Field, TableState};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::columns::{self, Checks, position_in, rejected};
use super::identity::Counter;
use crate::column_path::ExprRef;
use crate::error::{Error, Result};

/// The maximum number of characters of a value that an error message shows.
const MAX_SHOWN: usize = 100;

/// Compiles the Spark SQL in a table's constraints, defaults and generated columns.
///
/// DataFusion's SQL differs from Spark's in ways that change results. So by default a write
/// understands only comparisons of columns with constants and with one another, NULL tests, IN,
/// BETWEEN, AND, OR and NOT, and refuses a table that needs more. `delta_engine::Session::compiler`
/// returns a compiler for the rest of Spark SQL.
pub trait SqlCompiler: fmt::Debug + Send + Sync {
    /// Compiles `sql` to an expression over `columns` that returns the type `result`.
    ///
    /// # Errors
    ///
    /// Fails if the SQL is invalid, or uses something that this compiler does not support.
    fn compile(
        &self,
        sql: &str,
        columns: &SchemaRef,
        result: &DataType,
    ) -> DataFusionResult<Arc<dyn PhysicalExpr>>;

    /// Returns the time zone for converting timestamps to dates and strings.
    fn time_zone(&self) -> &str {
        "UTC"
    }
}

/// The conversions and checks that a table applies to every inserted or updated row.
#[derive(Debug)]
pub(super) struct Rules {
    table: TableState,
    time_zone: String,
    /// The table's columns as queries see them.
    schema: SchemaRef,
    /// The table's Delta fields, in which each CHAR(n) or VARCHAR(n) string, however deeply nested,
    /// carries its own declared length.
    fields: Vec<Field>,
    /// The columns of `schema`, followed by the row id and commit version if the table has row
    /// tracking.
    stored_schema: SchemaRef,
    /// The position and expression of each generated column.
    generated: Vec<(usize, ExprRef)>,
    counters: Vec<Counter>,
    /// The default of each column. An evaluation error is reported only when that default is
    /// needed.
    defaults: Vec<Option<Result<ScalarValue, Arc<DataFusionError>>>>,
    computes_nulls: bool,
    /// The predicates that each row must satisfy, each with a description and an error class.
    checks: Vec<(String, ExprRef, ErrorClass)>,
}

impl Rules {
    /// Creates rules without compiling any SQL. Until [`Self::compile`] is called, they are only
    /// fit for copying existing rows.
    pub(super) fn new(table: &TableState, compiler: &dyn SqlCompiler) -> Self {
        let schema = table.schema().to_arrow(compiler.time_zone());
        let stored = schema.fields().iter().cloned().chain(tracking_fields(table));
        Self {
            table: table.clone(),
            stored_schema: Arc::new(ArrowSchema::new(stored.collect::<Vec<_>>())),
            counters: Vec::new(),
            defaults: Vec::new(),
            time_zone: compiler.time_zone().to_owned(),
            schema: Arc::new(schema),
            fields: table.schema().fields().iter().map(Field::with_lengths_on_strings).collect(),
            generated: Vec::new(),
            computes_nulls: false,
            checks: Vec::new(),
        }
    }

    /// Compiles the table's constraints, defaults and generated columns. With `computes_nulls`, a
    /// NULL in a generated column means that the value was omitted and must be computed.
    pub(super) fn compile(
        &mut self,
        compiler: &dyn SqlCompiler,
        computes_nulls: bool,
    ) -> Result<()> {
        let compile = |what: &str, sql: &str, result: &DataType| {
            compiler
                .compile(sql, &self.schema, result)
                .map_err(|source| Error::RuleUnusable { rule: what.to_owned(), source })
        };
        let constraints = self.table.metadata().properties.constraints();
        let constraints = constraints
            .map(|(name, sql)| (format!("the constraint `{name}` CHECK ({sql})"), sql.to_owned()));
        let invariants = self.table.schema().invariants()?.into_iter();
        let invariants =
            invariants.map(|(name, sql)| (format!("the invariant ({sql}) of `{name}`"), sql));
        for (what, sql) in constraints.chain(invariants) {
            let condition = compile(&what, &sql, &DataType::Boolean)?;
            self.checks.push((what, condition, ErrorClass::DeltaViolateConstraintWithValues));
        }
        for (index, field) in self.fields.iter().enumerate() {
            self.counters.extend(
                field.identity().map(|identity| Counter::new(index, field.name(), identity)),
            );
            let default = field.default_expression().map(|sql| {
                constant(compiler, sql, self.schema.field(index).data_type()).map_err(Arc::new)
            });
            self.defaults.push(default);
            let Some(sql) = field.generation_expression() else { continue };
            let what = format!("the column `{}` GENERATED ALWAYS AS ({sql})", field.name());
            let value = compile(&what, sql, self.schema.field(index).data_type())?;
            if collect_columns(&value)
                .iter()
                .any(|column| self.fields[column.index()].generation_expression().is_some())
            {
                return Err(Error::InvalidInput(format!(
                    "{what} uses a generated column. Use that column's expression instead"
                )));
            }
            self.generated.push((index, value));
        }
        self.computes_nulls = computes_nulls;
        Ok(())
    }

    /// Requires each new row to pass the condition of a REPLACE WHERE, whose text is `sql`.
    pub(super) fn require_replaced(&mut self, sql: &str, condition: ExprRef) {
        let class = ErrorClass::DeltaReplaceWhereMismatch;
        self.checks.push((format!("REPLACE WHERE {sql}"), condition, class));
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(super) fn stored_schema(&self) -> &SchemaRef {
        &self.stored_schema
    }

    /// Returns the default of the column at `index`, or `None` if the column declares no default.
    pub(super) fn default_of(&self, index: usize) -> Result<Option<ScalarValue>> {
        self.defaults.get(index).cloned().flatten().transpose().map_err(|source| {
            Error::RuleUnusable {
                rule: format!("the default of the column `{}`", self.fields[index].name()),
                source: DataFusionError::Shared(source),
            }
        })
    }

    /// Returns the position and last value of each identity column that has generated values.
    pub(super) fn identity_marks(&self) -> impl Iterator<Item = (usize, i64)> {
        self.counters.iter().filter_map(|counter| Some((counter.column, counter.mark()?)))
    }

    pub(super) fn time_zone(&self) -> &str {
        &self.time_zone
    }

    /// Fails if the input has a column that the table lacks, or one of a type that needs a cast.
    pub(super) fn check_input(&self, input: &ArrowSchema) -> Result<()> {
        let given = input.fields().iter().map(|field| Field::from_arrow(field));
        columns::check_fit(&given.collect::<Result<Vec<_>, _>>()?, &self.fields, "")
    }

    /// Converts existing rows to [`Self::stored_schema`], without checking constraints. Missing
    /// columns are filled with NULL.
    pub(super) fn conform_stored(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        if batch.schema_ref() == &self.stored_schema {
            return Ok(batch.clone());
        }
        let columns = self.stored_schema.fields().iter().enumerate().map(|(index, field)| {
            let values = given(batch, field)
                .unwrap_or_else(|| new_null_array(field.data_type(), batch.num_rows()));
            if index < self.fields.len() {
                self.convert(index, &values, Checks::None)
            } else {
                Ok(values)
            }
        });
        Ok(RecordBatch::try_new(Arc::clone(&self.stored_schema), columns.collect::<Result<_>>()?)?)
    }

    /// Converts `input` to the table's schema, fills in omitted values and checks all constraints.
    /// `is_new` marks the inserted rows; the other rows are updated ones.
    pub(super) fn apply(&self, input: &RecordBatch, is_new: &BooleanBuffer) -> Result<RecordBatch> {
        let is_generated = |index| self.generated.iter().any(|(generated, _)| *generated == index);
        let columns = (0..self.fields.len()).map(|index| {
            let field = self.schema.field(index);
            let mut values = match given(input, field) {
                Some(values) => values,
                None => match self.default_of(index)? {
                    Some(default) => default.to_array_of_size(input.num_rows())?,
                    None => new_null_array(field.data_type(), input.num_rows()),
                },
            };
            if let Some(counter) = self.counters.iter().find(|counter| counter.column == index) {
                values = counter.fill(&self.convert(index, &values, Checks::None)?, is_new)?;
            }
            self.convert(
                index,
                &values,
                if is_generated(index) { Checks::None } else { Checks::All },
            )
        });
        let mut batch =
            RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_>>()?)?;
        if !self.generated.is_empty() {
            let mut columns = batch.columns().to_vec();
            for (index, value) in &self.generated {
                let is_given =
                    position_in(input.schema_ref().fields(), self.fields[*index].name()).is_some();
                columns[*index] = self.generate(&batch, *index, value, is_given)?;
            }
            batch = RecordBatch::try_new(Arc::clone(&self.schema), columns)?;
        }
        for (what, condition, class) in &self.checks {
            if let Some(row) =
                first_not_true(&condition.evaluate(&batch)?.into_array(batch.num_rows())?)
            {
                return Err(Error::CheckFailed {
                    rule: what.clone(),
                    row: describe_row(&batch, condition, row),
                    class: *class,
                });
            }
        }
        Ok(batch)
    }

    fn convert(&self, index: usize, values: &ArrayRef, checks: Checks) -> Result<ArrayRef> {
        let is_partition = self.table.schema().partition_columns().contains(&index);
        let values =
            if is_partition { columns::without_empty(values)? } else { Arc::clone(values) };
        columns::convert(&values, &self.fields[index], self.schema.field(index).data_type(), checks)
    }

    /// Computes the generated column at `index`. If `is_given`, the input has that column too, and
    /// its values must equal the computed ones.
    fn generate(
        &self,
        batch: &RecordBatch,
        index: usize,
        value: &ExprRef,
        is_given: bool,
    ) -> Result<ArrayRef> {
        let computed = self.convert(
            index,
            &value.evaluate(batch)?.into_array(batch.num_rows())?,
            Checks::All,
        )?;
        if !is_given {
            return Ok(computed);
        }
        let mut given = Arc::clone(batch.column(index));
        if self.computes_nulls {
            given = zip(&is_null(&given)?, &computed, &given)?;
        }
        let [left, right] = [self.convert(index, &given, Checks::All)?, Arc::clone(&computed)]
            .map(ColumnarValue::Array);
        let Some(row) = first_not_true(
            &apply_cmp(Operator::IsNotDistinctFrom, &left, &right)?.into_array(batch.num_rows())?,
        ) else {
            return Ok(computed);
        };
        let field = &self.fields[index];
        Err(rejected(
            ErrorClass::DeltaViolateConstraintWithValues,
            field.name(),
            format!(
                "is generated as ({}), which gives {} and not {} for {}. Leave the column out to have it computed",
                field.generation_expression().unwrap_or_default(),
                shown(&computed, row),
                shown(&given, row),
                describe_row(batch, value, row),
            ),
        ))
    }
}

fn given(input: &RecordBatch, field: &ArrowField) -> Option<ArrayRef> {
    position_in(input.schema_ref().fields(), field.name())
        .map(|position| Arc::clone(input.column(position)))
}

/// The field ids that Iceberg reserves for a row's id and commit version. Iceberg readers refuse a
/// file in which only some columns have field ids.
const TRACKING_IDS: [i32; 2] = [i32::MAX - 107, i32::MAX - 108];

/// Returns the fields in which data files store row ids and commit versions, if the table has any.
pub(super) fn tracking_fields(table: &TableState) -> impl Iterator<Item = FieldRef> {
    let has_ids = table.schema().mapping() != ColumnMapping::None;
    table.tracking_columns().into_iter().flatten().zip(TRACKING_IDS).map(move |(name, id)| {
        let id = has_ids.then(|| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
        Arc::new(
            ArrowField::new(name, DataType::Int64, true).with_metadata(id.into_iter().collect()),
        )
    })
}

/// Evaluates a SQL expression that refers to no column.
pub(super) fn constant(
    compiler: &dyn SqlCompiler,
    sql: &str,
    result: &DataType,
) -> DataFusionResult<ScalarValue> {
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row =
        RecordBatch::try_new_with_options(Arc::new(ArrowSchema::empty()), Vec::new(), &one_row)?;
    ScalarValue::try_from_array(
        &compiler.compile(sql, row.schema_ref(), result)?.evaluate(&row)?.into_array(1)?,
        0,
    )
}

/// Returns the first row whose result is false or NULL. Unlike in standard SQL, NULL violates a
/// Delta constraint.
fn first_not_true(results: &ArrayRef) -> Option<usize> {
    let none = BooleanArray::new_null(results.len());
    let results = results.as_boolean_opt().unwrap_or(&none);
    (results.true_count() < results.len())
        .then(|| results.iter().position(|result| result != Some(true)))?
}

fn describe_row(batch: &RecordBatch, expr: &ExprRef, row: usize) -> String {
    let mut columns: Vec<_> = collect_columns(expr).into_iter().collect();
    columns.sort_unstable_by_key(|column| column.index());
    let values = columns
        .iter()
        .map(|column| format!("{} = {}", column.name(), shown(batch.column(column.index()), row)));
    match values.collect::<Vec<_>>().join(", ") {
        values if values.is_empty() => "any row".to_owned(),
        values => format!("a row with {values}"),
    }
}

/// Formats one value for an error message.
pub(super) fn shown(values: &ArrayRef, row: usize) -> String {
    let options = FormatOptions::new().with_null("NULL");
    let text = ArrayFormatter::try_new(values, &options)
        .and_then(|formatter| formatter.value(row).try_to_string());
    let text: String = text.unwrap_or_default().chars().take(MAX_SHOWN).collect();
    if values.data_type().is_string() && values.is_valid(row) { format!("'{text}'") } else { text }
}
