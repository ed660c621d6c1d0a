//! Lets a value travel in a session's options, which is all that an optimizer rule is given.

/// Makes a type an extension of the options that has no settings of its own.
macro_rules! carried_in_options {
    ($carried:ty, $prefix:literal) => {
        impl datafusion::config::ConfigExtension for $carried {
            const PREFIX: &'static str = $prefix;
        }

        impl datafusion::config::ExtensionOptions for $carried {
            fn as_any(&self) -> &dyn std::any::Any {
                self
            }

            fn as_any_mut(&mut self) -> &mut dyn std::any::Any {
                self
            }

            fn cloned(&self) -> Box<dyn datafusion::config::ExtensionOptions> {
                Box::new(self.clone())
            }

            fn set(&mut self, key: &str, _: &str) -> datafusion::error::Result<()> {
                datafusion::common::config_err!("there is no option `{key}`")
            }

            fn entries(&self) -> Vec<datafusion::config::ConfigEntry> {
                Vec::new()
            }
        }
    };
}

pub(crate) use carried_in_options;
