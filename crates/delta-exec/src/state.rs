//! Installs this crate's rules, settings and functions in a session.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::optimizer::{AnalyzerRule, Optimizer};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

use crate::subqueries::{Decorrelate, at_most_one};
use crate::{analyzer, functions, logical, physical};

/// Replaces DataFusion's optimizer rules with this crate's, applies the settings that they need,
/// and registers the corrected functions. Custom rules of the session are kept. The call is
/// idempotent.
///
/// # Errors
///
/// Fails if the session cannot register functions.
pub fn protect(mut state: SessionState) -> Result<SessionState> {
    let stock = [Optimizer::new().rules, logical::rules(Vec::new())].concat();
    let stock: HashSet<_> = stock.iter().map(|rule| rule.name()).collect();
    let own = state.optimizers().iter().filter(|rule| !stock.contains(rule.name()));
    let logical = logical::rules(own.cloned().collect());

    let stock = [PhysicalOptimizer::new().rules, physical_optimizer_rules()].concat();
    let stock: HashSet<_> = stock.iter().map(|rule| rule.name()).collect();
    let own = state.physical_optimizers().iter().filter(|rule| !stock.contains(rule.name()));
    let physical = physical::rules(own.cloned().collect());

    if !state.analyzer().rules.iter().any(|rule| rule.name() == Decorrelate.name()) {
        state.add_analyzer_rule(Arc::new(Decorrelate));
    }
    let mut state = with_rules(state, logical, physical);
    configure(state.config_mut().options_mut())?;
    functions::register(&mut state)?;
    state.register_udf(at_most_one())?;
    Ok(state)
}

/// Restricts a session from [`protect`] to one partition and to the rules that a plan needs to run
/// correctly, so no filter is pushed into a scan. Tests use such a session for reference results.
#[must_use]
pub fn without_optimizations(mut state: SessionState) -> SessionState {
    let execution = &mut state.config_mut().options_mut().execution;
    execution.target_partitions = 1;
    // Disable perfect hash joins, which index an array by the key, so that every hash join uses a
    // hash table.
    execution.perfect_hash_join_small_build_threshold = 0;
    execution.perfect_hash_join_min_key_density = f64::INFINITY;
    with_rules(state, logical::required_rules(), physical::required_rules())
}

/// The physical rules that [`protect`] installs, for a session that is built by hand.
pub fn physical_optimizer_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    physical::rules(Vec::new())
}

fn with_rules(
    state: SessionState,
    logical: Vec<logical::Rule>,
    physical: Vec<physical::Rule>,
) -> SessionState {
    let mut builder = builder_of(&state);
    // All added rules but `window_keys` go to the end of the list, after decorrelation, so they see
    // the joins that subqueries become.
    if let Some(own) = builder.analyzer() {
        analyzer::add_rules(&mut own.rules);
    }
    builder
        .with_session_id(state.session_id().to_owned())
        .with_optimizer_rules(logical)
        .with_physical_optimizer_rules(physical)
        .build()
}

/// Returns a builder for a copy of `state`, in which each function name resolves as in `state`.
///
/// `SessionStateBuilder::new_from_existing` registers each function again under its name and
/// aliases, in arbitrary order. A function that was overridden under one name could take it back.
#[must_use]
pub fn builder_of(state: &SessionState) -> SessionStateBuilder {
    let mut builder = SessionStateBuilder::new_from_existing(state.clone());
    if let Some(functions) = builder.scalar_functions() {
        let lost =
            |f: &Arc<ScalarUDF>| lost_names(f, f.name(), f.aliases(), state.scalar_functions());
        functions.sort_by_cached_key(lost);
    }
    if let Some(functions) = builder.aggregate_functions() {
        let lost = |f: &Arc<AggregateUDF>| {
            lost_names(f, f.name(), f.aliases(), state.aggregate_functions())
        };
        functions.sort_by_cached_key(lost);
    }
    builder
}

/// Counts the names and aliases of `function` that now resolve to another function. As a sort key,
/// the result puts overridden functions first, so that their replacements are registered later.
fn lost_names<F>(
    function: &Arc<F>,
    name: &str,
    aliases: &[String],
    registered: &HashMap<String, Arc<F>>,
) -> Reverse<usize> {
    let is_lost =
        |name: &&str| registered.get(*name).is_none_or(|owner| !Arc::ptr_eq(owner, function));
    Reverse(aliases.iter().map(String::as_str).chain([name]).filter(is_lost).count())
}

fn configure(options: &mut ConfigOptions) -> Result<()> {
    // One pass is enough, because the rule list repeats the rules that benefit from another run.
    options.optimizer.max_passes = 1;
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = true;
    // The logical and the physical plan may infer different nullability, and both be valid.
    options.execution.skip_physical_aggregate_schema_check = true;
    // Limit spill files to one byte, so that each is finished after one batch. Otherwise a shuffle
    // that spills can deadlock: the reader waits for its oldest spill file to be finished, while
    // the batch that it needs may be in a newer file, and the writers wait for the reader.
    options.set("datafusion.execution.max_spill_file_size_bytes", "1")
}
