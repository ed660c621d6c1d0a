//! Plans and evaluates expressions with Spark's semantics.

pub(crate) mod aggregates;
pub(crate) mod arithmetic;
pub(crate) mod bar;
pub(crate) mod builtins;
pub(crate) mod casts;
pub(crate) mod coercion;
pub(crate) mod elements;
pub(crate) mod kernel;
pub(crate) mod overloads;
pub(crate) mod scalar_kernels;
pub(crate) mod short_decimals;
pub(crate) mod sliding_sum;
pub(crate) mod time_arithmetic;
pub(crate) mod wire;
