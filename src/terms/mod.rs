//! Types, entries and their terms.
