//! What agents and services embed.
