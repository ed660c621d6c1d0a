//! The variables that a session has declared.

use std::collections::BTreeMap;
use std::sync::Arc;

use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_resolver::{Constant, Parameters, SessionVariables};
use delta_spark::Type;
use delta_syntax::QueryText;
use delta_syntax::ast::{DataType, Ident};

/// The variables of DECLARE, by their names in lower case.
#[derive(Debug, Clone, Default)]
pub(crate) struct Variables {
    values: SessionVariables,
    declarations: BTreeMap<String, Arc<Declaration>>,
}

/// What DECLARE has fixed of a variable.
#[derive(Debug)]
pub(crate) struct Declaration {
    pub ty: Type,
    /// The type as it was written, which has the length of a CHAR or VARCHAR.
    pub written_type: Option<DataType>,
    /// The query for its default, with the parameters of the DECLARE statement.
    pub default: Option<(QueryText, Parameters)>,
}

impl Variables {
    pub(crate) fn values(&self) -> &SessionVariables {
        &self.values
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.declarations.contains_key(name)
    }

    /// Returns the declaration of the variable `name`, or else an error of the class `class`.
    pub(crate) fn declaration(&self, name: &Ident, class: ErrorClass) -> Result<&Declaration> {
        self.declarations.get(&name.value).map(Arc::as_ref).ok_or_else(|| {
            let advice = suggestion(&name.value, self.declarations.keys().map(String::as_str));
            let message = format!("there is no variable `{}`{advice}", name.value);
            Error::new(class, message).at(name.span.place())
        })
    }

    pub(crate) fn declare(&mut self, name: String, declaration: Arc<Declaration>, value: Constant) {
        self.declarations.insert(name.clone(), declaration);
        self.values.set(name, value);
    }

    /// Changes the value of a declared variable. `value` must have that variable's type.
    pub(crate) fn assign(&mut self, name: String, value: Constant) {
        self.values.set(name, value);
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.declarations.remove(name);
        self.values.remove(name);
    }
}
