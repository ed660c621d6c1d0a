//! Puts the corrections into a session.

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

/// Gives a session the trusted rules in place of DataFusion's, the settings that they need, and the
/// corrected functions. Rules that the session has added stay. Doing it again changes nothing.
///
/// # Errors
///
/// Fails if the session accepts no functions.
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

/// Leaves a protected session one partition, and only the rules without which a plan cannot run. No
/// filter then reaches a scan. Tests compare results with such a session's.
#[must_use]
pub fn without_optimizations(mut state: SessionState) -> SessionState {
    let execution = &mut state.config_mut().options_mut().execution;
    execution.target_partitions = 1;
    // No integer keys are dense enough, so every hash join uses a hash table.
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
    // These follow the decorrelation, to see the joins that subqueries become.
    if let Some(own) = builder.analyzer() {
        analyzer::add_rules(&mut own.rules);
    }
    builder
        .with_session_id(state.session_id().to_owned())
        .with_optimizer_rules(logical)
        .with_physical_optimizer_rules(physical)
        .build()
}

/// A builder for a session like this one, in which each name means the same function.
///
/// DataFusion's registers each function again under all its names, in no set order. One that has lost a
/// name to another function could win it back.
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
    // The list of rules repeats those that gain by it.
    options.optimizer.max_passes = 1;
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = true;
    // The logical and the physical plan may differ in what they know about NULL, and both be right.
    options.execution.skip_physical_aggregate_schema_check = true;
    // A shuffle's reader waits for its oldest spill file to end, while the batch that it needs may be
    // in a newer one, and the writers wait for the reader. A file of one batch ends at once.
    options.set("datafusion.execution.max_spill_file_size_bytes", "1")
}
