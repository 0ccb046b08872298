//! Telling a person that a press did nothing, because they had to sign in first.
//!
//! The cause travels at the end of the address to which signing in returns. Only a page that still
//! asks for the press shows it.

use super::view::with_query;

const PARAMETER: &str = "after";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    SessionEnded,
    /// The press needed a fresh sign-in.
    NotFresh,
}

impl Interruption {
    const ALL: [Self; 2] = [Self::SessionEnded, Self::NotFresh];

    pub fn added_to(self, route: &str) -> String {
        let name = match self {
            Self::SessionEnded => "session-ended",
            Self::NotFresh => "fresh-sign-in",
        };
        with_query(route, PARAMETER, name)
    }

    /// The reverse of [`Interruption::added_to`].
    pub fn split(route: &str) -> (&str, Option<Self>) {
        let bare = route
            .rsplit_once(['?', '&'])
            .map_or(route, |(bare, _)| bare);
        match Self::ALL.into_iter().find(|it| it.added_to(bare) == route) {
            Some(interruption) => (bare, Some(interruption)),
            None => (route, None),
        }
    }
}
