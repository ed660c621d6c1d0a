//! Takes the struct fields that a query uses out of their structs right above the scans, and hands
//! them up as columns. Column pruning then drops each struct of which only fields are used.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::functions::core::get_field;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Union, lit};
use datafusion::optimizer::OptimizerConfig;

use crate::exprs::{columns_of, named, project, rewrite_exprs};

/// How the name of each added column starts.
const PREFIX: &str = "__field_";

pub(super) fn rewrite(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let mut names = HashSet::new();
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                names.extend(
                    field_access(part).into_iter().flat_map(|(_, keys)| keys).map(str::to_owned),
                );
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    if names.is_empty() {
        return Ok(plan);
    }
    Extractor { names, count: 0 }.with_own_columns(plan)
}

/// Whether `projection` is the one that this rule puts on a scan. Merged with the projection above
/// it, it would compute more than a scan can.
pub(super) fn picks_fields(projection: &Projection) -> bool {
    matches!(*projection.input, LogicalPlan::TableScan(_))
        && projection.schema.fields().iter().any(|field| field.name().starts_with(PREFIX))
}

/// An added `column`, which has the value of the field at `path` in the column `root`.
#[derive(Clone)]
struct Extracted {
    root: Column,
    path: Vec<String>,
    column: Column,
}

struct Extractor {
    /// The name of each field that the query reads from any struct.
    names: HashSet<String>,
    count: usize,
}

impl Extractor {
    /// Rewrites a plan without changing its columns.
    fn with_own_columns(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let columns = columns_of(&plan);
        let (plan, _) = self.extract(plan)?;
        if plan.schema().fields().len() == columns.len() {
            Ok(plan)
        } else {
            project(plan, columns)
        }
    }

    /// Rewrites a plan, and returns the columns that it has gained.
    #[recursive::recursive]
    fn extract(&mut self, plan: LogicalPlan) -> Result<(LogicalPlan, Vec<Extracted>)> {
        // Each subquery counts from 0, so that its copies stay equal and run only once.
        let count = self.count;
        let plan = plan.map_subqueries(|query| {
            self.count = 0;
            self.with_own_columns(query).map(Transformed::yes)
        });
        let plan = plan?.data;
        self.count = count;
        match plan {
            LogicalPlan::TableScan(_) => return self.above_scan(plan),
            LogicalPlan::Union(union) => return self.through_union(union),
            LogicalPlan::Aggregate(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Projection(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Window(_) => {}
            other => {
                let plan =
                    other.map_children(|input| self.with_own_columns(input).map(Transformed::yes));
                return Ok((plan.data()?, Vec::new()));
            }
        }
        let mut fields = Vec::new();
        let plan = plan.map_children(|input| {
            let (input, own) = self.extract(input)?;
            fields.extend(own);
            Ok(Transformed::yes(input))
        });
        match plan.data()? {
            plan if fields.is_empty() => Ok((plan, fields)),
            LogicalPlan::Projection(projection) => through_projection(projection, &fields),
            plan @ LogicalPlan::Aggregate(_) => Ok((with_extracted(plan, &fields)?, Vec::new())),
            LogicalPlan::SubqueryAlias(alias) => {
                let input = Arc::clone(alias.input.schema());
                let plan = LogicalPlan::SubqueryAlias(alias).recompute_schema()?;
                for field in &mut fields {
                    for column in [&mut field.root, &mut field.column] {
                        *column =
                            plan.schema().qualified_field(input.index_of_column(column)?).into();
                    }
                }
                Ok((plan, fields))
            }
            plan => {
                let plan = with_extracted(plan, &fields)?.recompute_schema()?;
                // A semi join or an anti join returns the columns of one side only.
                fields.retain(|field| plan.schema().has_column(&field.column));
                Ok((plan, fields))
            }
        }
    }

    fn above_scan(&mut self, scan: LogicalPlan) -> Result<(LogicalPlan, Vec<Extracted>)> {
        let mut fields = Vec::new();
        for (qualifier, field) in scan.schema().iter() {
            self.collect(&Column::from((qualifier, field)), &[], field.data_type(), &mut fields);
        }
        if fields.is_empty() {
            return Ok((scan, fields));
        }
        let added = fields.iter().map(|Extracted { root, path, column }| {
            let arguments = [Expr::Column(root.clone())].into_iter().chain(path.iter().map(lit));
            named(get_field().call(arguments.collect()), column)
        });
        let values: Vec<_> = columns_of(&scan).into_iter().chain(added).collect();
        Ok((project(scan, values)?, fields))
    }

    /// Adds to `fields` each field below `path` that the query may use.
    fn collect(
        &mut self,
        root: &Column,
        path: &[String],
        data_type: &DataType,
        fields: &mut Vec<Extracted>,
    ) {
        let DataType::Struct(children) = data_type else { return };
        let mut seen = HashSet::new();
        for child in children {
            if self.names.contains(child.name()) && seen.insert(child.name()) {
                let path = [path, std::slice::from_ref(child.name())].concat();
                self.collect(root, &path, child.data_type(), fields);
                fields.push(Extracted { root: root.clone(), column: self.new_column(&path), path });
            }
        }
    }

    fn new_column(&mut self, path: &[String]) -> Column {
        self.count += 1;
        Column::new_unqualified(format!("{PREFIX}{}_{}", self.count, path.join("_")))
    }

    /// Hands up the fields that every branch has extracted.
    fn through_union(&mut self, union: Union) -> Result<(LogicalPlan, Vec<Extracted>)> {
        let mut branches = Vec::new();
        for input in union.inputs {
            let columns = input.schema().columns();
            let (plan, fields) = self.extract(Arc::unwrap_or_clone(input))?;
            branches.push((plan, columns, fields));
        }
        let mut fields = Vec::new();
        let mut added = vec![Vec::new(); branches.len()];
        let roots = union.schema.columns();
        let first = branches.first().into_iter();
        let first =
            first.flat_map(|(_, columns, fields)| fields.iter().map(move |field| (columns, field)));
        for (columns, Extracted { root, path, .. }) in first {
            let Some(index) = columns.iter().position(|column| column == root) else { continue };
            let sources =
                branches.iter().map(|(_, columns, fields)| find(fields, &columns[index], path));
            let Some(sources) = sources.collect::<Option<Vec<_>>>() else { continue };
            let column = self.new_column(path);
            for (added, source) in added.iter_mut().zip(sources) {
                added.push(named(Expr::Column(source.clone()), &column));
            }
            fields.push(Extracted { root: roots[index].clone(), path: path.clone(), column });
        }
        let mut inputs = Vec::new();
        for ((plan, columns, _), added) in branches.into_iter().zip(added) {
            let is_unchanged = plan.schema().fields().len() == columns.len();
            let values = columns.into_iter().map(Expr::Column).chain(added);
            inputs.push(Arc::new(if is_unchanged { plan } else { project(plan, values)? }));
        }
        // Another branch may have NULL where the first has none.
        let types = inputs.iter().take(1).flat_map(|input| &input.schema().fields()[roots.len()..]);
        let types = types.map(|field| field.as_ref().clone().with_nullable(true));
        let added = DFSchema::from_unqualified_fields(types.collect(), Default::default())?;
        let schema = Arc::new(union.schema.join(&added)?);
        Ok((LogicalPlan::Union(Union { inputs, schema }), fields))
    }
}

/// Hands up the fields of each struct that the projection passes on.
fn through_projection(
    projection: Projection,
    below: &[Extracted],
) -> Result<(LogicalPlan, Vec<Extracted>)> {
    let mut fields = Vec::new();
    for (value, output) in projection.expr.iter().zip(projection.schema.columns()) {
        let Some((root, prefix)) = column_path(value) else { continue };
        fields.extend(below.iter().filter(|field| field.root == *root).filter_map(|field| {
            let path = field.path.strip_prefix(&prefix[..]).filter(|path| !path.is_empty())?;
            Some(Extracted {
                root: output.clone(),
                path: path.to_vec(),
                column: field.column.clone(),
            })
        }));
    }
    let mut projection = match with_extracted(LogicalPlan::Projection(projection), below)? {
        LogicalPlan::Projection(projection) => projection,
        other => return Ok((other, Vec::new())),
    };
    let mut seen = HashSet::new();
    let mut added = Vec::new();
    for column in fields.iter().map(|field| &field.column).filter(|column| seen.insert(*column)) {
        let (qualifier, field) = projection.input.schema().qualified_field_from_column(column)?;
        added.push((qualifier.cloned(), Arc::clone(field)));
        projection.expr.push(Expr::Column(column.clone()));
    }
    let added = DFSchema::new_with_metadata(added, Default::default())?;
    projection.schema = Arc::new(projection.schema.join(&added)?);
    Ok((LogicalPlan::Projection(projection), fields))
}

/// Makes the expressions of a plan node read the added columns.
fn with_extracted(plan: LogicalPlan, fields: &[Extracted]) -> Result<LogicalPlan> {
    let replace = |part: Expr| {
        let path = field_access(&part).and_then(|_| column_path(&part));
        Ok(match path.and_then(|(root, path)| find(fields, root, &path)) {
            Some(column) => Transformed::yes(Expr::Column(column.clone())),
            None => Transformed::no(part),
        })
    };
    rewrite_exprs(plan, |expr| expr.transform_down(replace).data())
}

fn find<'a>(fields: &'a [Extracted], root: &Column, path: &[String]) -> Option<&'a Column> {
    let found = fields.iter().find(|field| field.path == path && field.root == *root);
    found.map(|field| &field.column)
}

/// Returns the struct and the field names if `expr` is a call of `get_field`.
fn field_access(expr: &Expr) -> Option<(&Expr, Vec<&str>)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let (base, keys) = call.args.split_first().filter(|_| call.name() == "get_field")?;
    let keys = keys.iter().map(|key| key.as_literal()?.try_as_str()?);
    Some((base, keys.collect::<Option<_>>()?))
}

/// Returns the column and the path within it, if `expr` is a column or one of its fields.
fn column_path(expr: &Expr) -> Option<(&Column, Vec<String>)> {
    match expr {
        Expr::Column(column) => Some((column, Vec::new())),
        Expr::Alias(alias) => column_path(&alias.expr),
        _ => {
            let (base, keys) = field_access(expr)?;
            let (root, mut path) = column_path(base)?;
            path.extend(keys.into_iter().map(str::to_owned));
            Some((root, path))
        }
    }
}
