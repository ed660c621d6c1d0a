//! Plans that keep DataFusion's operators, so that they can be sent to workers.

use std::any::Any;

use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::config_err;
use datafusion::error::Result;

/// An extension of a session's options. With `true`, the optimizer leaves DataFusion's joins,
/// aggregates, windows and sorts in a plan, since only those can be serialized and split into stages.
#[derive(Debug, Clone, Default)]
pub struct KeepsStockOperators(pub bool);

pub(crate) fn keeps_stock_operators(options: &ConfigOptions) -> bool {
    options.extensions.get::<KeepsStockOperators>().is_some_and(|keeps| keeps.0)
}

impl ConfigExtension for KeepsStockOperators {
    const PREFIX: &'static str = "stock_operators";
}

impl ExtensionOptions for KeepsStockOperators {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, _: &str) -> Result<()> {
        config_err!("there is no option `{key}`")
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        Vec::new()
    }
}
