//! Implements DataFusion's async trait methods without `#[async_trait]`, which is slow to compile.
//!
//! `#[async_trait]` puts an `async` block inside a method with lifetime bounds. Under such bounds
//! the compiler cannot use its cache, so for each method it proves again that all of `Expr`,
//! `LogicalPlan` and sqlparser's AST are `Send`. With plain functions it does so once per crate.

/// Defines a method of an `#[async_trait]` trait that returns the `BoxFuture` of a plain function.
/// Each borrowed argument, `self` first, needs a lifetime in the list.
macro_rules! boxed_method {
    (fn $name:ident<$own:lifetime $(, $life:lifetime)*>($($argument:ident: $type:ty),* $(,)?)
        -> $output:ty => $plain:ident) => {
        fn $name<$own, $($life,)* 'future>(
            &$own self,
            $($argument: $type),*
        ) -> futures::future::BoxFuture<'future, $output>
        where
            $own: 'future,
            $($life: 'future,)*
            Self: 'future,
        {
            self.$plain($($argument),*)
        }
    };
}

/// Defines `TableProvider::scan` as a call to a plain method that takes a [`crate::scan::Request`].
macro_rules! boxed_scan {
    ($plain:ident) => {
        fn scan<'a, 'b, 'c, 'd, 'future>(
            &'a self,
            session: &'b dyn datafusion::catalog::Session,
            projection: Option<&'c Vec<usize>>,
            filters: &'d [datafusion::logical_expr::Expr],
            limit: Option<usize>,
        ) -> $crate::boxed::PlanFuture<'future>
        where
            'a: 'future,
            'b: 'future,
            'c: 'future,
            'd: 'future,
            Self: 'future,
        {
            self.$plain($crate::scan::Request { session, projection, filters, limit })
        }
    };
}

pub(crate) use {boxed_method, boxed_scan};

pub(crate) type PlanFuture<'a> = futures::future::BoxFuture<
    'a,
    datafusion::error::Result<std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>>,
>;
