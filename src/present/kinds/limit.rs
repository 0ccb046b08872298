//! `at_most` and `at_least`: one box, which is the default.

use super::KindForm;

pub struct Limit;

impl KindForm for Limit {}
