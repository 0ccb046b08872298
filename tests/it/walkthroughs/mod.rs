//! The three stories of `docs/walkthroughs.md`. Each prints what happens when run with `--nocapture`.

mod asking;
mod delegating;
mod flight;

use crate::support::Reply;

/// Prints a step with the gate's answer to it.
fn tell(step: &str, answer: &Reply) {
    println!("{step}: {} {}", answer.status, answer.causes().join(", "));
}
