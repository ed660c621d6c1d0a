//! Checks that the processor has the instructions of x86-64-v3, which this build uses everywhere.
//!
//! The compiler may use them in this module too. So its code is too plain to give it a reason: it
//! has no arrays, shifts or formatting.

use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::hint::black_box;
use std::io::Write;

/// SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, XSAVE, OSXSAVE, AVX and F16C, in
/// ECX of CPUID's leaf 1.
const BASIC: u32 = 0x3cd8_3201;
/// BMI1, AVX2 and BMI2, in EBX of leaf 7.
const STRUCTURED: u32 = 0x128;
/// LAHF and LZCNT, in ECX of leaf 0x8000_0001.
const EXTENDED: u32 = 0x21;

const REFUSAL: &[u8] = b"Error: this build of delta-sql needs AVX2 and the other instructions of \
    x86-64-v3, which this processor or its operating system lacks. In a virtual machine, pass the \
    host's processor through. Otherwise build delta-sql with an empty `RUSTFLAGS=`\n";

#[inline(never)]
fn has_all(register: u32, bits: u32) -> bool {
    // A compiler that sees the whole test turns it into ANDN, which is part of BMI1.
    black_box(register & bits) == bits
}

/// `is_x86_feature_detected!` is of no use for features that the build enables: it is always true.
pub(crate) fn is_supported() -> bool {
    __cpuid(0).eax >= 7
        && has_all(__cpuid(1).ecx, BASIC)
        && has_all(__cpuid(7).ebx, STRUCTURED)
        && has_all(__cpuid(0x8000_0001).ecx, EXTENDED)
        && system_saves_avx_registers()
}

/// Only the unsafe XGETBV tells this. The standard library calls that, and reports XSAVEOPT, which
/// the build does not enable, only if the answer is yes.
fn system_saves_avx_registers() -> bool {
    let has_xsaveopt = __cpuid(0).eax >= 0xd && has_all(__cpuid_count(0xd, 1).eax, 1);
    !has_xsaveopt || std::arch::is_x86_feature_detected!("xsaveopt")
}

pub(crate) fn report_unsupported() {
    let _ = std::io::stderr().write_all(REFUSAL);
}
