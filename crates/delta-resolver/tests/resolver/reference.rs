//! Keeps `docs/functions.md` equal to what the registry says.

use std::path::Path;

use delta_spark::{Function, families};

const INTRODUCTION: &str = "\
# Functions

This page lists the built-in functions and operators. `SHOW FUNCTIONS` and `DESCRIBE FUNCTION EXTENDED name`
show the same in the shell. [SQL](sql.md#functions) explains the signatures.

The page is generated from the functions' definitions, and a test runs each example. In a result, `, `
separates the values of a row, and `; ` separates rows.
";

/// Formats `text` as code in a table's cell.
fn code(text: &str) -> String {
    let text = text.replace('|', "\\|").replace('\n', "\\n");
    match text.as_str() {
        "" => "(empty)".to_owned(),
        _ if text.contains('`') => format!("`` {text} ``"),
        _ => format!("`{text}`"),
    }
}

fn row(Function { names, signatures, doc, examples, .. }: &Function) -> String {
    let signatures: Vec<_> = signatures.iter().map(|signature| code(signature)).collect();
    let others: Vec<_> = names[1..].iter().map(|name| code(name)).collect();
    let others =
        if others.is_empty() { String::new() } else { format!(" Also {}.", others.join(", ")) };
    let (example, result) = examples[0];
    let doc = doc.replace('|', "\\|");
    let signatures = signatures.join("<br>");
    format!("| {signatures} | {doc}{others} | {} gives {} |\n", code(example), code(result))
}

fn page() -> String {
    let mut sections: Vec<(&str, Vec<&Function>)> = Vec::new();
    for family in families() {
        match sections.iter_mut().find(|(title, _)| *title == family.title) {
            Some((_, functions)) => functions.extend(family.functions),
            None => sections.push((family.title, family.functions.iter().collect())),
        }
    }
    let link = |title: &str| format!("[{title}](#{})", title.to_lowercase().replace(' ', "-"));
    let links: Vec<_> = sections.iter().map(|(title, _)| link(title)).collect();
    let mut page = format!("{INTRODUCTION}\n{}\n", links.join(" · "));
    for (title, mut functions) in sections {
        functions.sort_by_key(|function| function.names[0]);
        page += &format!("\n## {title}\n\n| Function | Meaning | Example |\n|---|---|---|\n");
        page.extend(functions.into_iter().map(row));
    }
    page
}

#[test]
fn the_reference_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/functions.md");
    if std::env::var_os("REGENERATE").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|found| found == page()),
        "docs/functions.md is out of date. Run `REGENERATE=1 cargo test --test resolver reference`"
    );
}
