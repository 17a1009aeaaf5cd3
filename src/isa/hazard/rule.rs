//! The names of the hazards.

macro_rules! rules {
    ($($id:ident $description:literal)*) => {
        /// A reason why two instructions must be kept apart.
        ///
        /// The gaps in the numbering (D1, D3, F3) are the neighbouring cases that need no wait.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(crate) enum Rule {
            $(#[doc = $description] $id,)*
        }

        impl Rule {
            #[cfg(test)]
            pub(super) const ALL: &[Self] = &[$(Self::$id),*];

            /// Its name in `docs/hazards.md`, such as `G2`.
            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$id => stringify!($id),)*
                }
            }

            /// What it is about, in a few words.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$id => $description,)*
                }
            }
        }
    };
}

rules! {
    G1 "vector memory access depends on a scalar result of the VALU"
    G2 "VALU depends on a scalar result of the VALU"
    G3 "lane number comes from the VALU"
    G4 "v_div_fmas depends on a VCC from the VALU"
    G5 "DPP depends on a VALU result"
    G6 "DPP after the VALU changed EXEC"
    G7 "lane access after the VALU changed EXEC"
    G8 "EXEC is an operand after the VALU changed it"
    G9 "lane is read from a VALU result"
    G10 "ordinary VALU depends on a transcendental result"
    G11 "register is used after a write to part of it"
    G12 "register is used after a packed instruction wrote it"
    G13 "data of a wide store is overwritten"
    G14 "data of a wide buffer store with an SGPR offset is overwritten"
    G15 "M0 is used implicitly after a scalar write"
    G16 "hardware register is accessed after s_setreg"
    G17 "return from a trap after TRAPSTS was set"
    G18 "lane swap depends on a VALU result"
    G19 "lane swap after v_cmpx"
    G20 "VCCZ or EXECZ is an operand after the VALU changed the mask"
    G21 "memory clause would be unsafe to replay after a page fault"
    D2 "dot product multiplies the result of the same opcode"
    D4 "dot product's result register is used by another kind of dot product"
    D5 "dot product's result register is used by the VALU or memory"
    D6 "MFMA depends on a dot product"
    M1 "MFMA depends on a VALU result"
    M2 "MFMA after the VALU changed EXEC"
    M3 "MFMA accumulates onto a 2-pass MFMA"
    M4 "XDL MFMA accumulates onto an MFMA result that cannot be forwarded"
    M5 "f32 MFMA accumulates onto an MFMA result that cannot be forwarded"
    M6 "f64 MFMA accumulates onto an MFMA result that cannot be forwarded"
    M7 "MFMA multiplies the result of an MFMA"
    M8 "MFMA's result register is used by the VALU or memory"
    M9 "accumulator input of a running MFMA is overwritten"
    F1 "f64 4x4x4 MFMA accumulates onto another"
    F2 "MFMA accumulates onto an f64 MFMA result that cannot be forwarded"
    F4 "MFMA multiplies the result of an f64 MFMA"
    F5 "VALU depends on an f64 MFMA"
    F6 "result of an f64 MFMA is overwritten"
    F7 "memory access depends on an f64 MFMA"
    F8 "f64 FMA after an f64 MFMA, whatever its registers"
    F9 "memory access depends on a VALU result across an f64 MFMA"
}
