//! Keys, JWS and DPoP.
