//! What to change for a better capture, in the terms of the program that made it.

pub(super) struct Advice {
    pub no_waves: &'static str,
    pub no_detail: &'static str,
    pub other_simd: &'static str,
    pub other_cu: &'static str,
    pub larger_buffer: &'static str,
    pub fewer_tokens: &'static str,
}

pub(super) const ROCPROFV3: Advice = Advice {
    no_waves: "trace others with --att-shader-engine-mask, or launch a larger grid",
    no_detail: "drop --att-no-detail, and check --att-simd-select",
    other_simd: "choose one with --att-simd-select",
    other_cu: "choose one with --att-target-cu, or launch a larger grid",
    larger_buffer: "raise --att-buffer-size (in bytes)",
    fewer_tokens: "trace fewer engines (--att-shader-engine-mask) or SIMDs (--att-simd-select), or sample \
                   counters less often (--att-activity)",
};

pub(super) const TINYGRAD: Advice = Advice {
    no_waves: "launch a larger grid",
    no_detail: "add their engine to SQTT_ITRACE_SE_MASK, or set SQTT_LIMIT_SE=1",
    other_simd: "choose one with SQTT_SIMD_SEL",
    other_cu: "set SQTT_LIMIT_SE=1, or launch a larger grid",
    larger_buffer: "raise SQTT_BUFFER_SIZE (in megabytes)",
    fewer_tokens: "trace the instructions of fewer engines (SQTT_ITRACE_SE_MASK)",
};
