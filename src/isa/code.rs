//! All the code of a capture, read as far as waves are seen to need it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::explore::{Draft, explore};
use super::files::{Files, Resolved};
use super::linker::Unit;
use super::objdump::{self, Failure, Objdump};
use super::readers::{ImageReader, ListingReader, Names};
use super::{PipeTime, Program, Role, dwarf};
use crate::Chip;
use crate::capture::{Gpu, Recording, Source};
use crate::sqtt::{Family, LineId, Pc};

/// The code of one capture. It opens no file and starts no disassembler before a PC calls for it,
/// and does neither twice for the same code. Threads can share it.
pub struct Code(Mutex<State>);

/// The stream in which some PCs were seen.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub gpu: &'a Gpu,
    pub recording: &'a Recording,
    pub family: Family,
    /// Whether waves have 64 lanes, for code whose kernel descriptor is not at hand.
    pub wave64: bool,
}

/// Where a PC is in the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    /// The index in [`Program::functions`]. It has no lines if only its symbol is known.
    pub function: Option<usize>,
    pub line: Option<LineId>,
}

impl Code {
    /// `chip_flag` is the chip that the user named, if any.
    pub fn new(chip_flag: Option<Chip>) -> Self {
        Self(Mutex::new(State { files: Files::new(chip_flag), ..State::default() }))
    }

    #[cfg(test)]
    pub(super) fn with_objdump(objdump: Objdump) -> Self {
        Self(Mutex::new(State { objdump, ..State::default() }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds the functions around `pcs` to the program, and says where each PC is. The same calls in
    /// the same order give the same ids.
    pub(crate) fn locate(&self, origin: &Origin, pcs: &[Pc]) -> Vec<Place> {
        self.state().locate(origin, pcs)
    }

    /// Everything that has been located so far.
    pub fn program(&self) -> Arc<Program> {
        self.state().program.clone()
    }

    /// The demangled name of the function around `pc`. It leaves the program as it is.
    pub(crate) fn kernel_name(&self, origin: &Origin, pc: Pc) -> Option<Arc<str>> {
        let files = &mut self.state().files;
        let in_image =
            files.resolve(origin, pc).and_then(|at| Names::in_image(&at.image, at.pc.address, origin));
        let names =
            in_image.or_else(|| Names::in_listing(&*files.listing(origin)?, pc.object, pc.address))?;
        Some(names.name.into())
    }

    /// The chip of the stream's family that a code object or the capture names, or else the user.
    pub(crate) fn chip(&self, origin: &Origin) -> Option<Chip> {
        self.state().files.chip(origin)
    }

    /// Whether waves were seen to start in `source`, a code object without an id.
    pub(crate) fn has_adopted(&self, source: &Source) -> bool {
        self.state().files.has_adopted(source)
    }

    /// The text of the section `.sqtt_funcmap` of the code object around `pc`.
    pub(crate) fn marker_table(&self, origin: &Origin, pc: Pc) -> Option<Arc<str>> {
        let files = &mut self.state().files;
        match files.resolve(origin, pc) {
            Some(at) => at.image.marker_table().map(Arc::from),
            None => files.listing(origin)?.marker_tables.get(&pc.object).map(|table| table.as_str().into()),
        }
    }

    /// Where the function with this index came from, in words.
    pub(crate) fn provenance(&self, function: usize) -> String {
        let state = &mut *self.state();
        match state.provenances.get(function) {
            Some(Provenance { file, program: Some(program) }) => {
                let described =
                    state.releases.entry(program.clone()).or_insert_with(|| objdump::describe(program));
                format!("{file}, disassembled by {described}")
            }
            Some(Provenance { file, program: None }) => file.to_string(),
            None => "unknown code".to_owned(),
        }
    }

    /// What could not be read and what to do about it, one line each, sorted.
    pub fn warnings(&self) -> Vec<String> {
        let state = self.state();
        let mut warnings = &state.warnings | &state.files.warnings;
        const SHOWN: usize = 8;
        let passed_over: String =
            state.passed_over.iter().take(SHOWN).map(|why| format!("{why}; ")).collect();
        if state.lacks_an_address {
            warnings.insert(format!(
                "instructions are not named: the trace does not say where their code was loaded; \
                 {passed_over}pass --code-object FILE@ADDRESS"
            ));
        }
        if !state.missing_objects.is_empty() {
            let ids = state.missing_objects.iter();
            let mut ids: Vec<_> = ids.take(SHOWN).map(u64::to_string).collect();
            ids.extend((state.missing_objects.len() > SHOWN).then(|| "...".to_owned()));
            warnings.insert(format!(
                "instructions are not named: found neither code object {} nor a code.json that lists it; \
                 {passed_over}pass --code-object FILE",
                ids.join(", ")
            ));
        }
        warnings.into_iter().collect()
    }
}

#[derive(Default)]
struct State {
    files: Files,
    objdump: Objdump,
    program: Arc<Program>,
    /// By file, the chip that it is for, and id.
    image_units: FxHashMap<ImageKey, Unit>,
    /// By process and id, since each dispatch's listing has only its own functions.
    listing_units: FxHashMap<(usize, u64), Unit>,
    /// By function.
    provenances: Vec<Provenance>,
    /// Each disassembler's name and release.
    releases: FxHashMap<PathBuf, String>,
    missing_objects: BTreeSet<u64>,
    /// Waves ran at an address at which no known object was loaded.
    lacks_an_address: bool,
    /// Why the user's files did not make up for either.
    passed_over: BTreeSet<String>,
    warnings: BTreeSet<String>,
}

type ImageKey = (Arc<str>, Option<&'static str>, u64);

#[derive(Clone)]
struct Provenance {
    file: Arc<str>,
    /// The disassembler, if one was used.
    program: Option<PathBuf>,
}

impl State {
    fn locate(&mut self, origin: &Origin, pcs: &[Pc]) -> Vec<Place> {
        let mut by_object = Vec::<(Option<Resolved>, Vec<(usize, Pc)>)>::new();
        let mut group_of = FxHashMap::default();
        let wanted = || pcs.iter().copied().enumerate().filter(|&(_, pc)| pc != Pc::default());
        // A kernel's entry can tell which of the user's files the PCs before it are in.
        for (_, pc) in wanted() {
            self.files.resolve(origin, pc);
        }
        for (index, pc) in wanted() {
            let resolved = self.files.resolve(origin, pc);
            let pc = resolved.as_ref().map_or(pc, |at| at.pc);
            let group = *group_of
                .entry((resolved.as_ref().map(|at| at.file.clone()), pc.object))
                .or_insert_with(|| {
                    by_object.push((resolved, Vec::new()));
                    by_object.len() - 1
                });
            by_object[group].1.push((index, pc));
        }

        let mut places = vec![Place::default(); pcs.len()];
        let first_new_line = self.program.lines.len();
        for (resolved, members) in by_object {
            let addresses: Vec<_> = members.iter().map(|(_, pc)| pc.address).collect();
            let found = match resolved {
                Some(resolved) => self.locate_in_image(origin, &resolved, &addresses),
                None => self.locate_without_image(origin, members[0].1.object, &addresses),
            };
            for ((index, _), place) in members.into_iter().zip(found) {
                places[index] = place;
            }
        }
        let is_untimed = self.program.lines[first_new_line..]
            .iter()
            .any(|line| line.role == Role::Matrix(PipeTime::Unknown));
        if is_untimed && self.files.chip(origin).is_none() {
            let warning = "the time of some matrix instructions depends on the chip; name it with --gpu";
            self.warnings.insert(warning.to_owned());
        }
        places
    }

    fn locate_in_image(&mut self, origin: &Origin, at: &Resolved, addresses: &[u64]) -> Vec<Place> {
        let start_of = |address| at.image.function_at(address).map(|(range, _)| range.start);
        if addresses.iter().any(|&address| start_of(address).is_none()) {
            self.warnings
                .insert(format!("{}: has no code where waves ran; is it from another build?", at.file));
        }
        // What the listing has had to supply once keeps those lines.
        let listed = self.listing_units.get(&(origin.gpu.process, at.pc.object));
        let is_listed =
            |address| origin.recording.listing.is_some() && listed.is_some_and(|unit| unit.knows(address));
        let unlisted: Vec<_> = addresses.iter().copied().filter(|&address| !is_listed(address)).collect();
        let failure = self.disassemble(origin, at, &unlisted).err();

        let in_image = |state: &Self, address| {
            let unit = state.image_units.get(&image_key(at));
            unit.map(|unit| unit.place(&state.program, address, start_of(address))).unwrap_or_default()
        };
        let mut places = Vec::new();
        for &address in addresses {
            let mut place = in_image(self, address);
            if place.line.is_none() {
                let listed = self.locate_in_listing(origin, at.pc.object, &[address])[0];
                match (&failure, start_of(address)) {
                    _ if listed.line.is_some() => place = listed,
                    (Some(failure), Some(start)) => {
                        self.warnings.insert(failure.advice());
                        self.add_from_image(
                            origin,
                            at,
                            vec![Draft { start, instructions: BTreeMap::new() }],
                            None,
                        );
                        place = in_image(self, address);
                    }
                    _ => {}
                }
            }
            places.push(place);
        }
        if let Some(Failure::Fault(cause)) =
            failure.filter(|_| places.iter().all(|place| place.line.is_some()))
        {
            self.warnings.insert(format!("{cause}; using code.json instead"));
        }
        places
    }

    fn disassemble(&mut self, origin: &Origin, at: &Resolved, addresses: &[u64]) -> Result<(), Failure> {
        let target = match at.image.target {
            Some(target) => target.to_owned(),
            None => self.files.chip(origin).ok_or_else(|| Failure::UnknownChip(at.file.clone()))?.to_string(),
        };
        let unit = self.image_units.get(&image_key(at));
        let objdump = &mut self.objdump;
        let mut reader = ImageReader { image: &at.image, origin, target: &target, objdump, program: None };
        let mut drafts =
            explore(&mut reader, addresses, |address| unit.is_some_and(|unit| unit.knows(address)))?;
        let program = reader.program;

        // The LLVM that wrote the listing may know instructions that this one refuses.
        drafts.retain(|draft| {
            let mut refused = draft.instructions.iter().filter(|(_, instruction)| instruction.is_none());
            !refused.any(|(&address, _)| {
                self.files
                    .listing(origin)
                    .is_some_and(|listing| listing.has_instruction(at.pc.object, address))
            })
        });
        let instructions = drafts.iter_mut().flat_map(|draft| draft.instructions.values_mut().flatten());
        if program.is_some()
            && let Err(error) = dwarf::add_sources(&at.image, instructions)
        {
            self.warnings.insert(format!("{}: source lines cannot be read: {error}", at.file));
        }
        self.add_from_image(origin, at, drafts, program);
        Ok(())
    }

    fn add_from_image(
        &mut self,
        origin: &Origin,
        at: &Resolved,
        drafts: Vec<Draft>,
        program: Option<PathBuf>,
    ) {
        // Code for one chip runs on no other, whatever else the process has loaded.
        let chip = at.image.chip().or_else(|| self.files.chip(origin));
        let unit = self.image_units.entry(image_key(at)).or_insert_with(|| Unit::new(at.pc.object));
        unit.add(
            &mut self.program,
            drafts,
            |start| Names::in_image(&at.image, start, origin),
            origin.family,
            chip,
        );
        self.provenances.resize(self.program.functions.len(), Provenance { file: at.file.clone(), program });
    }

    fn locate_without_image(&mut self, origin: &Origin, object: u64, addresses: &[u64]) -> Vec<Place> {
        let places = self.locate_in_listing(origin, object, addresses);
        if let Some(index) = places.iter().position(|place| place.function.is_none()) {
            self.passed_over.extend(self.files.passed_over(origin, Pc { object, address: addresses[index] }));
            if object == 0 {
                self.lacks_an_address = true;
            } else {
                self.missing_objects.insert(object);
            }
        }
        places
    }

    fn locate_in_listing(&mut self, origin: &Origin, object: u64, addresses: &[u64]) -> Vec<Place> {
        let (Some(source), Some(listing)) = (&origin.recording.listing, self.files.listing(origin)) else {
            return vec![Place::default(); addresses.len()];
        };
        let unit =
            self.listing_units.entry((origin.gpu.process, object)).or_insert_with(|| Unit::new(object));
        let mut reader = ListingReader { listing: &listing, object };
        let drafts = explore(&mut reader, addresses, |address| unit.knows(address)).unwrap_or_default();
        let names = |start| Names::in_listing(&listing, object, start);
        unit.add(&mut self.program, drafts, names, origin.family, self.files.chip(origin));
        self.provenances
            .resize(self.program.functions.len(), Provenance { file: source.name().into(), program: None });

        let start_of = |address| listing.function_at(object, address).map(|(range, _)| range.start);
        addresses.iter().map(|&address| unit.place(&self.program, address, start_of(address))).collect()
    }
}

fn image_key(at: &Resolved) -> ImageKey {
    (at.file.clone(), at.image.target, at.pc.object)
}
