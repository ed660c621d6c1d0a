//! Parses the statements that change catalogs and schemas, and DROP, RENAME, USE and ATTACH.

use std::fmt;

use delta_error::{Error, Result};

use super::words::{comment, dotted_name, modifier, property, unsupported_next, value};
use super::{AlterView, CreateView, IfExists};
use crate::names::{SchemaName, TableName};
use crate::parser::Parser;

/// The words for a schema, which all mean the same.
pub(super) const SCHEMA: [&str; 3] = ["SCHEMA", "DATABASE", "NAMESPACE"];

/// A statement that changes a catalog, or the session's view of the catalogs.
#[derive(Debug, Clone)]
pub enum CatalogChange {
    /// `CREATE CATALOG` or `CREATE SCHEMA`.
    Create {
        /// What to create.
        container: Container,
        /// What to do if it exists.
        if_exists: IfExists,
        /// The text of the `COMMENT` clause.
        comment: Option<String>,
        /// The keys and values after `WITH DBPROPERTIES`.
        properties: Vec<(String, String)>,
    },
    /// `ALTER SCHEMA`, `COMMENT ON SCHEMA` or `COMMENT ON CATALOG`.
    Alter(Container, Vec<DescriptionChange>),
    /// `DROP CATALOG` or `DROP SCHEMA`.
    DropContainer {
        /// What to drop.
        container: Container,
        /// Whether a missing one is ignored.
        if_exists: bool,
        /// Whether all that it holds is dropped too.
        cascade: bool,
    },
    /// `CREATE VIEW`.
    CreateView(Box<CreateView>),
    /// `ALTER VIEW` or `COMMENT ON VIEW`, except for a rename.
    AlterView(TableName, AlterView),
    /// `ALTER TABLE .. RENAME TO` or `ALTER VIEW .. RENAME TO`.
    Rename {
        /// The current name.
        from: TableName,
        /// The new name.
        to: TableName,
        /// Whether the statement is `ALTER VIEW`.
        is_view: bool,
    },
    /// `DROP TABLE` or `DROP VIEW`.
    Drop {
        /// The table or view to drop.
        name: TableName,
        /// Whether the statement is `DROP VIEW`.
        is_view: bool,
        /// Whether a missing table or view is ignored.
        if_exists: bool,
    },
    /// `USE`.
    Use {
        /// What to use.
        container: Container,
        /// Whether the statement does not say SCHEMA, so that a lone name may be a catalog's.
        may_be_catalog: bool,
    },
    /// `ATTACH`.
    Attach(Attach),
    /// `DETACH`.
    Detach {
        /// The attached catalog.
        name: String,
        /// Whether a missing one is ignored.
        if_exists: bool,
    },
}

/// A catalog or a schema.
#[derive(Debug, Clone)]
pub enum Container {
    /// The catalog of this name.
    Catalog(String),
    /// The schema of this name.
    Schema(SchemaName),
}

/// A change to the comment or the properties of a catalog, a schema or a view.
#[derive(Debug, Clone)]
pub enum DescriptionChange {
    /// Sets the comment, or removes it.
    Comment(Option<String>),
    /// Sets a property, or removes it.
    Property(String, Option<String>),
}

/// An `ATTACH` statement.
#[derive(Clone)]
pub struct Attach {
    /// The path or URL of a warehouse, or the URL of a server.
    pub location: String,
    /// The name that the catalog gets in this session.
    pub name: String,
    /// What to do if the name is taken.
    pub if_exists: IfExists,
    /// Whether `READ_ONLY` was given.
    pub is_read_only: bool,
    /// Whether `TYPE unity` was given.
    pub is_unity: bool,
    /// The option `CATALOG`: the catalog's name on the server.
    pub catalog: Option<String>,
    /// The option `TOKEN`.
    pub token: Option<String>,
}

impl fmt::Debug for Attach {
    /// Leaves out all that may hold a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attach").field("name", &self.name).finish_non_exhaustive()
    }
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Catalog(name) => write!(f, "catalog {name}"),
            Self::Schema(name) => write!(f, "schema {name}"),
        }
    }
}

/// Parses `s` or `catalog.s`.
pub(super) fn schema_name(parser: &mut Parser) -> Result<SchemaName> {
    let start = parser.start();
    let mut parts = parser.path()?;
    let name = parts.pop().unwrap_or_default();
    if parts.len() > 1 {
        let problem = "a schema's name is `schema` or `catalog.schema`";
        return Err(Error::invalid(problem).at(parser.since(start).place()));
    }
    Ok(SchemaName { catalog: parts.pop(), name })
}

/// Consumes `CATALOG` or a word for a schema, and returns whether it was the former.
pub(super) fn container_kind(parser: &mut Parser) -> Option<bool> {
    parser.accept("CATALOG").then_some(true).or_else(|| parser.accept_any(&SCHEMA).map(|_| false))
}

pub(super) fn container(parser: &mut Parser, is_catalog: bool) -> Result<Container> {
    if is_catalog {
        parser.name().map(Container::Catalog)
    } else {
        schema_name(parser).map(Container::Schema)
    }
}

/// Parses what follows `CREATE CATALOG` or `CREATE SCHEMA`.
pub(super) fn parse_create(parser: &mut Parser, is_catalog: bool) -> Result<CatalogChange> {
    let if_exists = IfExists::parse(parser, false)?;
    let container = container(parser, is_catalog)?;
    let mut text = comment(parser)?;
    let mut properties = Vec::new();
    if !is_catalog && parser.accept_any(&["WITH DBPROPERTIES", "WITH PROPERTIES"]).is_some() {
        properties = parser.bracketed(property)?;
        text = text.map_or_else(|| comment(parser), |text| Ok(Some(text)))?;
    }
    match parser.accept_any(&["LOCATION", "MANAGED LOCATION"]) {
        Some(clause) => Err(Error::unsupported(format!("{clause} of a {container}"))
            .with_advice("Give each table a LOCATION, or ATTACH that folder as a catalog")),
        None => Ok(CatalogChange::Create { container, if_exists, comment: text, properties }),
    }
}

/// Parses what follows `ALTER SCHEMA`.
pub(super) fn parse_alter_schema(parser: &mut Parser) -> Result<CatalogChange> {
    let schema = container(parser, false)?;
    match property_changes(parser, &["DBPROPERTIES", "PROPERTIES"])? {
        Some(changes) => Ok(CatalogChange::Alter(schema, changes)),
        None if parser.accept("SET") => Err(unsupported_next("ALTER SCHEMA .. SET", parser)),
        None => Err(unsupported_next("ALTER SCHEMA ..", parser)),
    }
}

/// Parses `SET word (key = value, ..)` or `UNSET word [IF EXISTS] (key, ..)` if one is next, with
/// one of `words`.
pub(super) fn property_changes(
    parser: &mut Parser,
    words: &[&str],
) -> Result<Option<Vec<DescriptionChange>>> {
    if !parser.is_any(1, words) {
        return Ok(None);
    }
    let sets = parser.expect_any(&["SET", "UNSET"])? == "SET";
    parser.skip(1);
    let _ = !sets && parser.accept("IF EXISTS");
    let change = |parser: &mut Parser| {
        if sets {
            property(parser).map(|(key, value)| DescriptionChange::Property(key, Some(value)))
        } else {
            dotted_name(parser).map(|key| DescriptionChange::Property(key, None))
        }
    };
    parser.bracketed(change).map(Some)
}

/// Parses what follows `DROP`.
pub(super) fn parse_drop(parser: &mut Parser) -> Result<CatalogChange> {
    if let Some(is_catalog) = container_kind(parser) {
        return Ok(CatalogChange::DropContainer {
            if_exists: parser.accept("IF EXISTS"),
            container: container(parser, is_catalog)?,
            cascade: parser.accept_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE"),
        });
    }
    let Some(kind) = parser.accept_any(&["TABLE", "VIEW"]) else {
        return Err(unsupported_next("DROP", parser));
    };
    let if_exists = parser.accept("IF EXISTS");
    let name = parser.table_name()?;
    // PURGE asks to bypass the trash folder. There is no trash folder, so it is ignored.
    let _ = kind == "TABLE" && parser.accept("PURGE");
    Ok(CatalogChange::Drop { name, is_view: kind == "VIEW", if_exists })
}

/// Parses what follows `USE`.
pub(super) fn parse_use(parser: &mut Parser) -> Result<CatalogChange> {
    let is_catalog = modifier(parser, "CATALOG");
    let is_schema = !is_catalog && SCHEMA.iter().any(|word| modifier(parser, word));
    Ok(CatalogChange::Use { container: container(parser, is_catalog)?, may_be_catalog: !is_schema })
}

/// Parses what follows `ATTACH`.
pub(super) fn parse_attach(parser: &mut Parser) -> Result<CatalogChange> {
    parser.accept_any(&["DATABASE", "CATALOG"]);
    let if_exists = IfExists::parse(parser, false)?;
    let location = parser.text()?;
    parser.expect("AS")?;
    let mut attach = Attach {
        location,
        name: parser.name()?,
        if_exists,
        is_read_only: false,
        is_unity: false,
        catalog: None,
        token: None,
    };
    let mut seen = Vec::new();
    let option = |parser: &mut Parser| {
        let option = parser.expect_any(&["READ_ONLY", "TYPE", "CATALOG", "TOKEN"])?;
        if seen.contains(&option) {
            return Err(parser.given_twice(option));
        }
        seen.push(option);
        parser.accept("=");
        match option {
            "READ_ONLY" => {
                attach.is_read_only = parser.accept_any(&["TRUE", "FALSE"]) != Some("FALSE")
            }
            "TYPE" if value(parser)?.eq_ignore_ascii_case("unity") => attach.is_unity = true,
            "TYPE" => {
                return Err(Error::unsupported("this TYPE of catalog")
                    .with_advice("Write TYPE unity, or leave TYPE out for a warehouse"));
            }
            "CATALOG" => attach.catalog = Some(value(parser)?),
            _ => attach.token = Some(parser.text()?),
        }
        Ok(())
    };
    if parser.is(0, "(") {
        parser.bracketed(option)?;
    }
    Ok(CatalogChange::Attach(attach))
}

/// Parses what follows `DETACH`.
pub(super) fn parse_detach(parser: &mut Parser) -> Result<CatalogChange> {
    let _ = modifier(parser, "DATABASE") || modifier(parser, "CATALOG");
    Ok(CatalogChange::Detach { if_exists: parser.accept("IF EXISTS"), name: parser.name()? })
}
