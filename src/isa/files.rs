//! Opens code objects and listings when they are first needed, and says which one holds a PC.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::elf::Image;
use super::listing::Listing;
use super::{Origin, bundle};
use crate::capture::{CodeObject, Found, Source};
use crate::sqtt::Pc;
use crate::{Chip, Error};

/// Firmware that preloads a kernel's arguments skips this much code, which would have loaded them.
const PRELOAD_BYTES: u64 = 256;

/// No code is further than this from where its object was loaded.
const MAX_OBJECT_BYTES: u64 = 1 << 32;

/// What a file was read as, or the warning that says why it could not be.
type Opened<T> = Result<Arc<T>, String>;

/// A PC in a code object.
#[derive(Clone)]
pub(super) struct Resolved {
    pub file: Arc<str>,
    pub image: Arc<Image>,
    /// The id of the object, or 0, and the ELF address.
    pub pc: Pc,
}

#[derive(Default)]
pub(super) struct Files {
    chip_flag: Option<Chip>,
    /// About files that were needed and could not be used.
    pub warnings: BTreeSet<String>,
    /// One image for a code object, and one for each GPU of a bundle.
    images: FxHashMap<String, Opened<[Arc<Image>]>>,
    listings: FxHashMap<String, Opened<Listing>>,
    /// The user's files that turned out to be an announced object, by process and id.
    adopted: FxHashMap<(usize, u64), CodeObject>,
}

impl Files {
    pub fn new(chip_flag: Option<Chip>) -> Self {
        Self { chip_flag, ..Self::default() }
    }

    pub fn chip(&mut self, origin: &Origin) -> Option<Chip> {
        let fits = |chip: &Chip| chip.family() == Some(origin.family);
        let flag = self.chip_flag.filter(fits);
        let mut of_objects = origin.recording.code_objects.iter().filter_map(|object| {
            // A bundle for several chips does not say which one ran it.
            let images = self.images(&object.source).ok()?;
            images.iter().map(|image| image.chip()).reduce(|a, b| a.filter(|_| a == b))?
        });
        of_objects.find(fits).or(origin.gpu.chip.filter(fits)).or(flag)
    }

    /// The code object that holds `pc`.
    pub fn resolve(&mut self, origin: &Origin, pc: Pc) -> Option<Resolved> {
        if pc.object == 0 {
            return self.resolve_raw(origin, pc.address);
        }
        let objects = origin.recording.code_objects.iter();
        let (source, image) = (objects.filter(|object| object.id == Some(pc.object)))
            .find_map(|object| Some((object.source.clone(), self.image(origin, &object.source)?)))
            .or_else(|| {
                let source = self.adopt(origin, pc)?.source;
                Some((source.clone(), self.image(origin, &source)?))
            })?;
        Some(Resolved { file: source.name().into(), image, pc })
    }

    fn resolve_raw(&mut self, origin: &Origin, address: u64) -> Option<Resolved> {
        let mut below: Vec<_> = (origin.recording.code_objects.iter())
            .filter_map(|object| Some((object.load_address.filter(|&base| base <= address)?, object)))
            .filter(|(base, _)| address - base < MAX_OBJECT_BYTES)
            .collect();
        below.sort_by_key(|&(base, _)| Reverse(base));
        below.into_iter().find_map(|(base, object)| {
            let pc = Pc { object: object.id.unwrap_or(0), address: address - base };
            let image = self.image(origin, &object.source).filter(|image| image.has_code_at(pc.address))?;
            Some(Resolved { file: object.source.name().into(), image, pc })
        })
    }

    /// The file without an id that stands for the object of `pc`: the only one in which a function
    /// was seen to start where a wave did.
    fn adopt(&mut self, origin: &Origin, pc: Pc) -> Option<CodeObject> {
        let key = (origin.gpu.process, pc.object);
        if !self.adopted.contains_key(&key) {
            let mut fitting: Vec<_> = (origin.recording.code_objects.iter())
                .filter(|object| object.id.is_none())
                .filter(|object| {
                    self.image(origin, &object.source).is_some_and(|image| starts_function(&image, pc))
                })
                .collect();
            fitting.dedup_by_key(|object| object.source.name().to_owned());
            if let [first, second, ..] = fitting[..] {
                let (first, second) = (first.source.name(), second.source.name());
                self.warnings.insert(format!(
                    "{first} and {second} could both be code object {}; pass only the one that ran",
                    pc.object
                ));
                return None;
            }
            self.adopted.insert(key, fitting.pop()?.clone());
        }
        self.adopted.get(&key).cloned()
    }

    /// Whether `source` has turned out to be an announced object.
    pub fn has_adopted(&self, source: &Source) -> bool {
        self.adopted.values().any(|object| object.source.name() == source.name())
    }

    /// Why each of the user's files does not hold `pc`, which none does.
    pub fn passed_over(&mut self, origin: &Origin, pc: Pc) -> Vec<String> {
        let given = origin.recording.code_objects.iter().filter(|object| object.found == Found::ByUser);
        let reason = |object: &CodeObject| {
            // A file that cannot be used at all has a warning of its own.
            let (name, image) = (object.source.name(), self.image(origin, &object.source)?);
            match object.id {
                _ if pc.object == 0 => Some(format!(
                    "{name}, loaded at {:#x}, has no code where waves ran",
                    object.load_address?
                )),
                Some(id) => Some(format!("{name} is code object {id}, by its name")),
                None => (!starts_function(&image, pc) && !self.has_adopted(&object.source))
                    .then(|| format!("{name} has no kernel that starts where waves did")),
            }
        };
        given.filter_map(reason).collect()
    }

    pub fn listing(&mut self, origin: &Origin) -> Option<Arc<Listing>> {
        let source = origin.recording.listing.as_ref()?;
        let opened = self
            .listings
            .entry(source.name().to_owned())
            .or_insert_with(|| open(source, |bytes| Listing::parse(&bytes)));
        opened.clone().map_err(|warning| self.warnings.insert(warning)).ok()
    }

    /// The image in `source` for the GPU of `origin`.
    fn image(&mut self, origin: &Origin, source: &Source) -> Option<Arc<Image>> {
        let chip = origin.gpu.chip.or(self.chip_flag);
        let image = self.images(source).and_then(|images| {
            choose(&images, origin, chip).map_err(|cause| Error::unusable(source.name(), cause).to_string())
        });
        image.map_err(|warning| self.warnings.insert(warning)).ok()
    }

    fn images(&mut self, source: &Source) -> Opened<[Arc<Image>]> {
        let parse = |bytes: bytes::Bytes| -> Result<Vec<_>, String> {
            Ok(match bundle::entries(&bytes)? {
                // An entry can also be bitcode.
                Some(entries) => entries.into_iter().flat_map(Image::parse).map(Arc::new).collect(),
                None => vec![Arc::new(Image::parse(bytes)?)],
            })
        };
        self.images.entry(source.name().to_owned()).or_insert_with(|| open(source, parse)).clone()
    }
}

fn starts_function(image: &Image, pc: Pc) -> bool {
    let symbol = image.function_at(pc.address).and_then(|(_, symbol)| symbol);
    symbol.is_some_and(|symbol| matches!(pc.address - symbol.address, 0 | PRELOAD_BYTES))
}

fn open<T, U: ?Sized>(source: &Source, parse: impl FnOnce(bytes::Bytes) -> Result<T, String>) -> Opened<U>
where
    Arc<U>: From<T>,
{
    let parsed =
        source.read().and_then(|bytes| parse(bytes).map_err(|cause| Error::unusable(source.name(), cause)));
    parsed.map(Arc::from).map_err(|error| error.to_string())
}

fn choose(images: &[Arc<Image>], origin: &Origin, chip: Option<Chip>) -> Result<Arc<Image>, String> {
    let fitting: Vec<_> =
        images.iter().filter(|image| image.family().is_none_or(|family| family == origin.family)).collect();
    let targets = || images.iter().filter_map(|image| image.target).collect::<Vec<_>>().join(", ");
    match (fitting.iter().find(|image| chip.is_some() && image.chip() == chip), &fitting[..]) {
        (Some(&image), _) => Ok(image.clone()),
        (None, []) if images.is_empty() => {
            Err("the offload bundle has no code object for an AMD GPU".to_owned())
        }
        (None, []) => Err(format!("built for {}, but the trace is from a {} GPU", targets(), origin.family)),
        (None, &[first, ref rest @ ..]) if rest.iter().all(|image| image.target == first.target) => {
            Ok(first.clone())
        }
        (None, _) => Err(format!("has code for {}; name the one that ran with --gpu", targets())),
    }
}
