//! What releases have stored must open whole. Each folder in `stored/` is a warehouse that one of them
//! made from `sources.sql` and a run of `p.sql`. Never change one: a new format gets a new folder.

use std::fs;
use std::path::Path;

use crate::lake::Lake;

const PIPELINE: &str = include_str!("stored/p.sql");

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

#[tokio::test]
async fn a_pipeline_carries_on_in_a_warehouse_of_format_1() {
    let lake = Lake::new();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pipeline/stored/format_1");
    copy_folder(&stored, lake.folder.path());
    assert_eq!(lake.sql("SELECT person, place FROM raw.moves").await, "1 Linz; 1 Wien; 2 Pécs");

    lake.run(PIPELINE).await;
    assert_eq!(lake.sql("FROM total").await, "4");

    // Late events fit in only if the earlier ones, the delete too, are still known.
    lake.sql("INSERT INTO raw.events VALUES (1, 'Graz', 'U', 20), (2, 'Győr', 'U', 25)").await;
    lake.run(PIPELINE).await;
    assert_eq!(
        lake.sql("FROM homes").await,
        "1 Graz 20 30; 1 Linz 30 NULL; 1 Wien 10 20; 2 Győr 25 40; 2 Pécs 10 25"
    );
    assert_eq!(lake.sql("FROM total").await, "6");
    assert_eq!(lake.sql("SELECT sum(passed_records) FROM expectation_results()").await, "6");
}
