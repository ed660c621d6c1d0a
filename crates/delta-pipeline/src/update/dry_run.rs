//! Checks every dataset's queries without writing anything.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use delta_engine::Progress;
use delta_log::same_name;
use delta_syntax::pipeline::Kind;

use super::Updater;
use crate::error::{Error, Result};
use crate::expectations::{RowChecker, checked_query};
use crate::flow::Flow;
use crate::graph::Graph;

/// Plans the queries of all datasets. Returns for each dataset the reason why its columns could not
/// be checked, or `None` if they were checked.
pub(crate) async fn check_all(graph: &Graph) -> Result<Vec<Option<String>>> {
    let mut placeholders = HashMap::new();
    let mut notes = Vec::<Option<String>>::new();
    for dataset in &graph.datasets {
        if let Some(input) = dataset.inputs.iter().find(|input| notes[**input].is_some()) {
            notes.push(Some(format!("those of {} are not known", graph.datasets[*input].name)));
            continue;
        }
        notes.push(
            match Updater::new(graph, dataset, Progress::default(), false)
                .check(&placeholders)
                .await
            {
                Ok(schema) => placeholders.insert(dataset.key.clone(), schema).and(None),
                Err(error) if error.is_waiting_for_input() => Some(error.without_place()),
                Err(error) => return Err(error.at(&dataset.place)),
            },
        );
    }
    Ok(notes)
}

impl Updater<'_> {
    /// Plans the dataset's queries and returns its schema. The datasets that it reads are replaced
    /// by empty tables with the schemas in `placeholders`.
    async fn check(&mut self, placeholders: &HashMap<String, SchemaRef>) -> Result<SchemaRef> {
        let dataset = self.dataset;
        let existing = self.existing().await?;
        let is_streaming = dataset.kind == Kind::Streaming;
        let kept = existing.filter(|_| is_streaming).map(|table| table.schema().to_arrow("UTC"));
        let mut fields = kept.map(|schema| schema.fields().to_vec()).unwrap_or_default();
        for spec in &dataset.flows {
            let mut context = self.begin_statement();
            let mut options = self.options(&spec.name);
            (context.max_sample_files, options.placeholders) =
                (Some(usize::MAX), placeholders.clone());
            options.is_from_scratch = !is_streaming || spec.cdc.is_some();
            let planned = async {
                let mut flow = Flow::new(&mut context, options).await?;
                let query = checked_query(flow.context(), dataset, spec, false)?;
                let rows =
                    RowChecker::new(dataset, &*flow.plan(&query, is_streaming).await?)?.schema;
                let rows = spec
                    .cdc
                    .as_ref()
                    .map_or(Ok(Schema::clone(&rows)), |cdc| cdc.target_schema(&rows))?;
                Ok::<_, Error>(
                    flow.columns()
                        .into_iter()
                        .filter(|_| spec.cdc.is_some() || fields.is_empty())
                        .chain(rows.fields().iter().cloned())
                        .collect::<Vec<_>>(),
                )
            };
            for field in planned.await.map_err(|error| error.at(&spec.place))? {
                if !fields.iter().any(|known| same_name(known.name(), field.name())) {
                    fields.push(field);
                }
            }
        }
        Ok(Arc::new(Schema::new(fields)))
    }
}
