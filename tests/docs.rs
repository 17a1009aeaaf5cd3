//! The documents' commands work, and their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The path and the text of each Markdown file.
fn documents() -> Vec<(PathBuf, String)> {
    let entries =
        ["", "docs", "samples"].into_iter().flat_map(|folder| root().join(folder).read_dir().unwrap());
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// The commands in indented and fenced blocks that need nothing but the samples.
fn sample_commands(document: &str) -> Vec<String> {
    let (mut commands, mut is_fenced) = (Vec::new(), false);
    for line in document.replace("\r\n", "\n").replace("\\\n", "").lines() {
        let text = line.trim_start();
        is_fenced ^= text.starts_with("```");
        let command = text.strip_prefix("$ ").unwrap_or(text);
        if (is_fenced || line.starts_with("    "))
            && command.starts_with("tt2perfetto ")
            && command.contains("samples/")
            && !command.contains("--open")
        {
            commands.push(command.to_owned());
        }
    }
    commands
}

/// The files that inline links, pictures and link definitions name.
fn linked_files(document: &str) -> Vec<&str> {
    let link = Regex::new(r"(?m)\]\(([^)\s]+)|^\[[^\]^]+\]: +(\S+)").unwrap();
    let targets = link.captures_iter(document).map(|link| link.extract::<1>().1[0]);
    targets
        .filter(|target| !target.contains(':') && !target.starts_with('#'))
        .map(|target| target.split_once('#').map_or(target, |(file, _)| file))
        .collect()
}

#[test]
fn commands_are_found_in_blocks_only() {
    let document = "tt2perfetto reads samples/prose
    tt2perfetto samples/a \\\n-o b
    tt2perfetto samples/a --open
    tt2perfetto capture/
```sh
$ tt2perfetto summary samples/c
```
tt2perfetto reads samples/prose";
    assert_eq!(sample_commands(document), ["tt2perfetto samples/a -o b", "tt2perfetto summary samples/c"]);
}

#[test]
fn only_relative_links_are_followed() {
    let document = "[a](a.md#b) ![c](d/c.png \"C\") [e](#e) [f](https://perfetto.dev)\n[g]: ../g.md";
    assert_eq!(linked_files(document), ["a.md", "d/c.png", "../g.md"]);
}

#[cfg(unix)]
#[test]
fn the_documented_commands_succeed() {
    use std::env;
    use std::process::Command;

    // `sh` forgets the status of all but the last command of a pipeline.
    const NOTE_FAILURE: &str = r#"tt2perfetto() { command tt2perfetto "$@" || : > failed; }"#;

    let mut folders = vec![Path::new(env!("CARGO_BIN_EXE_tt2perfetto")).parent().unwrap().to_owned()];
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap()));
    let search_path = env::join_paths(folders).unwrap();

    let mut commands_run = 0;
    for (path, document) in documents() {
        // A document's commands share a folder, since one may read what another wrote.
        let scratch = tempfile::tempdir().unwrap();
        let copy = Command::new("cp").arg("-R").args([&root().join("samples"), scratch.path()]).status();
        assert!(copy.unwrap().success());
        for command in sample_commands(&document) {
            let mut shell = Command::new("sh");
            shell.args(["-ec", &format!("{NOTE_FAILURE}\n{command}")]);
            let output = shell.current_dir(&scratch).env("PATH", &search_path).output().unwrap();
            assert!(
                output.status.success() && !scratch.path().join("failed").exists(),
                "{}: {command}\n{}",
                path.display(),
                String::from_utf8_lossy(&output.stderr)
            );
            commands_run += 1;
        }
    }
    assert_ne!(commands_run, 0);
}

#[test]
fn relative_links_lead_to_files() {
    let mut links_followed = 0;
    for (path, document) in documents() {
        for file in linked_files(&document) {
            assert!(path.parent().unwrap().join(file).exists(), "{}: {file} does not exist", path.display());
            links_followed += 1;
        }
    }
    assert_ne!(links_followed, 0);
}
