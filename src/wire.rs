//! The JSON of the gate and status APIs, shared by the server and the client library.
//!
//! No member is ever `null`: what is unset is left out.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// `grant_type` of an RFC 8693 exchange.
pub const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
/// `grant_type` of the device flow.
pub const DEVICE_CODE: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// `grant_type` of CIBA.
pub const CIBA: &str = "urn:openid:params:grant-type:ciba";
/// Token type of an access token, opaque or JWT.
pub const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
/// Token type of what a parent gives its sub-agent.
pub const HANDOFF: &str = "urn:mandated:token-type:handoff";
/// `client_assertion_type` of `private_key_jwt`.
pub const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// The members that an entry of any type may have. Every other member is a term.
pub const COMMON_MEMBERS: [&str; 11] = [
    "type",
    "id",
    "locations",
    "actions",
    "task",
    "deliverable",
    "expires_at",
    "limits",
    "data",
    "delegation",
    "confirm",
];

/// Gives each type the derives that all wire types share.
macro_rules! wire {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
        $item
    )*};
}

/// What is left of each entry, by entry id.
pub type Remaining = BTreeMap<String, Allowance>;

wire! {
    /// An exact amount of money.
    pub struct Amount {
        /// An ISO 4217 code.
        pub currency: String,
        /// A decimal string, such as `350.00`.
        pub amount: String,
    }

    /// What is left of one entry: the least along its chain, never below zero.
    #[derive(Default)]
    pub struct Allowance {
        /// By effect.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub count: BTreeMap<String, u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub total: Option<Amount>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub calls: Option<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub attempts: Option<u64>,
    }

    /// One thing wrong with `authorization_details`.
    pub struct Problem {
        /// A JSON Pointer into the list of entries.
        pub path: String,
        pub code: ProblemCode,
        pub message: String,
        /// With `wider`: the most that may be asked for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub allowed: Option<Value>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum ProblemCode { Missing, Unknown, Invalid, Wider }

    /// What a handoff asked for and did not get.
    pub struct Refused {
        pub path: String,
        /// Sorted.
        pub values: Vec<String>,
        pub by: RefusedBy,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum RefusedBy { Parent, Ceiling }

    /// What a service is about to do, from its own records.
    #[serde(deny_unknown_fields)]
    pub struct Operation {
        #[serde(rename = "type")]
        pub type_name: String,
        /// The entry to use. Without it, the first whose action and terms fit and that is not used up.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub id: Option<String>,
        pub action: String,
        #[serde(default)]
        #[cfg_attr(feature = "server", schema(value_type = Object))]
        pub facts: Map<String, Value>,
        #[serde(default)]
        pub data: DeclaredData,
        /// For a `reverse` action: the confirmed attempt that it undoes.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reverses: Option<String>,
    }

    /// The categories of data that an operation touches. An effect must state `disclose`.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct DeclaredData {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub read: Option<Vec<String>>,
        #[serde(default, rename = "use", skip_serializing_if = "Option::is_none")]
        pub used: Option<Vec<String>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub disclose: Option<Vec<String>>,
    }

    /// The agent's DPoP proof and the request that it came with.
    #[serde(deny_unknown_fields)]
    pub struct RelayedProof {
        pub proof: String,
        pub method: String,
        pub url: String,
    }

    /// The body of `POST /gate/attempts` and `POST /gate/check`.
    #[serde(deny_unknown_fields)]
    pub struct GateRequest {
        /// The agent's access token. A service always sends it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub token: Option<String>,
        /// Left out only for a Bearer token, or in a dry run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub dpop: Option<RelayedProof>,
        /// Required for an effect.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub idempotency_key: Option<String>,
        /// In an agent's dry run, in place of `token`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub delegation_id: Option<String>,
        /// In an agent's dry run: the service that it would call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub resource: Option<String>,
        /// In a service's dry run: require `dpop`, and use it up. For a read that goes no further.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub spend_proof: bool,
        pub operation: Operation,
    }

    /// The gate's 201: go ahead.
    pub struct Admitted {
        pub attempt_id: String,
        pub state: AttemptState,
        /// An effect must not be submitted after this.
        #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
        pub submit_by: Timestamp,
        #[cfg_attr(feature = "server", schema(value_type = BTreeMap<String, Allowance>))]
        pub remaining: Remaining,
    }

    /// The gate's 403.
    pub struct Refusal {
        pub reasons: Vec<Reason>,
        pub next: Next,
        /// What to ask the person for, so that this operation would pass.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub authorization_details: Vec<Value>,
    }

    /// The answer to a dry run.
    pub struct Verdict {
        pub would_allow: bool,
        pub reasons: Vec<Reason>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub next: Option<Next>,
        /// What to ask the person for, so that this operation would pass.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub authorization_details: Vec<Value>,
    }

    /// One reason for refusing an operation.
    pub struct Reason {
        pub code: ReasonCode,
        /// The term, limit or kind of data concerned.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub term: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub allowed: Option<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub actual: Option<Value>,
        pub message: String,
        /// With `approval_required`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub approval_id: Option<String>,
        /// With `approval_required`: where the person decides.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub approval_uri: Option<String>,
        /// With `approval_required`: when the approval lapses.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "server", schema(value_type = Option<String>, format = DateTime))]
        pub expires_at: Option<Timestamp>,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum ReasonCode {
        InactiveToken,
        Completed,
        BadProof,
        ActionNotGranted,
        TermViolated,
        MissingFact,
        InconsistentFacts,
        DataNotGranted,
        LimitReached,
        AttemptUnresolved,
        ApprovalRequired,
        Duplicate,
    }

    /// What a refused agent should do.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Next { ChangeOperation, AskPerson, Wait, Stop }

    /// The gate's 409: this key was used before. Do not submit again.
    pub struct Repeated {
        pub error: RepeatedError,
        pub attempt: Attempt,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum RepeatedError { AlreadyAttempted, IdempotencyConflict }

    /// A read is `recorded`. An effect only moves forward through the others.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum AttemptState { Recorded, Pending, Unknown, Failed, Confirmed }

    /// The body of `POST /gate/attempts/{id}/outcome`.
    #[serde(deny_unknown_fields)]
    pub struct Outcome {
        pub state: OutcomeState,
        /// The service's own name for what happened, such as a booking number.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reference: Option<String>,
        /// What was really charged.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub total: Option<Amount>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "server", schema(value_type = Option<String>, format = DateTime))]
        pub reversible_until: Option<Timestamp>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum OutcomeState { Unknown, Failed, Confirmed }

    /// An operation that the gate let through, and what became of it.
    pub struct Attempt {
        pub attempt_id: String,
        pub state: AttemptState,
        pub grant_id: String,
        /// The version of the grant that allowed it.
        pub version: u32,
        pub delegation_id: String,
        /// The agent that acted.
        pub actor: String,
        /// The id of the service.
        pub service: String,
        pub entry_id: String,
        #[serde(rename = "type")]
        pub type_name: String,
        pub action: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub idempotency_key: Option<String>,
        /// The facts that a term or limit checked, and those that the type shows. Others are not stored.
        #[cfg_attr(feature = "server", schema(value_type = Object))]
        pub facts: CheckedFacts,
        pub data: DeclaredData,
        #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
        pub created_at: Timestamp,
        /// The price at the gate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reserved: Option<Amount>,
        /// The confirmed price, or else the price at the gate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub total: Option<Amount>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reference: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "server", schema(value_type = Option<String>, format = DateTime))]
        pub reversible_until: Option<Timestamp>,
        /// The approval that it used.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub approval_id: Option<String>,
        /// The attempt that this one undoes.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reverses: Option<String>,
        /// The confirmed attempt that undid this one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reversed_by: Option<String>,
        /// The person gave up waiting: still unknown and counted, no longer blocking.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub written_off: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub flags: Vec<Flag>,
        /// Who said what about it, oldest first.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub reports: Vec<Report>,
    }

    /// Where the truth departed from what the gate allowed.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Flag { TotalAboveReserved, ConfirmedAfterFailed, OtherCurrency }

    /// One statement about an attempt's outcome.
    pub struct Report {
        pub by: Reporter,
        pub state: OutcomeState,
        #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
        pub at: Timestamp,
        /// An operator's reason for settling it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Reporter { Service, Operator, Person }

    /// One page of attempts, oldest first.
    pub struct AttemptPage {
        pub attempts: Vec<Attempt>,
        /// Send as `after` for the next page. Absent on the last.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub next: Option<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum DelegationState {
        /// Handed off, not yet redeemed.
        Offered,
        Active,
        Completed,
        Expired,
        Withdrawn,
    }

    /// A node of a grant's tree, with the nodes below it.
    pub struct Delegation {
        pub delegation_id: String,
        pub agent: String,
        pub state: DelegationState,
        #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
        pub created_at: Timestamp,
        /// Its entries, with the actions that today's ceilings leave.
        pub authorization_details: Vec<Value>,
        #[cfg_attr(feature = "server", schema(value_type = BTreeMap<String, Allowance>))]
        pub remaining: Remaining,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub withdrawn: Option<Withdrawn>,
        #[cfg_attr(feature = "server", schema(no_recursion))]
        pub children: Vec<Delegation>,
    }

    /// When and why a delegation was withdrawn.
    #[derive(Copy, Eq)]
    pub struct Withdrawn {
        #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
        pub at: Timestamp,
        pub cause: Cause,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Cause {
        /// The person withdrew it.
        Person,
        /// Its holder or an ancestor withdrew it, or revoked a token.
        Agent,
        /// An administrator withdrew it, or disabled the person or an agent.
        Operator,
        /// It did not fit a new version of the grant.
        Amendment,
        /// A code or a rotated refresh token was used twice.
        Replay,
        /// The store was restored from a backup.
        Restore,
    }

    /// The answer to `GET /delegations/{id}`.
    pub struct Status {
        pub grant_id: String,
        pub version: u32,
        #[serde(flatten)]
        pub delegation: Delegation,
        pub attempts: Vec<Attempt>,
        pub approvals: Vec<Approval>,
    }

    /// The person's say on one exact operation.
    pub struct Approval {
        pub approval_id: String,
        pub delegation_id: String,
        pub action: String,
        pub state: ApprovalState,
        #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
        pub expires_at: Timestamp,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum ApprovalState { Pending, Approved, Denied, Used, Expired }

    /// The answer to `DELETE /delegations/{id}`. It undoes no booking.
    #[derive(Default)]
    pub struct Withdrawal {
        /// The delegations of the branch. None can do anything more.
        pub stopped: Vec<String>,
        /// Effects that are pending or unknown, and may still happen.
        pub in_flight: Vec<Attempt>,
        /// Effects that were confirmed, and stand.
        pub completed: Vec<Attempt>,
    }

    /// The record of a grant, or of one branch of it.
    pub struct Receipt {
        pub iss: String,
        /// When it was drawn up, in seconds since 1970.
        pub iat: i64,
        /// The person.
        pub sub: String,
        pub grant_id: String,
        pub delegation_id: String,
        pub state: DelegationState,
        /// Each approved version. A sub-agent's receipt has their hashes only.
        pub versions: Vec<Version>,
        pub delegation: Delegation,
        pub attempts: Vec<Attempt>,
        pub refusals: Vec<RefusalRecord>,
        /// All that services declared in these attempts.
        pub data: DeclaredData,
        #[cfg_attr(feature = "server", schema(value_type = BTreeMap<String, Allowance>))]
        pub remaining: Remaining,
        /// What the server had no way to check.
        pub not_verified: Vec<String>,
        /// The store was restored from a backup, so later attempts may be missing.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub possibly_incomplete: bool,
    }

    /// What the person approved, once.
    pub struct Version {
        pub version: u32,
        /// SHA-256 of the entries in RFC 8785 form, in lower-case hex.
        pub hash: String,
        #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
        pub approved_at: Timestamp,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub authorization_details: Vec<Value>,
    }

    /// Refusals of one agent's action at one service for the same reasons, as one.
    pub struct RefusalRecord {
        pub delegation_id: String,
        pub actor: String,
        pub service: String,
        #[serde(rename = "type")]
        pub type_name: String,
        pub action: String,
        /// Those of the latest.
        pub reasons: Vec<Reason>,
        pub count: u64,
        #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
        pub first_at: Timestamp,
        #[cfg_attr(feature = "server", schema(value_type = String, format = DateTime))]
        pub last_at: Timestamp,
    }

    /// Any other failure, from any endpoint.
    pub struct ErrorBody {
        pub error: String,
        pub error_description: String,
        /// With `invalid_authorization_details`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub problems: Vec<Problem>,
    }
}

impl Reason {
    /// A reason with no term or values.
    pub fn new(code: ReasonCode, message: impl Into<String>) -> Self {
        Self {
            code,
            term: None,
            allowed: None,
            actual: None,
            message: message.into(),
            approval_id: None,
            approval_uri: None,
            expires_at: None,
        }
    }
}

/// The facts that the gate checked, as the JSON object that it stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckedFacts(pub(crate) Arc<RawValue>);

impl CheckedFacts {
    /// The facts by name.
    pub fn to_map(&self) -> Map<String, Value> {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }
}

impl Default for CheckedFacts {
    fn default() -> Self {
        Self(
            RawValue::from_string("{}".into())
                .expect("it is JSON")
                .into(),
        )
    }
}

impl PartialEq for CheckedFacts {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}
