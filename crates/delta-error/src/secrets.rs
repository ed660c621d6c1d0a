//! Keeps credentials out of messages and out of a shell's history.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Matches SQL that may hold a secret: a secret storage option, the token of an ATTACH, a signed
/// URL or a URL password. An ATTACH is also known by its TYPE, and a token by its quotes, in case
/// the other word has a typo.
static MENTIONS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)storage\W*\.\W*\w*(key|secret|token|sas|connection|password)|(?s:\b(attach|type\W+unity)\b.*tok|\battach\b.*\bunity\b.*,.*,)|[(,]\s*token\s*'|[?&]sig=|://[^/\s]*:[^/\s]*@").ok()
});

/// Matches the parts of a message that may hold a signature or password: a store's XML error
/// response, which may quote the request, and the query or password of a URL.
static SIGNED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?s)(?:<\?xml[^>]*>\s*)?<Error>(?<answer>.*)</Error>|(?<url>https?://[^\s?]+)\?[^\s)]*|://[^/\s]*:[^/\s]*@").ok()
});

/// Returns whether a statement may contain a secret, and so must not be quoted or saved in a
/// history.
pub fn may_hold_credentials(sql: &str) -> bool {
    MENTIONS.as_ref().is_none_or(|mentions| mentions.is_match(sql))
}

/// Removes query strings and passwords from the URLs in a message, and shortens a store's XML error
/// response to its code and message.
pub fn without_signatures(message: &str) -> String {
    let Some(signed) = SIGNED.as_ref() else { return String::new() };
    let shortened = signed.replace_all(message, |found: &Captures| {
        match (found.name("answer"), found.name("url")) {
            (Some(answer), _) => {
                let text = |tag: &str| {
                    answer.as_str().split_once(&format!("<{tag}>"))?.1.split(['<', '\n']).next()
                };
                ["Code", "Message"].into_iter().filter_map(text).collect::<Vec<_>>().join(": ")
            }
            (None, Some(url)) => without_signatures(url.as_str()),
            (None, None) => "://".to_owned(),
        }
    });
    shortened.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_are_cut_from_what_a_store_says() {
        let said = "GET https://u:pw@h/t?sv=1&sig=SECRET in 1s: <?xml version=\"1.0\"?>\n<Error><Code>Denied</Code>\
                    <Message>No.\nId</Message><CanonicalRequest>x-amz-security-token:SECRET</CanonicalRequest></Error>";
        assert_eq!(without_signatures(said), "GET https://h/t in 1s: Denied: No.");
    }

    #[test]
    fn statements_with_credentials_are_recognised() {
        for (sql, expected) in [
            ("SET storage.aws_secret_access_key = 'x'", true),
            ("sett `Storage`.\"azure_storage_sas_token\" x", true),
            ("FROM 'az://c/t?sv=1&sig=x'", true),
            ("FROM 's3://id:secret@bucket/t'", true),
            ("ATTACH 'https://h' AS c (TYPE unity,\n Token \"x\")", true),
            ("ATACH 'https://h' AS c (TYPE unit, TOKEN 'x')", true),
            ("ATTACH 'https://h' AS c (TYPE unity, CATALOG 'main', TKEN 'x')", true),
            ("ATTACH 'https://h' AS c (TYPE unity, CATALOG 'main')", false),
            ("SELECT id, token FROM t WHERE token = 'x'", false),
            ("SET storage.aws_region = 'x'", false),
            ("FROM 'abfss://c@a.dfs.core.windows.net/t'", false),
        ] {
            assert_eq!(may_hold_credentials(sql), expected, "{sql}");
        }
    }
}
