//! Why authority refuses a request, and the one place where each cause gets its OAuth code.

use jiff::Timestamp;

use super::approver::NOT_A_DELEGATOR;
use crate::error::{Code, Error};

/// The text of each is for the caller. It names the cause and, where it can, the fix.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("there is no such {0}")]
    NotFound(String),
    #[error("send a DPoP proof: tokens here are bound to a key")]
    ProofMissing,
    #[error("this proof was used before; sign a new one, with a new `jti`")]
    ProofReplayed,
    #[error("this {0} has been disabled")]
    ClientDisabled(&'static str),
    #[error("this client has been disabled, or its credentials have just changed")]
    CredentialsChanged,
    #[error("`resource` is not a registered service")]
    UnknownResource,
    #[error("a token is for one service; set `resource` to one of {0}")]
    AmbiguousResource(String),
    #[error("no live entry names this `resource`")]
    NothingAtResource,
    #[error("an exchange keeps the subject token's `resource`")]
    ResourceChanged,
    #[error("`scope` is wider than what was granted")]
    ScopeTooWide,
    #[error("{NOTHING_LEFT}")]
    GrantEnded,
    #[error("the code is unknown, expired or another agent's")]
    UnknownCode,
    #[error("`redirect_uri` is not the one that the code was sent to")]
    WrongRedirectUri,
    #[error("`code_verifier` is missing, malformed or not the one behind `code_challenge`")]
    WrongVerifier,
    #[error("the {0} was used before, so its grant is withdrawn")]
    Reused(&'static str),
    #[error("the request is unknown, already redeemed or another agent's")]
    UnknownRequest,
    #[error("the request was made with a key; send a proof by that key")]
    RequestOfAnotherKey,
    #[error("the grant has been amended since")]
    AmendedSince,
    #[error("the refresh token is unknown, expired or another agent's")]
    UnknownRefreshToken,
    #[error("the refresh token is bound to another key")]
    RefreshTokenOfAnotherKey,
    #[error("the refresh token was issued when this agent had credentials")]
    RefreshTokenNeedsCredentials,
    #[error("the refresh token has ended: its delegation was withdrawn, amended or expired")]
    RefreshTokenEnded,
    #[error("the token was issued to another client")]
    TokenOfAnotherClient,
    #[error("the person said no")]
    Denied,
    #[error("the request has expired")]
    RequestExpired,
    #[error("wait {0} seconds between polls")]
    PolledTooSoon(i64),
    #[error("the person has not answered yet")]
    Unanswered,
    #[error("{NOTHING_LEFT}")]
    SubjectEnded,
    #[error("`subject_token` is unknown, ended, of another type or not for this agent")]
    UnusableSubject,
    #[error("the subject token is not bound to the key of this proof")]
    SubjectOfAnotherKey,
    #[error("a handoff needs entries that state `type`, `task`, `actions` and `deliverable`")]
    HandoffWithoutEntries,
    #[error(
        "a grant that allows Bearer tokens cannot be handed off; ask with a proof or `dpop_jkt`"
    )]
    HandoffOfBearerGrant,
    #[error("`delegate_to` is not a registered agent")]
    UnknownDelegate,
    #[error("the person has withdrawn this sub-agent from the grant, so it cannot be handed more")]
    DelegateBarred,
    #[error("a public sub-agent has only its key, so name it in `delegate_jkt`")]
    DelegateWithoutKey,
    #[error("the handoff is for another key")]
    HandoffForAnotherKey,
    #[error("this would pass the limit of {0} {1}")]
    PastLimit(u64, &'static str),
    #[error("an effect needs the agent's `idempotency_key`")]
    EffectWithoutKey,
    #[error("a read has no outcome to report")]
    OutcomeOfRead,
    #[error("say `confirmed` or `failed`, and give a reason")]
    SettlementIncomplete,
    #[error("keep `reference` and `reason` to {0} characters")]
    OutcomeTextTooLong(usize),
    #[error("`total`: {0}")]
    BadTotal(String),
    #[error("it is still pending; its service has two minutes to report")]
    StillPending,
    #[error("its outcome is already known")]
    AlreadySettled,
    #[error("`grant_id` is not this agent's, or was withdrawn or has expired")]
    Unamendable,
    #[error("a public agent amends by PAR or the device flow, with a proof by the grant's key")]
    AmendmentWithoutProof,
    #[error("the person has muted this agent")]
    Muted,
    #[error("this agent has reached the limit of {0} requests waiting for one person")]
    InboxFull(usize),
    #[error("this request has expired")]
    AnsweredTooLate,
    #[error("this agent has been disabled")]
    AgentDisabled,
    #[error("this account is disabled")]
    AccountDisabled,
    #[error("{NOT_A_DELEGATOR}")]
    NotADelegator,
    #[error("this needs a fresh sign-in")]
    SignInTooOld,
    #[error("the grant was changed after this page was shown")]
    ChangedSinceShown,
    #[error("the grant was withdrawn or changed after this was asked")]
    ApprovalOvertaken,
    #[error("a user name is 1 to 100 letters, digits and - . _ @ +")]
    BadUserName,
    #[error("the {0} {1} already exists")]
    Exists(&'static str, String),
    #[error("they were offboarded, which is final; add them anew")]
    Offboarded,
    #[error("they do not sign in with a password, and an administrator cannot give them one")]
    NoPassword,
    #[error("{0} does not authenticate with a secret")]
    NoSecret(String),
    #[error("{0} has {1} secrets already; wait for one to end, or rotate with no overlap")]
    TooManySecrets(String, usize),
    #[error("{0} has left the configuration file; put it back and restart the server")]
    LeftFile(String),
    #[error("{id} comes from the configuration file; {fix} there, then restart the server")]
    OwnedByFile { id: String, fix: &'static str },
    #[error("{0} describes itself; it can only be disabled")]
    OwnedByItself(String),
    #[error("{id} has the `resource` of the service {other}; change it, or disable {other}")]
    ResourceTaken { id: String, other: String },
    #[error("a new key is already published, and signs from {0}")]
    KeyAlreadyWaiting(Timestamp),
    #[error(
        "the configuration file looks stale or mistyped, so nothing was changed: {0}. If it is right, run `mandated config apply --yes`"
    )]
    SuspectFile(String),
    #[error(
        "this refresh token has been used much more often than its access tokens expire; keep each for its `expires_in`"
    )]
    RotatedTooOften,
    #[error("agents cannot register themselves here; ask the operator")]
    StrangersUnwelcome,
    #[error("this address has reached the limit of {0} registrations in an hour")]
    TooManyRegistrations(u32),
    #[error("this server has reached its limit of {0} self-registered agents")]
    TooManyStrangers(u32),
}

const NOTHING_LEFT: &str =
    "the delegation is withdrawn, expired or completed, or a ceiling leaves it no action";

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        use Rejection::*;

        let code = match rejection {
            Denied | Muted | AgentDisabled | AccountDisabled | NotADelegator
            | StrangersUnwelcome => Code::AccessDenied,
            Unanswered => Code::AuthorizationPending,
            StillPending
            | AlreadySettled
            | ChangedSinceShown
            | ApprovalOvertaken
            | Exists(..)
            | Offboarded
            | NoPassword
            | NoSecret(..)
            | TooManySecrets(..)
            | LeftFile(..)
            | OwnedByFile { .. }
            | OwnedByItself(..)
            | ResourceTaken { .. }
            | KeyAlreadyWaiting(..)
            | SuspectFile(..) => Code::Conflict,
            RequestExpired | AnsweredTooLate => Code::ExpiredToken,
            HandoffWithoutEntries => Code::InvalidAuthorizationDetails,
            ClientDisabled(..) | CredentialsChanged => Code::InvalidClient,
            ProofMissing | ProofReplayed => Code::InvalidDpopProof,
            GrantEnded
            | UnknownCode
            | WrongRedirectUri
            | WrongVerifier
            | Reused(..)
            | UnknownRequest
            | RequestOfAnotherKey
            | AmendedSince
            | UnknownRefreshToken
            | RefreshTokenOfAnotherKey
            | RefreshTokenNeedsCredentials
            | RefreshTokenEnded
            | TokenOfAnotherClient => Code::InvalidGrant,
            Unamendable | AmendmentWithoutProof => Code::InvalidGrantId,
            // RFC 8693 §2.2.2: a bad subject token is `invalid_request`, not `invalid_grant`.
            SubjectEnded
            | UnusableSubject
            | SubjectOfAnotherKey
            | HandoffOfBearerGrant
            | UnknownDelegate
            | DelegateBarred
            | DelegateWithoutKey
            | HandoffForAnotherKey
            | PastLimit(..)
            | EffectWithoutKey
            | OutcomeOfRead
            | SettlementIncomplete
            | OutcomeTextTooLong(..)
            | BadTotal(..)
            | BadUserName => Code::InvalidRequest,
            ScopeTooWide => Code::InvalidScope,
            UnknownResource | AmbiguousResource(..) | NothingAtResource | ResourceChanged => {
                Code::InvalidTarget
            }
            SignInTooOld => Code::LoginRequired,
            NotFound(..) => Code::NotFound,
            PolledTooSoon(..) => Code::SlowDown,
            InboxFull(..) | TooManyRegistrations(..) | TooManyStrangers(..) | RotatedTooOften => {
                Code::TooManyRequests
            }
        };
        code.because(rejection.to_string())
    }
}
