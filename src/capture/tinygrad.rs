//! Finds the streams, programs and devices in tinygrad's `profile.pkl`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::limits::MAX_PICKLE_NAME_BYTES;
use super::pickle::{Flaw, Object, Pickle, Value};
use super::scan::{Stream, engine_number, fingerprint};
use super::{CodeObject, Engine, Found, Gpu, Recording, Source, names};
use crate::sqtt::Family;
use crate::{Chip, Result};

const KEYS: [&str; 11] =
    ["device", "se", "blob", "kern", "exec_tag", "name", "tag", "lib", "base", "props", "gfx_target_version"];

/// Whether the pickle that starts with `head` is worth reading when it merely lies in a folder.
pub(super) fn looks_like_profile(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    text.contains("Profile") && text.contains("Event")
}

/// The devices that have streams, each labelled with its name.
pub(super) fn read(source: &Source, warnings: &mut Vec<String>) -> Result<Vec<Gpu>> {
    let bytes = source.read()?;
    let pickle = Pickle::read(&bytes, &KEYS);
    if let Some(flaw @ (Flaw::TooDeep | Flaw::TooLarge)) = pickle.flaw {
        return Err(source.unusable(flaw));
    }
    let mut profile = Profile { source, bytes: &bytes, pickle: &pickle, devices: BTreeMap::new() };
    let mut problems = profile.add_events();
    let gpus: Vec<Gpu> = profile.devices.into_iter().filter_map(Device::into_gpu).collect();
    if gpus.is_empty() {
        let cause = pickle.flaw.map(|flaw| flaw.to_string()).or(problems.into_iter().next());
        return Err(source.unusable(cause.as_deref().unwrap_or(
            "this pickle holds no thread traces; tinygrad records them with VIZ=2, or PROFILE=1 SQTT=1",
        )));
    }
    problems.extend(pickle.flaw.map(|flaw| format!("{flaw}; only the streams before that point are used")));
    warnings.extend(problems.iter().map(|problem| source.unusable(problem).to_string()));
    Ok(gpus)
}

/// Knows the streams of some profiles, and so their copies.
#[derive(Default)]
pub(super) struct Profiles {
    /// Spares reading the streams that cannot be copies.
    fingerprints: HashSet<u64>,
    origins: FxHashMap<Bytes, (Option<Chip>, Rc<Recording>)>,
}

impl Profiles {
    /// Adds the GPUs of one profile. Returns false if all of its streams were known.
    pub fn add(&mut self, gpus: &[Gpu]) -> bool {
        let known = self.origins.len();
        for gpu in gpus {
            for recording in gpu.recordings.iter().cloned().map(Rc::new) {
                for Engine { source, .. } in &recording.engines {
                    let (Ok(head), Ok(bytes)) = (source.head(), source.read()) else { continue };
                    self.fingerprints.insert(fingerprint(&head));
                    self.origins.entry(bytes).or_insert((gpu.chip, Rc::clone(&recording)));
                }
            }
        }
        self.origins.len() > known
    }

    /// The chip and the recording that `stream` was taken from.
    pub fn origin_of(&self, stream: &Stream) -> Option<&(Option<Chip>, Rc<Recording>)> {
        self.fingerprints.get(&stream.fingerprint)?;
        self.origins.get(&stream.source.read().ok()?)
    }
}

struct Profile<'a> {
    source: &'a Source,
    bytes: &'a Bytes,
    pickle: &'a Pickle<'a>,
    devices: BTreeMap<String, Device>,
}

#[derive(Default)]
struct Device {
    chip: Option<Chip>,
    programs: HashMap<ProgramKey, Program>,
    dispatches: Vec<Dispatch>,
}

/// How a stream refers to its program.
#[derive(Clone, PartialEq, Eq, Hash)]
enum ProgramKey {
    Tag(u64),
    /// In older profiles.
    Name(String),
}

#[derive(Clone)]
struct Program {
    name: Option<String>,
    code: Arc<[CodeObject]>,
}

struct Dispatch {
    number: u64,
    key: Option<ProgramKey>,
    /// Looked up when the dispatch is met, since a later program may take over a name.
    program: Option<Program>,
    engines: BTreeMap<u32, Source>,
}

impl<'a> Profile<'a> {
    /// Returns what was wrong with the streams that it left out.
    fn add_events(&mut self) -> Vec<String> {
        let mut problems = Vec::new();
        let mut seen = HashSet::new();
        for (index, &event) in self.pickle.objects.iter().enumerate() {
            match event.class {
                b"ProfileDeviceEvent" => self.add_device(event),
                b"ProfileProgramEvent" => self.add_program(event, index),
                b"ProfileSQTTEvent" => match self.pickle.get(event.attributes, "blob") {
                    // A pickle can repeat a large value for two bytes, but it is only one stream.
                    Value::Bytes(blob) if !seen.insert(blob.as_ptr()) => {}
                    Value::Bytes(blob) => problems.extend(self.add_stream(event, index, blob).err()),
                    _ => problems.push(format!("event {index} has no stream in its `blob`")),
                },
                _ => {}
            }
        }
        problems
    }

    fn add_device(&mut self, event: Object) {
        let properties = self.pickle.get(event.attributes, "props");
        if let Some(version) = self.integer(properties, "gfx_target_version") {
            let name = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
            self.device(event).chip = name.parse().ok();
        }
    }

    fn add_program(&mut self, event: Object, index: usize) {
        let name = self.text(event.attributes, "name");
        let code = match self.pickle.get(event.attributes, "lib") {
            Value::Bytes(elf) => Some(CodeObject {
                found: Found::ByProfiler,
                id: None,
                load_address: self.integer(event.attributes, "base"),
                source: self.part(&format!("program in event {index}"), elf),
            }),
            _ => None,
        };
        let keys =
            [self.integer(event.attributes, "tag").map(ProgramKey::Tag), name.clone().map(ProgramKey::Name)];
        let program = Program { name, code: code.into_iter().collect() };
        self.device(event).programs.extend(keys.into_iter().flatten().map(|key| (key, program.clone())));
    }

    fn add_stream(&mut self, event: Object, index: usize, blob: &[u8]) -> std::result::Result<(), String> {
        let se = self.integer(event.attributes, "se").ok_or(format!("event {index} names no engine"))?;
        let se = engine_number(se)?;
        let place = format!("SE {se} in event {index}");
        let source = self.part(&place, blob);
        let number = self.integer(event.attributes, "exec_tag");
        let tag = self.integer(event.attributes, "kern").map(ProgramKey::Tag);
        let key = tag.or_else(|| self.text(event.attributes, "kern").map(ProgramKey::Name));

        let Device { dispatches, programs, .. } = self.device(event);
        let continues = dispatches.last().is_some_and(|last| {
            number.map_or(se != 0, |number| number == last.number)
                && key == last.key
                && !last.engines.contains_key(&se)
        });
        if !continues {
            dispatches.push(Dispatch {
                number: number.unwrap_or(dispatches.len() as u64 + 1),
                program: key.as_ref().and_then(|key| programs.get(key)).cloned(),
                key,
                engines: BTreeMap::new(),
            });
        }
        Family::detect(blob).map_err(|cause| format!("{place}: {cause}"))?;
        if let Some(dispatch) = dispatches.last_mut() {
            dispatch.engines.insert(se, source);
        }
        Ok(())
    }

    fn device(&mut self, event: Object) -> &mut Device {
        let name = self.text(event.attributes, "device").unwrap_or_default();
        self.devices.entry(name).or_default()
    }

    fn part(&self, place: &str, bytes: &[u8]) -> Source {
        Source::memory(format!("{} ({place})", self.source.name()), self.bytes.slice_ref(bytes))
    }

    fn integer(&self, dict: Value, key: &str) -> Option<u64> {
        let Value::Integer(number) = self.pickle.get(dict, key) else { return None };
        Some(number)
    }

    fn text(&self, dict: Value, key: &str) -> Option<String> {
        let Value::Text(text) = self.pickle.get(dict, key) else { return None };
        Some(String::from_utf8_lossy(&text[..text.len().min(MAX_PICKLE_NAME_BYTES)]).into_owned())
    }
}

impl Device {
    fn into_gpu((label, device): (String, Self)) -> Option<Gpu> {
        let dispatches = device.dispatches.into_iter().filter(|dispatch| !dispatch.engines.is_empty());
        let mut recordings: Vec<_> =
            dispatches.map(|dispatch| dispatch.into_recording(&device.programs)).collect();
        recordings.sort_by_key(|recording| recording.dispatch);
        (!recordings.is_empty()).then_some(Gpu {
            home: Default::default(),
            label,
            process: 0,
            chip: device.chip,
            top_clock_mhz: None,
            recordings,
        })
    }
}

impl Dispatch {
    fn into_recording(self, programs: &HashMap<ProgramKey, Program>) -> Recording {
        let program = self.program.or_else(|| programs.get(self.key.as_ref()?).cloned());
        let (kernel, code_objects) = match (program, self.key) {
            (Some(program), _) => (program.name, program.code),
            (None, Some(ProgramKey::Name(name))) => (Some(name), Arc::default()),
            (None, _) => (None, Arc::default()),
        };
        // tinygrad always traces CU 0, but on gfx9 its engine number spills into the header's CU field.
        let engine = |(se, source)| Engine { se, source, traced_cu: Some(0) };
        Recording {
            by_tinygrad: true,
            stem: names::stem(kernel.as_deref().unwrap_or_default(), Some(self.number)),
            dispatch: Some(self.number),
            kernel,
            code_objects,
            engines: self.engines.into_iter().map(engine).collect(),
            ..Recording::default()
        }
    }
}
