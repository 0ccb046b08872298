//! `mandated demo`. As an example it is built with the tests' dependencies, so that `cargo test`
//! does not build them all again.

fn main() -> std::process::ExitCode {
    let command = ["mandated".into(), "demo".into()].into_iter();
    mandated::cli::main(command.chain(std::env::args_os().skip(1)))
}
