//! The engine's scans and writers on the wire.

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
use delta_provider::remote::Packed;
use prost::Message;

use crate::operators::{Plan, pack, unpack};
use crate::pacing::Paced;

/// No [`Operator`] starts like these.
const PACED: &[u8] = b"\0paced";
const OPAQUE: &[u8] = b"\0opaque";
const READ_ONCE: &[u8] = b"\0once";

#[derive(Message)]
struct Operator {
    /// JSON.
    #[prost(bytes, tag = "1")]
    spec: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    schema: Option<protobuf::Schema>,
    #[prost(message, repeated, tag = "3")]
    exprs: Vec<protobuf::PhysicalExprNode>,
}

#[derive(Debug)]
pub(crate) struct Codec {
    statement: Arc<StatementContext>,
    with_files: bool,
}

fn damaged(error: impl std::fmt::Display) -> DataFusionError {
    internal_datafusion_err!("a plan cannot be sent or received: {error}")
}

impl Codec {
    pub(crate) fn new(statement: Arc<StatementContext>) -> Self {
        Self { statement, with_files: true }
    }

    /// Whether a plan survives the trip, which is found out by taking it there and back.
    pub(crate) fn can_carry(statement: &Arc<StatementContext>, plan: &Plan) -> bool {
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
        // A series forgets that none of its columns is wanted, which its schema does not show.
        let is_bare_series =
            |node: &Plan| Ok(node.is::<LazyMemoryExec>() && node.schema().fields().is_empty());
        copy.is_ok_and(|copy| types(&copy) == types(plan) && copy.fetch() == plan.fetch())
            && plan.exists(is_bare_series).is_ok_and(|found| !found)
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
        let Packed { spec, schema, exprs } = pack(node.as_ref(), self.with_files)
            .ok_or_else(|| not_impl_datafusion_err!("{} cannot run on a worker", node.name()))?;
        let operator = Operator {
            spec: serde_json::to_vec(&spec).map_err(damaged)?,
            schema: Some(schema.as_ref().try_into()?),
            exprs: exprs
                .iter()
                .map(|expr| converter.physical_expr_to_proto(expr, self))
                .collect::<Result<_>>()?,
        };
        operator.encode(bytes).map_err(damaged)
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
        let Operator { spec, schema, exprs } = Operator::decode(bytes).map_err(damaged)?;
        let (schema, context) = (
            Schema::try_from(&schema.unwrap_or_default())?,
            PhysicalPlanDecodeContext::new(context, self),
        );
        let exprs = exprs
            .iter()
            .map(|expr| converter.proto_to_physical_expr(expr, &schema, &context))
            .collect::<Result<_>>()?;
        Ok(unpack(
            &self.statement,
            Packed {
                spec: serde_json::from_slice(&spec).map_err(damaged)?,
                schema: Arc::new(schema),
                exprs,
            },
            inputs,
        )?)
    }
}
