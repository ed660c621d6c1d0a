//! Links the optimized binary at a fixed address on Linux.
//!
//! Otherwise the loader adjusts a quarter of a million pointers at each start, which is a third of
//! the time of a short statement. The stack, the heap and the libraries still get random addresses.

fn main() {
    let is = |name, value| std::env::var(name).is_ok_and(|own| own == value);
    if is("PROFILE", "release") && is("TARGET", "x86_64-unknown-linux-gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
