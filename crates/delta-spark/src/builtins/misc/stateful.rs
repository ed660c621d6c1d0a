//! Calls whose values continue from one batch to the next, such as those of `rand(7)`.
//!
//! All partitions share a call's state. It is not a kernel, so no worker can rebuild it with a
//! state of its own, and a cluster keeps that part of the plan on the coordinator.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use delta_error::Result;

use crate::expression::{Context, Typed, conform};
use crate::types::Type;

/// Plans a call that gets its values from `next`, which takes the number of rows. Calls with the
/// same `name` count as the same expression.
pub(super) fn plan(
    cx: &Context,
    name: String,
    ty: Type,
    mut next: impl FnMut(usize) -> Result<ArrayRef> + Send + 'static,
) -> Typed {
    plan_with_arguments(cx, name, Vec::new(), ty, move |call| next(call.number_rows))
}

/// Like [`plan`], for a call with arguments.
pub(crate) fn plan_with_arguments(
    cx: &Context,
    name: String,
    arguments: Vec<Typed>,
    ty: Type,
    next: impl FnMut(&ScalarFunctionArgs) -> Result<ArrayRef> + Send + 'static,
) -> Typed {
    let forms = vec![TypeSignature::VariadicAny, TypeSignature::Nullary];
    let function = ScalarUDF::from(Stateful {
        name,
        data_type: cx.arrow(&ty),
        signature: Signature::one_of(forms, Volatility::Volatile),
        next: Mutex::new(Box::new(next)),
    });
    Typed::new(function.call(arguments.into_iter().map(|own| own.expr).collect()), ty)
}

type Next = dyn FnMut(&ScalarFunctionArgs) -> Result<ArrayRef> + Send;

struct Stateful {
    name: String,
    data_type: DataType,
    signature: Signature,
    next: Mutex<Box<Next>>,
}

impl fmt::Debug for Stateful {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}

impl PartialEq for Stateful {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Stateful {}

impl Hash for Stateful {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Stateful {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(conform(&next(&call)?, &self.data_type)?.into())
    }
}
