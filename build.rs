//! The migrations are compiled in, so a new one must start a build.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
}
