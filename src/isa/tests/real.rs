use std::collections::BTreeSet;

use super::super::{Class, PipeTime, Role};
use super::*;
use crate::capture::Recording;
use crate::sqtt::Category;

/// Calls `check` with the name of the capture, for each recording of those that `select` accepts.
fn for_each_recording(select: impl Fn(&str) -> bool, mut check: impl FnMut(&str, Origin)) {
    for entry in std::fs::read_dir(variable("TT2PERFETTO_FULL_CAPTURES")).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if !select(&name) {
            continue;
        }
        let family = name.split('-').next().unwrap().parse::<crate::Chip>().unwrap().family().unwrap();
        let pickle = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "pkl");
        let input = entry.path().read_dir().unwrap().flatten().map(|file| file.path()).find(pickle);
        for gpu in &Capture::open(input.unwrap_or(entry.path())).unwrap().gpus {
            for recording in &gpu.recordings {
                check(&name, Origin { gpu, recording, family, wave64: false });
            }
        }
    }
}

#[test]
#[ignore = "needs the full captures and LLVM"]
fn full_programs_equal_the_published_listings_by_both_routes() {
    let mut compared = [0, 0];
    let is_rocprofv3 = |name: &str| !name.contains("tinygrad") && !name.contains("-v2-");
    for_each_recording(is_rocprofv3, |name, origin| {
        let listing = origin.recording.listing.as_ref().unwrap();
        let routes = [
            Recording { code_objects: [].into(), ..origin.recording.clone() },
            Recording { listing: None, ..origin.recording.clone() },
        ];
        for (recording, count) in routes.iter().zip(&mut compared) {
            if recording.listing.is_none() && recording.code_objects.is_empty() {
                continue;
            }
            let code = code_with_llvm();
            code.locate(&Origin { recording, ..origin }, &listed_entries(listing));
            let (found, expected) = (rows(&code.program()), listed_rows(listing));
            assert_eq!((found.len(), code.warnings()), (expected.len(), vec![]), "{name}");
            for (found, mut expected) in found.into_iter().zip(expected) {
                // rocprofv3 repeats no name that is not mangled.
                if let Some(symbol) = expected.2.strip_prefix("; ").filter(|_| expected.3.is_empty()) {
                    expected.3 = symbol.to_owned();
                }
                assert_eq!(found, expected, "{name}");
                *count += 1;
            }
        }
    });
    println!("rows from listings and from code objects: {compared:?}");
    assert!(compared.iter().all(|&count| count > 1000));
}

fn fits(class: Class, category: Category) -> bool {
    use Category::*;
    match class {
        Class::Plain(own) => category == own || matches!((own, category), (Vmem, Flat) | (Immed, Message)),
        Class::Either(one, other) => category == one || category == other,
        Class::Branch => matches!(category, Jump | Next),
        Class::ArriveAndWait => matches!(category, Message | Immed),
        Class::BarrierWait | Class::MaybeSilent => category == Immed,
        Class::ScaledMatrix | Class::WideMove => category == Valu,
        Class::Silent => false,
    }
}

/// The PCs and categories that AMD's decoder gives the instructions of a capture, by load address.
fn executed(capture: &str, origin: &Origin) -> BTreeSet<(Pc, Category)> {
    let mut executed = BTreeSet::new();
    let files = variable("TT2PERFETTO_CAPTURES").join(capture).join("expected").read_dir();
    let suffix = format!("_{}.att.isa.txt.zst", origin.recording.dispatch.unwrap());
    for path in files.into_iter().flatten().flatten().map(|file| file.path()) {
        if !path.to_str().unwrap().ends_with(&suffix) {
            continue;
        }
        for line in String::from_utf8_lossy(&Source::file(&path).read().unwrap()).lines() {
            if let ["inst", _, _, _, category, object, address] = line.split(' ').collect::<Vec<_>>()[..] {
                let pc = Pc {
                    object: object.parse().unwrap(),
                    address: u64::from_str_radix(&address[2..], 16).unwrap(),
                };
                let category = Category::ALL.into_iter().find(|known| known.name() == category).unwrap();
                executed.extend((pc != Pc::default()).then_some((pc, category)));
            }
        }
    }
    executed
}

#[test]
#[ignore = "needs the captures, the full captures and LLVM"]
fn full_classes_fit_what_the_hardware_reported() {
    let (mut mnemonics, mut misfits) = (BTreeSet::new(), BTreeSet::new());
    // AMD's decoder gives the waves of the gfx1201 wave-sync captures wrong PCs.
    let select = |name: &str| !name.contains("-v2-") && !name.starts_with("gfx1201-tinygrad-wave-sync");
    for_each_recording(select, |name, origin| {
        let (pcs, categories): (Vec<_>, Vec<_>) = executed(name, &origin).into_iter().unzip();
        let code = code_with_llvm();
        let places = code.locate(&origin, &pcs);
        let program = code.program();
        let unread = places.iter().filter(|place| place.line.is_none()).count();
        if unread > 0 {
            println!("{name}: {unread} of {} PCs unread {:?}", pcs.len(), code.warnings());
        }
        for (line, category) in
            places.iter().zip(categories).filter_map(|(place, c)| Some((&program[place.line?], c)))
        {
            let is_skipped = origin.family != Family::Gfx9
                && category == Category::Immed
                && !matches!(line.class, Class::Plain(Category::Salu) | Class::Branch | Class::Silent);
            let is_surprise =
                category == Category::Message && !line.is_message() && line.role != Role::Barrier;
            if !fits(line.class, category) && !is_skipped
                || is_surprise
                || line.role == Role::Matrix(PipeTime::Unknown)
            {
                misfits.insert((name.to_owned(), line.mnemonic().to_owned(), category));
            }
            mnemonics.insert(line.mnemonic().to_owned());
        }
    });
    println!("{} mnemonics", mnemonics.len());
    assert_eq!(misfits, BTreeSet::new());
    assert!(mnemonics.len() > 1000);
}
