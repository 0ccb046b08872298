//! The entry point for libFuzzer. Only `tests/fuzz/run` builds it.

#![no_main]

mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let target = targets::ALL.iter().find(|(known, _)| *known == name);
    target.expect("FUZZ_TARGET names a target").1
});

/// A panic cannot leave this function, so it aborts, and libFuzzer saves the input.
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
unsafe extern "C" fn test_one_input(data: *const u8, size: usize) -> i32 {
    // SAFETY: libFuzzer passes an allocation of `size` bytes that outlives the call.
    TARGET(unsafe { std::slice::from_raw_parts(data, size) });
    0
}
