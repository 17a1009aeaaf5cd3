//! Plays the browser's part in `--open`, by hand and with Chromium.

mod support;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};
use support::sample;
use tempfile::TempDir;
use tiny_http::{Header, Response, Server};

const FETCHABLE: &str = "127.0.0.1:9001";
/// Nothing is ever asked of it: these tests start no browser.
const UI: &str = "https://ui.invalid";

/// Tells the test's server what the UI shows, once an engine has been expanded.
const PROBE: &str = r#"
const probe = setInterval(async () => {
  const tracks = window.app?.trace?.workspace.flatTracks ?? [];
  const isOpen = (track) => !track || track.expanded && isOpen(track.parent);
  if (!tracks.some((track) => track.name == "SE 0" && track.expanded)) return;
  clearInterval(probe);
  const count = await app.trace.engine.query("select count(*) as n from slice where category glob '[A-Z]*'");
  const simds = tracks.filter((track) => /^SIMD \d$/.test(track.name) && isOpen(track)).length;
  fetch("/shown", { method: "POST", body: JSON.stringify({ instructions: count.firstRow({ n: 0 }).n, simds }) });
}, 200);
"#;

/// There is one fetchable port, so tests take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A process that does not outlive a failed test.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The command, waiting for a browser.
struct Waiting {
    process: Process,
    folder: TempDir,
    link: String,
    port: u16,
}

struct Reply {
    status: u16,
    /// In lowercase.
    head: String,
    body: Vec<u8>,
}

impl Waiting {
    fn start(input: &Path, ui: &str, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tt2perfetto"));
        command
            .arg(input)
            .args(["my trace.pftrace", "--open", "--quiet"])
            .args(flags)
            .current_dir(folder.path());
        // Over SSH, it starts no browser by itself.
        command.env("TT2PERFETTO_UI", ui).env("SSH_CONNECTION", "test").stderr(Stdio::piped());
        let mut process = Process(command.spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map(Result::unwrap);
        let link = lines.find(|line| line.starts_with("  http")).unwrap().trim().to_owned();
        let port = between(&lines.next().unwrap(), "ssh -L ", ":").parse().unwrap();
        Self { process, folder, link, port }
    }

    /// The path that the link has the browser ask for first.
    fn linked_path(&self) -> &str {
        self.link.rsplit_once(&format!("127.0.0.1:{}", self.port)).unwrap().1
    }

    /// The fetchable port may be taken on any machine, so this follows either kind of link.
    fn trace_path(&self) -> String {
        if !self.linked_path().ends_with('/') {
            return self.linked_path().to_owned();
        }
        let page = self.ask("GET", self.linked_path(), "127.0.0.1", None);
        between(std::str::from_utf8(&page.body).unwrap(), "\"trace\":\"", "\"").to_owned()
    }

    fn ask(&self, method: &str, path: &str, host: &str, origin: Option<&str>) -> Reply {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let origin = origin.map(|origin| format!("Origin: {origin}\r\n")).unwrap_or_default();
        let fields = format!("Host: {host}:{}\r\n{origin}Connection: close\r\n", self.port);
        socket.write_all(format!("{method} {path} HTTP/1.1\r\n{fields}\r\n").as_bytes()).unwrap();
        let mut reply = Vec::new();
        socket.read_to_end(&mut reply).unwrap();
        let body = reply.split_off(reply.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(reply).unwrap().to_lowercase();
        Reply { status: between(&head, " ", " ").parse().unwrap(), head, body }
    }

    #[track_caller]
    fn assert_serves_the_trace_and_stops(mut self, origin: Option<&str>) {
        let reply = self.ask("GET", &self.trace_path(), "127.0.0.1", origin);
        assert!(reply.head.contains(&format!("access-control-allow-origin: {UI}\r\n")), "{}", reply.head);
        assert!(reply.body == fs::read(self.folder.path().join("my trace.pftrace")).unwrap());
        assert!(self.process.0.wait().unwrap().success());
    }
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    text.split_once(before).and_then(|(_, rest)| rest.split_once(after)).unwrap().0
}

#[test]
fn only_the_first_part_is_served_and_only_to_the_ui() {
    let _turn = turn();
    let waiting = Waiting::start(&sample("gemm"), UI, &["--max-slices", "9000"]);
    let path = waiting.trace_path();
    for (method, path, host, origin, status) in [
        ("POST", "/status", "127.0.0.1", Some(UI), 404),
        ("GET", "/", "127.0.0.1", None, 404),
        ("GET", "/my_trace.pftrace", "127.0.0.1", None, 404),
        ("GET", &path.replace(".pftrace", ".part2.pftrace"), "127.0.0.1", Some(UI), 404),
        ("GET", &path, "127.0.0.1", Some("https://other.invalid"), 403),
        ("GET", &path, "127.0.0.1", Some("null"), 403),
        ("GET", &path, "other.invalid", None, 403),
        ("OPTIONS", &path, "localhost", Some(UI), 204),
    ] {
        let reply = waiting.ask(method, path, host, origin);
        assert_eq!((reply.status, reply.body.len()), (status, 0), "{method} {path} {host} {origin:?}");
    }
    waiting.assert_serves_the_trace_and_stops(Some(UI));
}

#[test]
fn with_the_port_taken_a_page_frames_the_ui() {
    let _turn = turn();
    // If this fails, the port is taken all the same.
    let _taken = TcpListener::bind(FETCHABLE);
    let waiting = Waiting::start(&sample("gemm"), UI, &[]);
    assert!(waiting.link.starts_with(&format!("http://127.0.0.1:{}/", waiting.port)), "{}", waiting.link);
    let page = waiting.ask("GET", waiting.linked_path(), "127.0.0.1", None);
    assert!(String::from_utf8(page.body).unwrap().contains(&format!("{UI}/#!/")));
    waiting.assert_serves_the_trace_and_stops(None);
}

#[test]
#[ignore = "needs Perfetto's UI in TT2PERFETTO_UI_DIR, Chromium in CHROMIUM or on PATH, and port 9001"]
fn chromium_shows_the_trace_with_its_simds_expanded() {
    let _turn = turn();
    let taken = TcpListener::bind(FETCHABLE).expect("port 9001 is free");
    assert_eq!(shown(&sample("gemm"), true), json!({ "instructions": 17376, "simds": 8 }));
    drop(taken);

    let two_processes = TempDir::new().unwrap();
    for (name, to) in [("gemm", "a (1)"), ("gemm-prefetch", "b")] {
        let stream = &support::files_ending(&sample(name), ".att")[0];
        fs::create_dir(two_processes.path().join(to)).unwrap();
        fs::copy(stream, two_processes.path().join(to).join(stream.file_name().unwrap())).unwrap();
    }
    assert_eq!(shown(two_processes.path(), false), json!({ "instructions": 8688 + 8816, "simds": 8 }));
}

/// Opens the command's link in Chromium, against a local copy of the UI with the probe added.
fn shown(input: &Path, is_framed: bool) -> Value {
    let (ui, files) = (Server::http("127.0.0.1:0").unwrap(), support::required("TT2PERFETTO_UI_DIR"));
    let mut waiting = Waiting::start(input, &format!("http://{}", ui.server_addr()), &[]);
    assert_eq!(waiting.port != 9001, is_framed);
    let mut browser = Command::new(chromium());
    browser.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-quic"]);
    browser.args([
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]);
    browser.arg(format!("--user-data-dir={}", waiting.folder.path().join("profile").display()));
    let _browser = Process(browser.arg(&waiting.link).stderr(Stdio::null()).spawn().unwrap());
    loop {
        let mut request = ui.recv_timeout(Duration::from_secs(120)).unwrap().expect("the UI shows the trace");
        let name = request.url()[1..].split('?').next().unwrap().to_owned();
        let (content, kind) = match (name.as_str(), name.rsplit('.').next().unwrap()) {
            ("shown", _) => {
                assert!(waiting.process.0.wait().unwrap().success());
                return serde_json::from_reader(request.as_reader()).unwrap();
            }
            ("", _) => {
                let page = fs::read_to_string(files.join("index.html")).unwrap();
                (Ok((page + "<script src=probe.js></script>").into_bytes()), "text/html")
            }
            ("probe.js", _) => (Ok(PROBE.into()), "text/javascript"),
            (_, "js") => (fs::read(files.join(&name)), "text/javascript"),
            (_, "css") => (fs::read(files.join(&name)), "text/css"),
            (_, "wasm") => (fs::read(files.join(&name)), "application/wasm"),
            _ => (fs::read(files.join(&name)), "application/octet-stream"),
        };
        let status = if content.is_ok() { 200 } else { 404 };
        let response = Response::from_data(content.unwrap_or_default()).with_status_code(status);
        _ = request.respond(response.with_header(Header::from_bytes("Content-Type", kind).unwrap()));
    }
}

fn chromium() -> PathBuf {
    let on_path =
        || ["chromium", "chromium-browser", "google-chrome"].iter().find_map(|it| which::which(it).ok());
    env::var_os("CHROMIUM").map(PathBuf::from).or_else(on_path).expect("set CHROMIUM")
}
