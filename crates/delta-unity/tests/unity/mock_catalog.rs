//! A mock of Unity Catalog with the catalog `main` and the schema `s`, after its specification.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::http::{Answer, Request};

const PAGE_SIZE: usize = 2;
pub(crate) const MAX_UNPUBLISHED: usize = 3;

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub id: String,
    /// The table as the general API describes it.
    pub info: Value,
    pub latest: u64,
    pub unpublished: Vec<Value>,
}

#[derive(Default)]
pub(crate) struct MockCatalog {
    /// The URL below which managed tables lie.
    pub root: String,
    pub tables: BTreeMap<String, Table>,
    pub token: Option<String>,
    pub allowed_maintenance: Vec<&'static str>,
    /// Gives the `config` and the expiry of credentials for an operation, or `None` to deny them.
    pub vend: Option<Box<Vend>>,
    staged: u32,
}

pub(crate) type Vend = dyn Fn(&str) -> Option<(Value, i64)> + Send;

impl MockCatalog {
    /// Adds a table or view of which only the general API knows.
    pub(crate) fn add(&mut self, name: &str, mut info: Value) {
        info["name"] = name.into();
        self.tables.insert(name.to_owned(), Table { info, ..Table::default() });
    }

    pub(crate) fn answer(&mut self, request: &Request) -> Answer {
        let sent = request.header("authorization");
        if self.token.as_ref().is_some_and(|token| sent != format!("Bearer {token}")) {
            let message = format!("`{sent}` has expired");
            return Answer::new(401, json!({"message": message}).to_string());
        }
        let path = request.url.path().trim_start_matches("/api/2.1/unity-catalog/");
        let path = path.replace("delta/v1/catalogs/main/schemas/s/", "delta/");
        let path: Vec<_> =
            path.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
        let path: Vec<&str> = path.iter().map(AsRef::as_ref).collect();
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let answer = match (request.method.as_str(), &path[..]) {
            ("GET", ["catalogs", "main"]) => Some(Answer::json(&json!({"name": "main"}))),
            ("GET", ["schemas", "main.s"]) => Some(Answer::json(&json!({"name": "s"}))),
            ("GET", ["schemas"]) => Some(Answer::json(&json!({"schemas": [{"name": "s"}]}))),
            ("GET", ["tables"]) => Some(self.page(request.query("page_token"))),
            ("GET", ["tables", name]) => {
                self.tables.get(&name.replace("main.s.", "")).map(|table| Answer::json(&table.info))
            }
            ("DELETE", ["tables", name]) => {
                self.tables.remove(&name.replace("main.s.", "")).map(|_| Answer::new(200, "OK"))
            }
            ("GET", ["delta", "v1", "config"]) => {
                Some(Answer::json(&json!({"endpoints": ["POST /v1/{table}/metrics"]})))
            }
            ("POST", ["delta", "staging-tables"]) => Some(self.stage()),
            ("POST", ["delta", "tables"]) => Some(self.create(&body)),
            ("GET", ["delta", "tables", name]) => self.load(name),
            ("POST", ["delta", "tables", name]) => self.update(name, &body),
            ("POST", ["delta", "tables", _, "metrics"]) => Some(Answer::new(204, "")),
            ("GET", ["delta", .., "credentials"]) => Some(self.credentials(request)),
            _ => None,
        };
        answer.unwrap_or_else(|| Answer::error(404, "NoSuchTableException"))
    }

    fn page(&self, token: Option<String>) -> Answer {
        // Every other page is empty, which the API allows.
        let token = token.unwrap_or_else(|| "&=? 0".to_owned());
        let page: usize = token.strip_prefix("&=? ").unwrap().parse().unwrap();
        let start = page / 2 * PAGE_SIZE;
        let next = (start + PAGE_SIZE < self.tables.len()).then(|| format!("&=? {}", page + 1));
        let tables =
            self.tables.values().rev().skip(start).take(PAGE_SIZE).map(|table| &table.info);
        let tables = page.is_multiple_of(2).then(|| tables.collect::<Vec<_>>());
        Answer::json(&json!({"tables": tables, "next_page_token": next}))
    }

    fn stage(&mut self) -> Answer {
        self.staged += 1;
        let id = format!("id{}", self.staged);
        Answer::json(&json!({
            "table-id": id,
            "location": format!("{}/{id}", self.root),
            "required-protocol": {"writer-features": ["catalogManaged", "vacuumProtocolCheck"]},
            "required-properties": {
                "io.unitycatalog.tableId": id,
                "delta.enableInCommitTimestamps": "true",
                "delta.enableDeletionVectors": "true",
            },
            "suggested-properties": {"delta.notKnownYet": "true", "delta.columnMapping.maxColumnId": null},
        }))
    }

    fn create(&mut self, body: &Value) -> Answer {
        let name = body["name"].as_str().unwrap();
        if self.tables.contains_key(name) {
            return Answer::error(409, "AlreadyExistsException");
        }
        let mut properties = body["properties"].clone();
        for feature in body["protocol"]["writer-features"].as_array().into_iter().flatten() {
            properties[format!("delta.feature.{}", feature.as_str().unwrap())] = "supported".into();
        }
        let id = properties["io.unitycatalog.tableId"].as_str().unwrap_or(name).to_owned();
        let info = json!({
            "name": name,
            "table_id": id,
            "table_type": body["table-type"],
            "data_source_format": "DELTA",
            "storage_location": body["location"],
            "properties": properties,
        });
        self.tables.insert(name.to_owned(), Table { id, info, ..Table::default() });
        self.load(name).unwrap()
    }

    fn load(&self, name: &str) -> Option<Answer> {
        let Table { id, info, latest, unpublished } = self.tables.get(name)?;
        Some(Answer::json(&json!({
            "metadata": {
                "table-uuid": id,
                "location": info["storage_location"],
                "properties": info["properties"],
            },
            "commits": unpublished.iter().rev().collect::<Vec<_>>(),
            "latest-table-version": latest,
            "allowed-maintenance-operations": self.allowed_maintenance,
        })))
    }

    fn update(&mut self, name: &str, body: &Value) -> Option<Answer> {
        let table = self.tables.get_mut(name)?;
        if body["requirements"][0]["uuid"] != table.id {
            return Some(Answer::error(409, "UpdateRequirementConflictException"));
        }
        for update in body["updates"].as_array()? {
            if update["action"] == "add-commit" {
                if update["commit"]["version"] != table.latest + 1 {
                    return Some(Answer::error(409, "CommitVersionConflictException"));
                }
                if table.unpublished.len() == MAX_UNPUBLISHED {
                    return Some(Answer::error(429, "ResourceExhaustedException"));
                }
                table.latest += 1;
                table.unpublished.push(update["commit"].clone());
            } else if let Some(published) = update["latest-published-version"].as_u64() {
                table.unpublished.retain(|commit| commit["version"].as_u64() > Some(published));
            }
        }
        self.load(name)
    }

    fn credentials(&self, request: &Request) -> Answer {
        let operation = request.query("operation").unwrap_or_else(|| "READ_WRITE".to_owned());
        let Some((config, expiry)) = self.vend.as_ref().and_then(|vend| vend(&operation)) else {
            return Answer::error(403, "PermissionDeniedException");
        };
        let elsewhere = json!({"s3.access-key-id": "elsewhere", "s3.secret-access-key": "dummy"});
        Answer::json(&json!({"storage-credentials": [
            {"prefix": format!("{}/id", self.root), "config": elsewhere},
            {"prefix": self.root, "config": config, "expiration-time-ms": expiry},
        ]}))
    }
}
