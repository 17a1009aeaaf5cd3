//! Which counters an instruction raises, and which it waits for.

use super::text::Text;
use super::{Class, Counter, Role};
use crate::sqtt::{Category, Family};

/// The role of an instruction that raises a counter.
pub(super) fn memory_role(text: Text, class: Class, family: Family) -> Option<Role> {
    let gfx12 = family >= Family::Gfx12;
    let (lds, scalar) = if gfx12 { (Counter::Ds, Counter::Km) } else { (Counter::Lgkm, Counter::Lgkm) };
    let has = |part| text.mnemonic.contains(part);
    let (counter, second, in_order) = match class {
        _ if has("prefetch") => return None,
        _ if has("_async_") => (Counter::Async, None, true),
        _ if text.is(&["tensor_"]) => (Counter::Tensor, None, true),
        _ if text.is(&["exp"]) || has("param_load") || has("direct_load") => (Counter::Exp, None, true),
        _ if text.is(&["ds_"]) => (lds, None, true),
        _ if text.is(&["s_sendmsg", "s_get_barrier_state", "s_barrier_signal_isfirst"]) => {
            (scalar, None, false)
        }
        Class::Plain(Category::Smem) | Class::Either(Category::Smem, _) => (scalar, None, false),
        Class::Plain(Category::Flat) => (vector_counter(text, family)?, Some(lds), false),
        Class::Plain(Category::Vmem | Category::Bvh) => (vector_counter(text, family)?, None, true),
        _ => return None,
    };
    Some(Role::Memory { counters: [Some(counter), second], in_order })
}

fn vector_counter(text: Text, family: Family) -> Option<Counter> {
    let returns = || text.has("glc") || text.modifier("th").is_some_and(|hint| hint.contains("RETURN"));
    let stores = text.mnemonic.contains("store") || text.mnemonic.contains("atomic") && !returns();
    match family {
        _ if text.is(&["buffer_gl0_inv", "buffer_gl1_inv", "dds_"]) => None,
        Family::Gfx9 => Some(Counter::Vm),
        Family::Gfx10 | Family::Gfx11 => Some(if stores { Counter::Vs } else { Counter::Vm }),
        _ if text.is(&["image_sample", "image_gather", "image_msaa_load"]) => Some(Counter::Sample),
        _ if text.is(&["image_bvh"]) => Some(Counter::Bvh),
        _ if stores || text.is(&["global_wb"]) => Some(Counter::Store),
        _ => Some(Counter::Load),
    }
}

/// The count down to which a wait lets each counter fall, by [`Counter`].
pub(super) fn limits(text: Text, family: Family) -> [Option<u8>; Counter::ALL.len()] {
    let mut limits = [None; Counter::ALL.len()];
    let mut set = |name: &str, count: Option<u16>| {
        if let Some(counter) = Counter::ALL.into_iter().find(|counter| counter.name() == name) {
            limits[counter as usize] = count.filter(|&n| n < no_wait(counter, family)).map(|n| n as u8);
        }
    };
    if text.mnemonic == "s_wait_idle" || text.mnemonic == "s_waitcnt" && family >= Family::Gfx12 {
        return [Some(0); Counter::ALL.len()];
    } else if text.mnemonic == "s_waitcnt" {
        for (name, count) in text.fields() {
            set(name, count.parse().ok());
        }
    } else if let Some(name) = text.mnemonic.strip_prefix("s_waitcnt_") {
        // Any register but `null` adds a value that the text does not show.
        set(name, text.immediate().filter(|_| text.operands().next() == Some("null")));
    } else if let Some(names) = text.mnemonic.strip_prefix("s_wait_") {
        match names.split_once('_') {
            Some((high, low)) => {
                set(high, text.immediate().map(|fields| fields >> 8 & 63));
                set(low, text.immediate().map(|fields| fields & 63));
            }
            None => set(names, text.immediate()),
        }
    }
    limits
}

/// A counter's field with all its bits set, which waits for nothing.
fn no_wait(counter: Counter, family: Family) -> u16 {
    match counter {
        Counter::Exp | Counter::Bvh => 7,
        Counter::Lgkm if family == Family::Gfx9 => 15,
        Counter::Km => 31,
        _ => 63,
    }
}

#[cfg(test)]
mod tests {
    use super::super::classify::classify;
    use super::*;
    use Family::*;

    fn describe(text: &str, family: Family) -> String {
        let words: Vec<_> = match classify(text, family, None).1 {
            Role::Memory { counters, in_order } => {
                let names = counters.into_iter().flatten().map(Counter::name);
                names.chain((!in_order).then_some("unordered")).map(String::from).collect()
            }
            Role::Wait(limits) => Counter::ALL
                .iter()
                .zip(limits)
                .filter_map(|(counter, limit)| Some(format!("{}<={}", counter.name(), limit?)))
                .collect(),
            _ => Vec::new(),
        };
        words.join(" ")
    }

    #[test]
    fn memory_instructions_raise_their_counters() {
        for (family, text, expected) in [
            (Gfx9, "global_store_dword v0, v1, s[0:1]", "vmcnt"),
            (Gfx9, "buffer_wbl2 sc1", "vmcnt"),
            (Gfx9, "s_memtime s[0:1]", "lgkmcnt unordered"),
            (Gfx9, "exp mrt0 v0, v0, v0, v0", "expcnt"),
            (Gfx10, "flat_store_dword v[0:1], v2", "vscnt lgkmcnt unordered"),
            (Gfx11, "global_atomic_add_u32 v0, v1, s[0:1]", "vscnt"),
            (Gfx11, "global_atomic_add_u32 v2, v0, v1, s[0:1] glc", "vmcnt"),
            (Gfx11, "buffer_gl0_inv", ""),
            (Gfx11, "lds_param_load v0, attr0.x", "expcnt"),
            (Gfx12, "global_atomic_add_u32 v2, v0, v1, s[0:1] th:TH_ATOMIC_RETURN", "loadcnt"),
            (Gfx12, "global_wb", "storecnt"),
            (Gfx12, "global_inv", "loadcnt"),
            (Gfx12, "image_gather4 v[0:3], v0", "samplecnt"),
            (Gfx12, "image_bvh_intersect_ray v[0:3]", "bvhcnt"),
            (Gfx12, "ds_bvh_stack_push4_pop1_rtn_b32 v0", "dscnt"),
            (Gfx12, "s_buffer_prefetch_data s[0:3], 0x0, null, 0", ""),
            (Gfx12, "s_barrier_signal_isfirst -1", "kmcnt unordered"),
            (Mi400, "global_load_async_to_lds_b32 v0, v[2:3], off", "asynccnt"),
            (Mi400, "tensor_load_to_lds s[0:3], s[4:11]", "tensorcnt"),
        ] {
            assert_eq!(describe(text, family), expected, "{text}");
        }
    }

    #[test]
    fn waits_are_read_from_their_text() {
        for (family, text, expected) in [
            (Gfx9, "s_waitcnt vmcnt(20) lgkmcnt(0)", "vmcnt<=20 lgkmcnt<=0"),
            (Gfx9, "s_waitcnt vmcnt(63) expcnt(7) lgkmcnt(15)", ""),
            (Gfx10, "s_waitcnt lgkmcnt(15)", "lgkmcnt<=15"),
            (Gfx11, "s_waitcnt_vscnt null, 0x2", "vscnt<=2"),
            (Gfx12, "s_wait_kmcnt 0x0", "kmcnt<=0"),
            (Gfx12, "s_wait_loadcnt_dscnt 0x301", "loadcnt<=3 dscnt<=1"),
            (Gfx12, "s_wait_storecnt_dscnt 0x3f00", "dscnt<=0"),
            (Mi400, "s_wait_xcnt 0x0", ""),
        ] {
            assert_eq!(describe(text, family), expected, "{text}");
        }
        assert_eq!(limits(Text::new("s_waitcnt lgkmcnt(3)"), Gfx12), [Some(0); 12]);
    }
}
