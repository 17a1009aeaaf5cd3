//! Reads the names that profilers give their files, and makes names for ours.
//!
//! Prefixes and kernel names can be any text, so names are read from the right. Case does not
//! matter, and neither does what copying or compressing appends, such as ` (1)` or `.gz`.

use std::borrow::Cow;
use std::path::Path;

use super::limits::MAX_ENGINES;

/// Extensions of files that are not looked into when a folder is searched for streams.
const OTHER_EXTENSIONS: &str = "7z a avi bc bmp bz2 c cc ckpt co cpp csv cu db dll doc docx dylib elf exe gguf gif \
    h h5 hip hpp hsaco htm html ico ipynb jpeg jpg js json ll log md mov mp3 mp4 npy npz o onnx out parquet pdf \
    pftrace png pptx pt pth py pyc rgp rlib rs s safetensors sh so sqlite svg tar tgz tif tiff toml tsv ttf txt \
    wav webp whl xls xlsx xml xz yaml yml zip";
const CODE_EXTENSIONS: [&str; 5] = ["out", "hsaco", "co", "elf", "o"];
const MAX_STEM_TEXT_BYTES: usize = 64;

/// What the names of the streams of one recording have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Title {
    /// `<prefix>_<agent>_shader_engine_<se>_<dispatch>.att`
    Rocprofv3 { prefix: String, agent: u64, dispatch: u64 },
    /// `<kernel>_shader_engine_<se>_<dispatch>.att`, taken out of a tinygrad profile.
    Kernel { dispatch: u64, kernel: String },
    /// `<kernel>[_rank<rank>]_v<capture>_se<se>.att`
    Rocprofv2 { kernel: String, rank: Option<u64>, capture: u64 },
    /// Any other name, without its extension and its engine.
    Other(String),
}

impl Title {
    /// The form in which titles are compared.
    pub fn folded(&self) -> Self {
        let mut folded = self.clone();
        match &mut folded {
            Self::Rocprofv3 { prefix: text, .. }
            | Self::Kernel { kernel: text, .. }
            | Self::Rocprofv2 { kernel: text, .. } => *text = text.to_lowercase(),
            Self::Other(_) => {}
        }
        folded
    }
}

/// A file's name, without the extension that compression added.
pub(super) struct FileName<'a> {
    text: &'a str,
    /// Has the same offsets as `text`.
    lowercase: String,
}

/// The last component of `path`, as text.
pub(super) fn last_component(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

impl<'a> FileName<'a> {
    pub fn new(name: &'a str) -> Self {
        let mut lowercase = name.to_ascii_lowercase();
        if let Some((rest, "gz" | "zst" | "zstd")) = lowercase.rsplit_once('.') {
            lowercase.truncate(rest.len());
        }
        Self { text: &name[..lowercase.len()], lowercase }
    }

    pub fn extension(&self) -> &str {
        self.lowercase.rsplit_once('.').map_or("", |(_, extension)| extension)
    }

    pub fn without_extension(&self) -> &'a str {
        self.text.rsplit_once('.').map_or(self.text, |(stem, _)| stem)
    }

    pub fn is_pickle(&self) -> bool {
        matches!(self.extension(), "pkl" | "pickle")
    }

    pub fn suggests_code(&self) -> bool {
        CODE_EXTENSIONS.contains(&self.extension())
    }

    /// Whether the file is plainly something other than a stream or a profile.
    pub fn rules_out_a_trace(&self) -> bool {
        // Sites that take few kinds of attachment make people append an extension.
        let extension = self.extension();
        OTHER_EXTENSIONS.split(' ').any(|other| other == extension)
            && !FileName::new(self.without_extension()).lowercase.ends_with(".att")
    }

    /// The recording and the engine number of a stream.
    pub fn stream(&self) -> Option<(Title, u64)> {
        self.rocprofv3_stream().or_else(|| self.rocprofv2_stream())
    }

    /// The same for a stream that was renamed, but kept a word such as `se3`, `SE_3` or `engine-3`.
    pub fn renamed_stream(&self) -> Option<(Title, u64)> {
        const SEPARATORS: [char; 4] = ['_', '-', ' ', '.'];
        let text = self.without_extension();
        let lowercase = &self.lowercase[..text.len()];
        let mut words = ["engine", "se"].into_iter().flat_map(|word| lowercase.rmatch_indices(word));
        words.find_map(|(at, word)| {
            let front = &text[..at];
            let (se, back) = leading_number(text[at + word.len()..].trim_start_matches(SEPARATORS))?;
            let stands_alone =
                !front.ends_with(char::is_alphabetic) && !back.starts_with(char::is_alphabetic);
            let rest = [front.trim_end_matches(SEPARATORS), back].concat();
            (stands_alone && se < MAX_ENGINES)
                .then(|| (Title::Other(rest.trim_start_matches(SEPARATORS).to_owned()), se))
        })
    }

    fn rocprofv3_stream(&self) -> Option<(Title, u64)> {
        let (front, back) = self.split_at_last("_shader_engine_")?;
        let (se, back) = leading_number(back)?;
        let (dispatch, _) = leading_number(back.strip_prefix('_')?)?;
        let title = match trailing_number(front, "_") {
            Some((prefix, agent)) if !is_tinygrad_kernel(front) => {
                Title::Rocprofv3 { prefix: prefix.to_owned(), agent, dispatch }
            }
            _ => Title::Kernel { dispatch, kernel: front.to_owned() },
        };
        Some((title, se))
    }

    fn rocprofv2_stream(&self) -> Option<(Title, u64)> {
        self.lowercase.rmatch_indices("_se").find_map(|(at, marker)| {
            let (se, _) = leading_number(&self.text[at + marker.len()..])?;
            Some((rocprofv2_title(&self.text[..at])?, se))
        })
    }

    /// The prefix, target and id in `<prefix>_<target>_code_object_id_<id>.out`.
    pub fn code_object(&self) -> Option<(&'a str, &'a str, u64)> {
        let (front, back) = self.split_at_last("_code_object_id_")?;
        let (id, rest) = leading_number(back)?;
        let (prefix, target) = front.rsplit_once('_').unwrap_or(("", front));
        (!rest.contains('.') || self.suggests_code()).then_some((prefix, target, id))
    }

    /// The prefix in `<prefix>_agent_info.csv`.
    pub fn agent_info(&self) -> Option<&'a str> {
        let (prefix, _) = self.split_at_last("_agent_info")?;
        (self.extension() == "csv").then_some(prefix)
    }

    /// The numbers in `ui_output_agent_<agent>_dispatch_<dispatch>`.
    pub fn ui_output(&self) -> Option<(u64, u64)> {
        let (agent, rest) = leading_number(self.lowercase.strip_prefix("ui_output_agent_")?)?;
        Some((agent, leading_number(rest.strip_prefix("_dispatch_")?)?.0))
    }

    /// The recording that rocprofv2 decoded into `<kernel>_v<capture>_ui`.
    pub fn rocprofv2_ui(&self) -> Option<Title> {
        rocprofv2_title(self.split_at_last("_ui")?.0)
    }

    fn split_at_last(&self, marker: &str) -> Option<(&'a str, &'a str)> {
        // `contains` is much the faster search, and most names have no marker.
        let at = self.lowercase.contains(marker).then(|| self.lowercase.rfind(marker))??;
        Some((&self.text[..at], &self.text[at + marker.len()..]))
    }
}

fn rocprofv2_title(text: &str) -> Option<Title> {
    let (front, capture) = trailing_number(text, "_v")?;
    let (kernel, rank) = trailing_number(front, "_rank").map_or((front, None), |(k, rank)| (k, Some(rank)));
    Some(Title::Rocprofv2 { kernel: kernel.to_owned(), rank, capture })
}

/// tinygrad names a kernel `E` (elementwise) or `r` (reduction), followed by its dimensions.
fn is_tinygrad_kernel(text: &str) -> bool {
    // With a single number as large as an agent's handle, `E` or `r` is more likely a prefix.
    let Some(("E" | "r" | "R", dimensions)) = text.split_once('_') else { return false };
    dimensions.split('_').all(|size| size.parse::<u64>().is_ok())
        && !dimensions.parse::<u64>().is_ok_and(|size| size > 1000 && size % 8 != 0)
}

pub(super) fn leading_number(text: &str) -> Option<(u64, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

/// Splits `<front><marker><number>`.
fn trailing_number<'a>(text: &'a str, marker: &str) -> Option<(&'a str, u64)> {
    let rest = text.trim_end_matches(|c: char| c.is_ascii_digit());
    let (front, found) = rest.split_at_checked(rest.len().checked_sub(marker.len())?)?;
    found.eq_ignore_ascii_case(marker).then_some((front, text[rest.len()..].parse().ok()?))
}

/// A name for output files, made of any text.
pub(super) fn stem(text: &str, dispatch: Option<u64>) -> String {
    let mut stem = String::new();
    for c in text.trim_start_matches(|c: char| !c.is_alphanumeric()).chars() {
        if stem.len() + c.len_utf8() > MAX_STEM_TEXT_BYTES {
            break;
        } else if c.is_alphanumeric() || c == '-' {
            stem.push(c);
        } else if !stem.ends_with('_') {
            stem.push('_');
        }
    }
    let stem = Some(stem.trim_end_matches('_')).filter(|stem| !stem.is_empty()).unwrap_or("trace");
    match dispatch {
        Some(dispatch) => format!("{stem}_dispatch_{dispatch}"),
        None if is_windows_device(stem) => format!("{stem}_trace"),
        None => stem.to_owned(),
    }
}

fn is_windows_device(name: &str) -> bool {
    let letters = name.trim_end_matches(char::is_numeric);
    ["con", "prn", "aux", "nul", "com", "lpt"].iter().any(|device| letters.eq_ignore_ascii_case(device))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stream_names_are_read_from_the_right() {
        let v3 = |prefix: &str| Title::Rocprofv3 { prefix: prefix.into(), agent: 26423, dispatch: 5 };
        let kernel = |kernel: &str| Title::Kernel { dispatch: 5, kernel: kernel.into() };
        let v2 = |kernel: &str, rank| Title::Rocprofv2 { kernel: kernel.into(), rank, capture: 1 };
        for (name, title) in [
            ("382_26423_shader_engine_3_5.att", v3("382")),
            ("Été_26423_SHADER_ENGINE_3_5 (1).ATT.GZ", v3("Été")),
            ("a_1_shader_engine_0_1_26423_shader_engine_3_5 copy.att", v3("a_1_shader_engine_0_1")),
            ("r_26423_shader_engine_3_5.att", v3("r")),
            ("E_32_32_4_shader_engine_3_5.att", kernel("E_32_32_4")),
            ("r_4096_shader_engine_3_5.att", kernel("r_4096")),
            ("custom_sync_shader_engine_3_5.att", kernel("custom_sync")),
            ("mla_v2_se9_v1_se3.att", v2("mla_v2_se9", None)),
            ("mla_rank7_v1_se3_second.att", v2("mla", Some(7))),
        ] {
            assert_eq!(FileName::new(name).stream(), Some((title, 3)), "{name}");
        }
        for name in ["gemm.att", "x_se3.att", "1_2_shader_engine_3.att", "_shader_engine__.att"] {
            assert_eq!(FileName::new(name).stream(), None, "{name}");
        }
    }

    #[test]
    fn a_renamed_stream_may_keep_its_engine() {
        for (name, rest) in
            [("se3.att", ""), ("SE_3.ATT.gz", ""), ("a-engine3-b.att", "a-b"), ("se 3 base2", "base2")]
        {
            assert_eq!(FileName::new(name).renamed_stream(), Some((Title::Other(rest.into()), 3)), "{name}");
        }
        for name in ["case3.att", "se3d.att", "se.att", "se20240101.att"] {
            assert_eq!(FileName::new(name).renamed_stream(), None, "{name}");
        }
    }

    #[test]
    fn a_disassembly_is_not_taken_for_its_code_object() {
        let parse = |name| FileName::new(name).code_object();
        assert_eq!(parse("my_run_gfx90a_code_object_id_12.out.zst"), Some(("my_run", "gfx90a", 12)));
        assert_eq!(parse("my_run_gfx90a_code_object_id_12.out.s"), None);
    }

    #[test]
    fn any_name_can_be_read_and_gives_a_safe_stem() {
        let pieces: Vec<_> = "_shader_engine_|_se|_v|_rank|_code_object_id_|_ui|_|7|99999999999999999999|\
                              .|..|/|\\|-|\n|é|İ|\u{202e}|.gz|nul|E"
            .split('|')
            .collect();
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(0..14)).map(|_| *rng.choice(&pieces).unwrap()).collect();
            let name = FileName::new(&text);
            let _ = (
                name.stream(),
                name.renamed_stream(),
                name.code_object(),
                name.rocprofv2_ui(),
                name.rules_out_a_trace(),
            );
            let stem = stem(&text, rng.bool().then_some(u64::MAX));
            assert!(stem.len() < 100 && stem.starts_with(char::is_alphanumeric) && stem != "nul", "{stem}");
            assert!(stem.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)), "{stem}");
        }
    }
}
