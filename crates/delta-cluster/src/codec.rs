//! Serializes this workspace's physical operators, so that plans can be sent to workers.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{internal_datafusion_err, not_impl_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf;
use delta_engine::internal::StatementContext;
use delta_exec::{Opaque, ReadOnce};
use delta_provider::remote::Serialized;
use prost::Message;

use crate::operators::{Plan, deserialize_operator, serialize_operator};
use crate::pacing::Paced;

/// Tags of the wrapper operators that have no parameters. No encoded [`Operator`] starts with a
/// zero byte, so a tag cannot be mistaken for one.
const PACED: &[u8] = b"\0paced";
const OPAQUE: &[u8] = b"\0opaque";
const READ_ONCE: &[u8] = b"\0once";

/// The protobuf message for a scan or a writer.
#[derive(Message)]
struct Operator {
    /// The operator's parameters, as JSON.
    #[prost(bytes, tag = "1")]
    spec: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    schema: Option<protobuf::Schema>,
    #[prost(message, repeated, tag = "3")]
    exprs: Vec<protobuf::PhysicalExprNode>,
}

/// The `datafusion-proto` extension codec for the plans of one statement.
#[derive(Debug)]
pub(crate) struct Codec {
    statement: Arc<StatementContext>,
    /// Whether an encoded scan includes its list of files. `can_serialize` leaves the list out,
    /// because its copy of the plan never runs.
    with_files: bool,
}

fn codec_error(error: impl std::fmt::Display) -> DataFusionError {
    internal_datafusion_err!("a plan cannot be sent or received: {error}")
}

impl Codec {
    pub(crate) fn new(statement: Arc<StatementContext>) -> Self {
        Self { statement, with_files: true }
    }

    /// Returns whether `plan` can be sent to a worker, by serializing and deserializing it and
    /// comparing the column types and the fetch limit.
    pub(crate) fn can_serialize(statement: &Arc<StatementContext>, plan: &Plan) -> bool {
        let codec = Self { statement: Arc::clone(statement), with_files: false };
        let bytes = physical_plan_to_bytes_with_extension_codec(Arc::clone(plan), &codec);
        let copy = bytes.and_then(|bytes| {
            physical_plan_from_bytes_with_extension_codec(
                &bytes,
                &statement.state().task_ctx(),
                &codec,
            )
        });
        let types = |plan: &Plan| {
            plan.schema().fields().iter().map(|field| field.data_type().clone()).collect::<Vec<_>>()
        };
        // A `generate_series` scan loses an empty projection in serialization, and comparing the
        // schemas does not reveal that.
        let is_series_without_columns =
            |node: &Plan| Ok(node.is::<LazyMemoryExec>() && node.schema().fields().is_empty());
        copy.is_ok_and(|copy| types(&copy) == types(plan) && copy.fetch() == plan.fetch())
            && plan.exists(is_series_without_columns).is_ok_and(|found| !found)
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let wrappers = [
            (node.is::<Paced>(), PACED),
            (node.is::<Opaque>(), OPAQUE),
            (node.is::<ReadOnce>(), READ_ONCE),
        ];
        if let Some((_, tag)) = wrappers.into_iter().find(|(is_one, _)| *is_one) {
            bytes.extend(tag);
            return Ok(());
        }
        let Serialized { spec, schema, exprs } = serialize_operator(node.as_ref(), self.with_files)
            .ok_or_else(|| not_impl_datafusion_err!("{} cannot run on a worker", node.name()))?;
        let operator = Operator {
            spec: serde_json::to_vec(&spec).map_err(codec_error)?,
            schema: Some(schema.as_ref().try_into()?),
            exprs: exprs
                .iter()
                .map(|expr| converter.physical_expr_to_proto(expr, self))
                .collect::<Result<_>>()?,
        };
        operator.encode(bytes).map_err(codec_error)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match (bytes, inputs) {
            (PACED, [input]) => return Ok(Arc::new(Paced(Arc::clone(input)))),
            (OPAQUE, [input]) => return Ok(Opaque::of(input)),
            (READ_ONCE, [input]) => return Ok(ReadOnce::of(input)),
            _ => {}
        }
        let Operator { spec, schema, exprs } = Operator::decode(bytes).map_err(codec_error)?;
        let schema = Schema::try_from(&schema.unwrap_or_default())?;
        let context = PhysicalPlanDecodeContext::new(context, self);
        let exprs = exprs
            .iter()
            .map(|expr| converter.proto_to_physical_expr(expr, &schema, &context))
            .collect::<Result<_>>()?;
        Ok(deserialize_operator(
            &self.statement,
            Serialized {
                spec: serde_json::from_slice(&spec).map_err(codec_error)?,
                schema: Arc::new(schema),
                exprs,
            },
            inputs,
        )?)
    }
}
