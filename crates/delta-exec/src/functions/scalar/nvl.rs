//! Replacements for `nvl` and `nvl2`. DataFusion's `nvl` coerces decimals to doubles and dates to
//! strings, and its `nvl2` gives the result the type of the tested value.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, when,
};

pub(super) fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    let Ok(coalesce) = registry.udf("coalesce") else { return Ok(()) };
    for (name, aliases) in [("nvl", vec!["ifnull".to_owned()]), ("nvl2", Vec::new())] {
        let signature = Signature::user_defined(Volatility::Immutable);
        let function = Nvl { name, aliases, coalesce: Arc::clone(&coalesce), signature };
        registry.register_udf(Arc::new(function.into()))?;
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Nvl {
    name: &'static str,
    aliases: Vec<String>,
    coalesce: Arc<ScalarUDF>,
    signature: Signature,
}

impl ScalarUDFImpl for Nvl {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        if self.name == "nvl2" {
            let [tested, _, _] = take_function_args(self.name, types)?;
            return Ok([vec![tested.clone()], self.coalesce.coerce_types(&types[1..])?].concat());
        }
        take_function_args::<2, _>(self.name, types)?;
        self.coalesce.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types.last().cloned().unwrap_or(DataType::Null))
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn simplify(&self, arguments: Vec<Expr>, info: &SimplifyContext) -> Result<ExprSimplifyResult> {
        match <[Expr; 3]>::try_from(arguments) {
            Ok([tested, known, unknown]) => when(tested.is_not_null(), known)
                .otherwise(unknown)
                .map(ExprSimplifyResult::Simplified),
            Err(arguments) => self.coalesce.simplify(arguments, info),
        }
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("`{}` should have been simplified", self.name)
    }
}
