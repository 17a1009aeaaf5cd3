//! Asks Perfetto's own engine what is in a trace.

use std::path::Path;
use std::process::Command;

pub type Table = Vec<Vec<String>>;

/// Some dropped events count only as `info`.
const IMPORT_ERRORS: &str =
    "select name, value from stats where value > 0 and (severity != 'info' or name glob '*_errors')";
const UNCLOSED: &str = "select name from slice where dur < 0";

/// The rows of each query. The trace must load without an error.
pub fn query_all(trace: &Path, queries: &[&str]) -> Vec<Table> {
    let mut command = Command::new(super::required("TT2PERFETTO_SQL"));
    let output = command
        .arg("--unpack-zstd")
        .arg(trace)
        .args([IMPORT_ERRORS, UNCLOSED])
        .args(queries)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let rows = |result: &str| {
        result.lines().skip(1).map(|row| row.split('\t').map(String::from).collect()).collect()
    };
    let mut tables: Vec<Table> = String::from_utf8(output.stdout).unwrap().split("\n\n").map(rows).collect();
    let faults: Table = tables.drain(..2).flatten().collect();
    assert!(faults.is_empty(), "{}: {faults:?}", trace.display());
    tables
}

pub fn query<const N: usize>(trace: &Path, queries: [&str; N]) -> [Table; N] {
    query_all(trace, &queries).try_into().unwrap()
}

/// The one number in a table.
pub fn number(table: &Table) -> i64 {
    assert_eq!((table.len(), table[0].len()), (1, 1), "{table:?}");
    table[0][0].parse().unwrap()
}
