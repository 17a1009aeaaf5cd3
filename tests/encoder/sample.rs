//! How the captures in `samples/` are made, and variations of them.

use std::fs;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use tempfile::TempDir;

use super::model::{Engine, Program, Run};
use super::{Cycles, Family, Header};

pub const AGENT: u32 = 31337;
pub const DISPATCH: u32 = 1;
/// In a real run, id 1 goes to the runtime's own kernels.
pub const OBJECT_ID: u64 = 2;

/// A capture folder, whose code object and listing come from `samples/build.sh`.
#[derive(Clone, Copy)]
pub struct Sample {
    pub name: &'static str,
    pub pid: u32,
    pub gpu: &'static str,
    pub family: Family,
    pub engines: u8,
    /// The words of the kernel's arguments that follow its first two pointers.
    pub arguments: [u32; 4],
    pub counters: bool,
}

pub const GEMM: Sample = Sample {
    name: "gemm",
    pid: 4100,
    gpu: "gfx950",
    family: Family::Gfx9,
    engines: 2,
    // A third pointer, n and k.
    arguments: [0, 0, 4096, 256],
    counters: true,
};

const fn small(name: &'static str, pid: u32, gpu: &'static str, family: Family) -> Sample {
    Sample { name, pid, gpu, family, engines: 1, arguments: [4, 0, 0, 0], counters: false }
}

pub const SAMPLES: [Sample; 7] = [
    GEMM,
    Sample { name: "gemm-prefetch", pid: 4200, engines: 1, ..GEMM },
    small("gfx950", 4300, "gfx950", Family::Gfx9),
    small("gfx10", 4400, "gfx1030", Family::Gfx10),
    small("gfx11", 4500, "gfx1100", Family::Gfx11),
    small("gfx12", 4600, "gfx1201", Family::Gfx12),
    small("mi400", 4700, "gfx1250", Family::Mi400),
];

pub fn samples_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples")
}

impl Sample {
    pub fn program(&self) -> Program {
        Program::parse(
            &fs::read_to_string(samples_folder().join(format!("kernels/{}.lst", self.name))).unwrap(),
        )
    }

    /// Shader engine `se`, set up as the runtime would from the kernel's descriptor.
    pub fn engine(&self, se: u8) -> Engine {
        let name = format!("{}/host/{}_{}_code_object_id_{OBJECT_ID}.out", self.name, self.pid, self.gpu);
        let bytes = fs::read(samples_folder().join(name)).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let symbol = elf.symbols().find(|symbol| symbol.name().unwrap().ends_with(".kd")).unwrap();
        let section = elf.section_by_index(symbol.section_index().unwrap()).unwrap();
        let descriptor = section.data_range(symbol.address(), 64).unwrap().unwrap();
        let word = |offset: usize| u32::from_le_bytes(descriptor.as_chunks().0[offset / 4]);
        let lds_blocks = word(0).div_ceil(match self.family {
            Family::Gfx9 => 1280,
            Family::Mi400 => 1024,
            _ => 512,
        });
        let image_end = elf.segments().map(|segment| segment.address() + segment.size()).max().unwrap();
        let is_gfx9 = self.family == Family::Gfx9;
        Engine {
            // rocprofv3's defaults.
            header: Header { cu: 1, simd: 3, generation: 6, ..Header::new(self.family) },
            cus: if is_gfx9 { 8 } else { 4 },
            slots: if is_gfx9 { 2 } else { 4 },
            rounds: 2,
            arguments: [[0; 4], self.arguments].concat(),
            object_id: OBJECT_ID,
            load_size: image_end.next_multiple_of(4096),
            resources: [word(48), word(52) | lds_blocks << 15],
            lanes: if is_gfx9 || self.family == Family::Gfx10 { 64 } else { 32 },
            // Each engine's trace starts at another moment.
            launch: 2400 + 800 * Cycles::from(self.engines - 1 - se),
            // The interval of `--att-activity 8` with 8 CUs.
            counter_interval: self.counters.then_some(576),
            ..Engine::new(self.family, u64::from(self.pid) + u64::from(se))
        }
    }

    pub fn runs(&self) -> Vec<Run> {
        (0..self.engines).map(|se| self.engine(se).run(&self.program())).collect()
    }

    /// The text of its `code.json`.
    pub fn listing(&self) -> String {
        let name = format!("{}/ui_output_agent_{AGENT}_dispatch_{DISPATCH}/code.json", self.name);
        fs::read_to_string(samples_folder().join(name)).unwrap()
    }
}

/// A capture folder with the code of `listing`, and a stream for each engine and dispatch number.
pub fn folder_of(listing: &str, streams: &[(u32, u32, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (se, dispatch, bytes) in streams {
        let ui = folder.path().join(format!("ui_output_agent_{AGENT}_dispatch_{dispatch}"));
        fs::create_dir_all(&ui).unwrap();
        fs::write(ui.join("code.json"), listing).unwrap();
        fs::write(folder.path().join(format!("1_{AGENT}_shader_engine_{se}_{dispatch}.att")), bytes).unwrap();
    }
    folder
}
