//! A mock of S3 with one bucket, which accepts only the keys that it has issued, until they expire.

use std::collections::{BTreeMap, HashMap};

use chrono::Utc;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::http::{Answer, Request};

/// Every secret of the mock has this text.
pub(crate) const SECRET: &str = "DUMMY-SECRET";

#[derive(Default)]
pub(crate) struct MockStore {
    objects: BTreeMap<String, Vec<u8>>,
    /// For each key, whether it may write and when it expires.
    keys: HashMap<String, (bool, i64)>,
    pub denials: usize,
}

impl MockStore {
    /// Returns new credentials and their expiry.
    pub(crate) fn issue(&mut self, operation: &str, lifetime_millis: i64) -> (Value, i64) {
        let key = format!("{operation}-{}", self.keys.len());
        let expiry = Utc::now().timestamp_millis() + lifetime_millis;
        self.keys.insert(key.clone(), (operation == "READ_WRITE", expiry));
        let config = json!({
            "s3.access-key-id": key,
            "s3.secret-access-key": SECRET,
            "s3.session-token": format!("{SECRET}-{key}"),
        });
        (config, expiry)
    }

    fn allows(&self, request: &Request) -> Option<bool> {
        let key = request.header("authorization").split_once("Credential=")?.1.split('/').next()?;
        let (writes, expiry) = self.keys.get(key)?;
        Some(
            (*writes || ["GET", "HEAD"].contains(&request.method.as_str()))
                && *expiry > Utc::now().timestamp_millis()
                && request.header("x-amz-security-token").ends_with(key),
        )
    }

    pub(crate) fn answer(&mut self, request: &Request) -> Answer {
        if self.allows(request) != Some(true) {
            self.denials += 1;
            return Answer::new(403, "<Error><Code>AccessDenied</Code></Error>");
        }
        let path = percent_decode_str(request.url.path()).decode_utf8_lossy();
        let key = path.trim_start_matches("/bucket").trim_start_matches('/').to_owned();
        let answer = match (request.method.as_str(), self.objects.get(&key)) {
            ("GET", _) if key.is_empty() => self.list(request),
            ("GET" | "HEAD", Some(content)) => read(request, content),
            ("PUT", Some(_)) if request.header("if-none-match") == "*" => Answer::new(412, ""),
            ("PUT", _) => {
                self.objects.insert(key.clone(), request.body.clone());
                Answer::new(200, "")
            }
            _ => Answer::new(404, ""),
        };
        answer
            .with_header("etag", &key)
            .with_header("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT")
    }

    fn list(&self, request: &Request) -> Answer {
        let [prefix, after] =
            ["prefix", "start-after"].map(|key| request.query(key).unwrap_or_default());
        let is_listed = |key: &str| {
            key.strip_prefix(&prefix).is_some_and(|rest| {
                key > after.as_str()
                    && !(request.query("delimiter").is_some() && rest.contains('/'))
            })
        };
        let mut listing = "<ListBucketResult>".to_owned();
        for (key, content) in self.objects.iter().filter(|(key, _)| is_listed(key)) {
            listing += &format!(
                "<Contents><Key>{key}</Key><Size>{}</Size><ETag>{key}</ETag>\
                 <LastModified>2024-01-01T00:00:00Z</LastModified></Contents>",
                content.len()
            );
        }
        Answer::new(200, listing + "</ListBucketResult>")
    }
}

fn read(request: &Request, content: &[u8]) -> Answer {
    let range =
        request.header("range").strip_prefix("bytes=").and_then(|range| range.split_once('-'));
    let Some((first, last)) = range else { return Answer::new(200, content) };
    let first: usize = first.parse().unwrap();
    let last = last.parse().unwrap_or(usize::MAX).min(content.len() - 1);
    Answer::new(206, &content[first..=last])
        .with_header("content-range", format!("bytes {first}-{last}/{}", content.len()))
}
