//! Hands a trace to Perfetto's UI in the browser, through a server on loopback.
//!
//! The UI may fetch from one loopback port only. If that is taken, a page of ours frames the UI and
//! posts the trace to it.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Seek};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::{env, thread};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use tiny_http::{Header, Method, Request, Response, Server, StatusCode};
use tt2perfetto::{Error, Result, Trace};

use super::console::Console;

const UI_VARIABLE: &str = "TT2PERFETTO_UI";
const PUBLIC_UI: &str = "https://ui.perfetto.dev";
const FETCHABLE_PORT: u16 = 9001;
/// More would make the link too long to copy.
const MOST_EXPANDED_GPUS: usize = 8;
const FRAME: &str = include_str!("viewer.html");

/// A pattern for the names of the traced SIMDs' tracks, and of all tracks above those.
pub fn tracks_to_expand(trace: &Trace) -> String {
    let gpus = BTreeSet::from_iter(trace.streams().iter().map(|stream| stream.gpu));
    let parents = gpus.iter().take(if gpus.len() > 1 { MOST_EXPANDED_GPUS } else { 0 });
    let parents = parents.map(|&gpu| format!("|{}", regex::escape(&trace.capture().gpus[gpu].label)));
    format!(r"^(SE \d+|SIMD \d+{})$", String::from_iter(parents))
}

/// Returns when the browser has fetched the trace at `path`.
pub fn show(path: &Path, expanded: &str, console: &Console) -> Result<()> {
    let failed = |cause| Error::Io { file: format!("{} (--open)", path.display()), cause };
    let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = listen(FETCHABLE_PORT).or_else(|_| listen(0)).map_err(failed)?;
    let site = Site::new(path, expanded, listener.local_addr().map_err(failed)?.port()).map_err(failed)?;
    let server = Server::from_listener(listener, None).map_err(|cause| failed(io::Error::other(cause)))?;

    // Even a quiet run needs this: a browser that does not start need not say so.
    let (link, port) = (site.link(), site.port);
    console.say("waiting for a browser to open this link (Ctrl-C stops):");
    console.say(format_args!("  {link}"));
    console.say(format_args!(
        "from another machine, forward port {port} first: ssh -L {port}:127.0.0.1:{port} HOST"
    ));
    if has_browser() {
        // Some browsers' commands return only when the window is closed.
        thread::spawn(move || open::that(link));
    }
    while !site.answer(server.recv().map_err(failed)?).map_err(failed)? {}
    Ok(())
}

fn has_browser() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_desktop =
        cfg!(any(windows, target_os = "macos")) || is_set("DISPLAY") || is_set("WAYLAND_DISPLAY");
    has_desktop && !is_set("SSH_CONNECTION") && !is_set("SSH_TTY")
}

struct Site<'a> {
    file: &'a Path,
    /// A pattern for the tracks that the UI is to expand.
    expanded: &'a str,
    port: u16,
    /// The UI's page, and its origin.
    ui: String,
    ui_origin: String,
    /// The path of our page. Neither other sites nor other users of the machine can guess it.
    page: String,
    /// The path of the trace.
    trace: String,
}

impl<'a> Site<'a> {
    fn new(file: &'a Path, expanded: &'a str, port: u16) -> io::Result<Self> {
        let ui =
            env::var(UI_VARIABLE).ok().filter(|ui| !ui.is_empty()).unwrap_or_else(|| PUBLIC_UI.to_owned());
        let ui_origin = origin_of(&ui).ok_or_else(|| {
            io::Error::other(format!("{UI_VARIABLE} must be an address such as {PUBLIC_UI}"))
        })?;
        // The standard library seeds this from the system's randomness.
        let secret = RandomState::new();
        let page = format!("/{:016x}{:016x}/", secret.hash_one(0), secret.hash_one(1));
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
        let ui = format!("{}/", ui.trim_end_matches('/'));
        Ok(Self { file, expanded, port, ui, ui_origin, trace: format!("{page}{name}"), page })
    }

    fn is_framed(&self) -> bool {
        self.port != FETCHABLE_PORT
    }

    fn link(&self) -> String {
        let own = format!("http://127.0.0.1:{}", self.port);
        if self.is_framed() {
            own + &self.page
        } else {
            format!("{}&url={own}{}", self.ui_link(), self.trace)
        }
    }

    fn ui_link(&self) -> String {
        let commands =
            json!([{ "id": "dev.perfetto.ExpandTracksByRegex", "args": [self.expanded] }]).to_string();
        format!("{}#!/viewer?startupCommands={}", self.ui, utf8_percent_encode(&commands, NON_ALPHANUMERIC))
    }

    /// Says whether the whole trace has now been sent.
    fn answer(&self, request: Request) -> io::Result<bool> {
        let field =
            |name| request.headers().iter().find(|it| it.field.equiv(name)).map(|it| it.value.as_str());
        // A site can point a name of its own at loopback, and would then count as our origin.
        let host = field("Host").and_then(|host| host.split(':').next());
        let is_ours = matches!(host, Some("127.0.0.1" | "localhost"));
        let is_allowed = is_ours && field("Origin").is_none_or(|origin| origin == self.ui_origin);
        let cors = || header("Access-Control-Allow-Origin", &self.ui_origin);
        // A client that has gone away may try again, so failures to respond are not ours.
        _ = match (request.method(), request.url()) {
            _ if !is_allowed => request.respond(Response::empty(403)),
            (Method::Get, url) if url == self.trace => {
                let mut file = File::open(self.file)?;
                let size = file.metadata()?.len();
                let headers = vec![
                    cors(),
                    header("Content-Type", "application/octet-stream"),
                    header("Cache-Control", "no-store"),
                ];
                let response = Response::new(StatusCode(200), headers, &file, Some(size as usize), None);
                // With the length known, the UI can show its progress.
                let sent = request.respond(response.with_chunked_threshold(usize::MAX));
                return Ok(sent.is_ok() && file.stream_position()? == size);
            }
            // A browser may ask before it lets a public site reach loopback.
            (Method::Options, url) if url == self.trace => {
                let allowance = header("Access-Control-Allow-Private-Network", "true");
                request.respond(Response::empty(204).with_header(cors()).with_header(allowance))
            }
            (Method::Get, url) if url == self.page && self.is_framed() => {
                let html = header("Content-Type", "text/html; charset=utf-8");
                request.respond(Response::from_data(self.frame()).with_header(html))
            }
            // This also tells the UI that no trace processor is listening here.
            _ => request.respond(Response::empty(404).with_header(cors())),
        };
        Ok(false)
    }

    fn frame(&self) -> String {
        FRAME.replace("SETTINGS", &json!({ "ui": self.ui_link(), "trace": self.trace }).to_string())
    }
}

/// `None` unless `url` is a plain web address, which is safe in a header and in a script.
fn origin_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let default_port = match scheme {
        "http" => ":80",
        "https" => ":443",
        _ => return None,
    };
    let host = rest.split('/').next().filter(|host| !host.is_empty())?.to_ascii_lowercase();
    let is_plain = rest.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/[]%".contains(c));
    is_plain.then(|| format!("{scheme}://{}", host.strip_suffix(default_port).unwrap_or(&host)))
}

fn header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).expect("our headers are ASCII")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_written_as_browsers_send_it() {
        assert_eq!(origin_of(PUBLIC_UI).unwrap(), PUBLIC_UI);
        assert_eq!(origin_of("https://Tools.example:443/perfetto/").unwrap(), "https://tools.example");
        assert_eq!(origin_of("http://localhost:10000").unwrap(), "http://localhost:10000");
        for url in ["localhost:10000", "file:///ui", "http://", "http://a/</script>", "http://a\r\nb: c"] {
            assert_eq!(origin_of(url), None, "{url}");
        }
    }
}
