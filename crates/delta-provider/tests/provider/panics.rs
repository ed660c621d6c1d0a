//! Tests that a panic in one of a plan's tasks becomes an error that names its place.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Volatility, create_udf};
use datafusion::prelude::{SessionConfig, SessionContext};
use delta_error::{Error, ErrorClass};

use crate::fixture::query;

#[tokio::test]
async fn a_panic_below_a_shuffle_names_its_file() {
    delta_error::panic::record_locations();
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
    let fail = Arc::new(|_: &[_]| panic!("a \"bug\""));
    let types = vec![DataType::Int64];
    context.register_udf(create_udf("fail", types, DataType::Int64, Volatility::Volatile, fail));
    let sql = "SELECT k, count(*) FROM (SELECT fail(value) AS k FROM range(9)) GROUP BY k";
    let error = Error::from(query(&context, sql).await.unwrap_err());
    assert_eq!(error.class(), ErrorClass::InternalError);
    assert!(error.to_string().contains(&format!("a \"bug\" (a panic at {}:", file!())), "{error}");
}
