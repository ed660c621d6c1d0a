//! Builds the dependency graph from a pipeline's declarations, and sorts the datasets
//! topologically.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use delta_engine::{Script, Session};
use delta_error::suggestion;
use delta_sources::stored::QUARANTINE;
use delta_syntax::TableName;
use delta_syntax::pipeline::{Action, Declaration, Kind};

use crate::cdc::Cdc;
use crate::dataset::{Dataset, FlowSpec};
use crate::error::{Error, Place, Result};
use crate::expectations;
use crate::flow::FlowQuery;
use crate::settings::Settings;
use crate::tables::{lookup, references};

/// The maximum number of statements in a pipeline. There is a limit because views are expanded
/// wherever they are read, and cycle detection is recursive.
const MAX_DECLARATIONS: usize = 2_000;

/// A parsed pipeline, with the dependencies between its datasets resolved.
#[derive(Debug)]
pub(crate) struct Graph {
    pub name: String,
    /// Maps a script's name to its canonical path, for each script that is a file.
    pub files: HashMap<String, PathBuf>,
    /// The session in which the pipeline's SET statements have been applied.
    pub session: Session,
    pub settings: Settings,
    /// The datasets in dependency order: each comes after the datasets that it reads.
    pub datasets: Vec<Dataset>,
    /// The temporary views, as pairs of name and query.
    pub views: Vec<(String, String)>,
}

/// A dataset or temporary view, with the keys of the tables that it reads.
struct Node {
    name: String,
    place: Place,
    reads: Vec<String>,
}

/// Returns the name of a temporary view or a flow.
fn unqualified(name: &str) -> TableName {
    TableName::bare(name)
}

fn declarations(scripts: &[(&str, &str)]) -> Result<Vec<(Declaration, Place, String)>> {
    let mut all = Vec::new();
    for (file, text) in scripts {
        for statement in Script::new(text).statements() {
            let place = Place { file: (*file).to_owned(), line: statement.line };
            all.push((
                delta_syntax::pipeline::parse(statement.sql)
                    .map_err(|error| Error::from(error).at(&place))?,
                place,
                statement.sql.to_owned(),
            ));
        }
    }
    match all.len() {
        ..=MAX_DECLARATIONS => Ok(all),
        _ => Err(Error::invalid(format!(
            "a pipeline can have {MAX_DECLARATIONS} statements. Split it up"
        ))),
    }
}

impl Graph {
    pub(crate) async fn build(
        session: Session,
        name: &str,
        scripts: &[(&str, &str)],
    ) -> Result<Self> {
        let files = scripts.iter().filter_map(|(file, _)| {
            Some(((*file).to_owned(), Path::new(file).canonicalize().ok()?))
        });
        let mut graph = Self {
            files: files.collect(),
            name: name.to_owned(),
            session,
            settings: Settings::default(),
            datasets: Vec::new(),
            views: Vec::new(),
        };
        let mut all = declarations(scripts)?;
        // Process settings first and flows last, so that the order of declarations does not matter.
        all.sort_by_key(|(declaration, ..)| match declaration {
            Declaration::Setting(..) | Declaration::Statement => 0,
            Declaration::Table { .. } | Declaration::View { .. } => 1,
            Declaration::Flow { .. } => 2,
        });
        let mut nodes = BTreeMap::new();
        for (declaration, place, sql) in all {
            graph
                .add(declaration, &place, &sql, &mut nodes)
                .await
                .map_err(|error| error.at(&place))?;
        }
        if graph.datasets.is_empty() {
            return Err(Error::invalid("the pipeline has no STREAMING TABLE or MATERIALIZED VIEW"));
        }
        let drops = |dataset: &&Dataset| {
            dataset.settings.has_quarantine
                && dataset
                    .definition
                    .expectations
                    .iter()
                    .any(|expectation| expectation.action == Action::Drop)
        };
        for quarantine in
            graph.datasets.iter().filter(drops).map(Dataset::quarantine).collect::<Vec<_>>()
        {
            graph
                .declare(quarantine.table(), &quarantine.place, &mut nodes)
                .map_err(|error| error.at(&quarantine.place))?;
            // Make the quarantine depend on its table, so that it keeps no rows from an update that
            // fails.
            let table = quarantine.key.strip_suffix(QUARANTINE).map(str::to_owned);
            nodes.entry(quarantine.key.clone()).and_modify(|node| node.reads.extend(table));
            graph.datasets.push(quarantine);
        }
        graph.link(&mut nodes).await?;
        graph.order(&nodes).map(|()| graph)
    }

    fn key(&self, name: &TableName) -> Result<String> {
        name.key(lookup(&self.session).default_schema())
            .ok_or_else(|| Error::invalid(format!("{name} cannot name a dataset")))
    }

    fn declare(
        &self,
        name: &TableName,
        place: &Place,
        nodes: &mut BTreeMap<String, Node>,
    ) -> Result<String> {
        let key = self.key(name)?;
        match nodes.insert(
            key.clone(),
            Node { name: name.to_string(), place: place.clone(), reads: Vec::new() },
        ) {
            Some(other) => {
                Err(Error::invalid(format!("{name} is declared in {} too", other.place)))
            }
            None => Ok(key),
        }
    }

    async fn add(
        &mut self,
        declaration: Declaration,
        place: &Place,
        sql: &str,
        nodes: &mut BTreeMap<String, Node>,
    ) -> Result<()> {
        match declaration {
            Declaration::Setting(key, value) => self.settings.set(&key, &value, false)?,
            Declaration::Statement => drop(self.session.execute(sql).await?),
            Declaration::View { name, query } => {
                self.declare(&unqualified(&name), place, nodes)?;
                self.views.push((name, query));
            }
            Declaration::Table { name, kind, definition, query } => {
                let key = self.declare(&name, place, nodes)?;
                let mut settings = self.settings.clone();
                for (key, value, _) in definition
                    .properties
                    .iter()
                    .filter(|(key, ..)| key.to_lowercase().starts_with("pipelines."))
                {
                    settings.set(key, value, true)?;
                }
                expectations::check_names(&definition.expectations)?;
                let flows = query
                    .map(|query| FlowSpec {
                        name: key.clone(),
                        query,
                        cdc: None,
                        place: place.clone(),
                    })
                    .into_iter()
                    .collect();
                let inputs = Vec::new();
                let external_inputs = Vec::new();
                let place = place.clone();
                let dataset = Dataset {
                    name: name.to_string(),
                    create: lookup(&self.session).parse_definition(name, &definition)?,
                    key,
                    kind,
                    definition,
                    flows,
                    settings,
                    is_quarantine: false,
                    exempting: None,
                    place,
                    inputs,
                    external_inputs,
                };
                self.datasets.push(dataset);
            }
            Declaration::Flow { name, table, query, cdc } => {
                let cdc = cdc.map(Cdc);
                let key = self.key(&table)?;
                // A flow that is named after its table gets the same name as the table's AS query,
                // and so continues from that query's position.
                let name = self.key(&name.as_deref().map_or(table.clone(), unqualified))?;
                let advice = suggestion(
                    &table.to_string(),
                    self.datasets.iter().map(|dataset| dataset.name.as_str()),
                );
                let dataset = self
                    .datasets
                    .iter_mut()
                    .find(|dataset| dataset.key == key && dataset.kind == Kind::Streaming);
                let dataset = dataset.ok_or_else(|| {
                    Error::invalid(format!("the pipeline has no STREAMING TABLE {table}{advice}"))
                })?;
                if dataset.flows.iter().any(|flow| flow.name == name) {
                    return Err(Error::invalid(format!(
                        "{table} has a flow of this name already. Give each its own with CREATE FLOW"
                    )));
                }
                if dataset
                    .flows
                    .iter()
                    .any(|flow| flow.cdc.as_ref().map(Cdc::rules) != cdc.as_ref().map(Cdc::rules))
                {
                    return Err(Error::invalid(format!(
                        "the flows into {table} must all append, or all apply changes with the same keys, type and history"
                    )));
                }
                dataset.flows.push(FlowSpec { name, query, cdc, place: place.clone() });
                dataset.flows.sort_by(|left, right| left.name.cmp(&right.name));
            }
        }
        Ok(())
    }

    /// Finds what each dataset and view reads.
    async fn link(&self, nodes: &mut BTreeMap<String, Node>) -> Result<()> {
        let known: Vec<_> = nodes.keys().cloned().collect();
        let context = lookup(&self.session);
        let mut queries = Vec::new();
        for (name, query) in &self.views {
            let key = self.key(&unqualified(name))?;
            let query = FlowQuery::parse(&context, query).map_err(Error::from);
            queries.extend(nodes.get(&key).map(|node| (key.clone(), query, node.place.clone())));
        }
        for dataset in &self.datasets {
            if dataset.flows.is_empty() {
                let problem =
                    format!("nothing feeds {}. Give it AS query, or a flow", dataset.name);
                return Err(Error::invalid(problem).at(&dataset.place));
            }
            queries.extend(dataset.flows.iter().map(|flow| {
                (
                    dataset.key.clone(),
                    expectations::checked_query(&context, dataset, flow, false),
                    flow.place.clone(),
                )
            }));
        }
        for (key, query, place) in queries {
            let query = query.map_err(|error| error.at(&place))?;
            let reads = references(&context, query.text, &known)
                .await
                .map_err(|error| Error::from(error).at(&place))?;
            nodes.entry(key).and_modify(|node| node.reads.extend(reads));
        }
        Ok(())
    }

    fn order(&mut self, nodes: &BTreeMap<String, Node>) -> Result<()> {
        let mut order = Vec::new();
        for dataset in &self.datasets {
            visit(&dataset.key, nodes, &mut Vec::new(), &mut order)?;
        }
        nodes.keys().try_for_each(|key| visit(key, nodes, &mut Vec::new(), &mut order))?;
        self.datasets.sort_by_key(|dataset| order.iter().position(|key| *key == dataset.key));
        let positions: HashMap<_, _> = self
            .datasets
            .iter()
            .enumerate()
            .map(|(at, dataset)| (dataset.key.clone(), at))
            .collect();
        for dataset in &mut self.datasets {
            let mut pending =
                nodes.get(&dataset.key).map(|node| node.reads.clone()).unwrap_or_default();
            let mut seen = Vec::new();
            while let Some(key) = pending.pop() {
                match (positions.get(&key), nodes.get(&key)) {
                    _ if seen.contains(&key) => {}
                    (Some(position), _) => dataset.inputs.push(*position),
                    (None, Some(view)) => pending.extend(view.reads.iter().cloned()),
                    (None, None) => dataset
                        .external_inputs
                        .push(key.strip_prefix("default.").unwrap_or(&key).to_owned()),
                }
                seen.push(key);
            }
            dataset.inputs.sort_unstable();
            dataset.external_inputs.sort_unstable();
        }
        Ok(())
    }

    /// Returns the graph as text: a line for each dataset with its inputs, followed by the
    /// dataset's entry in `notes`, if any.
    pub(crate) fn describe(&self, notes: &[Option<String>]) -> String {
        let lines = self.datasets.iter().zip(notes).map(|(dataset, note)| {
            let inputs = dataset.inputs.iter().map(|input| self.datasets[*input].name.as_str());
            let reads: Vec<_> =
                inputs.chain(dataset.external_inputs.iter().map(String::as_str)).collect();
            let reads =
                if reads.is_empty() { String::new() } else { format!(" <- {}", reads.join(", ")) };
            let note = note
                .as_ref()
                .map(|note| format!("\n  Its columns were not checked: {note}."))
                .unwrap_or_default();
            format!("{} ({}){reads}{note}\n", dataset.name, dataset.kind_name())
        });
        lines.collect()
    }
}

/// Appends `key` to `order` after everything that `key` reads, depth first. Fails on a cycle.
fn visit<'a>(
    key: &'a str,
    nodes: &'a BTreeMap<String, Node>,
    path: &mut Vec<&'a Node>,
    order: &mut Vec<String>,
) -> Result<()> {
    let Some(node) = nodes.get(key).filter(|_| !order.iter().any(|done| done == key)) else {
        return Ok(());
    };
    if let Some(start) = path.iter().position(|earlier| std::ptr::eq(*earlier, node)) {
        let names: Vec<_> =
            path[start..].iter().chain([&node]).map(|node| node.name.as_str()).collect();
        return Err(
            Error::invalid(format!("there is a cycle: {}", names.join(" reads "))).at(&node.place)
        );
    }
    path.push(node);
    node.reads.iter().try_for_each(|read| visit(read, nodes, path, order))?;
    path.pop();
    order.push(key.to_owned());
    Ok(())
}
