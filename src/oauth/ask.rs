//! The parameters that every request for consent shares, whichever flow carries it.

use jiff::Timestamp;

use crate::app::App;

use crate::authority::request::{self, REQUEST_LIFE};
use crate::clock::Seconds;
use crate::error::{Code, Result};
use crate::grant::request::{Flow, Stage};
use crate::grant::scopes;
use crate::grant::{Agent, GrantId, Policy, Request, Service};
use crate::jose::Thumbprint;
use crate::jose::dpop::Proof;
use crate::secret;
use crate::terms::{Entry, Requested};
use crate::web::{Form, Source};

/// A request that asks for nothing yet.
pub fn blank(agent: &Agent, flow: Flow, now: Timestamp) -> Request {
    Request {
        id: secret::text(),
        agent: agent.id().to_owned(),
        flow,
        entries: Vec::new(),
        drafts: Vec::new(),
        scope: None,
        resource: None,
        key: None,
        bearer: false,
        person: None,
        in_inbox: false,
        amends: None,
        stage: Stage::Waiting,
        created_at: now,
        expires_at: now.plus(REQUEST_LIFE),
    }
}

/// Fills a blank request with what `form` asks for, checked against the types and the agent's ceiling.
pub fn fill(
    app: &App,
    policy: &Policy,
    agent: &Agent,
    form: &Form,
    proof: Option<&Proof>,
    mut request: Request,
) -> Result<Request> {
    if form.get("request")?.is_some() {
        return Err(
            Code::RequestNotSupported.because("send plain parameters, not a request object")
        );
    }
    // Only a redirect ties a stranger to the domain that the person is shown.
    if agent.is_stranger() && request.redirect().is_none() {
        let fix = "a self-registered agent asks by the authorization code flow";
        return Err(Code::UnauthorizedClient.because(fix));
    }
    request.key = pinned_key(form, proof)?;
    request.amends = amends(form)?;
    if let Some(requested) = details(app, form)? {
        request.entries =
            request::validate(&app.authority, policy, &requested, request.created_at)?;
        let above = policy
            .ceiling(agent.id())
            .map(|ceiling| ceiling.problems(&request.entries));
        if let Some(problems) = above.filter(|problems| !problems.is_empty()) {
            return Err(problems.into());
        }
    }
    let unknown = || Code::InvalidTarget.because("`resource` is not a registered service");
    let named = form
        .all("resource")
        .map(|uri| policy.service_named(uri).map(|s| &**s).ok_or_else(unknown));
    let named: Vec<_> = named.collect::<Result<_>>()?;
    if let Some(scope) = form.get("scope")? {
        draft_scopes(app, policy, agent, scope, &named, &mut request)?;
    }
    if request.entries.is_empty() && request.drafts.is_empty() {
        let fix = "say what is asked for, in `authorization_details` or with a configured `scope`";
        return Err(Code::InvalidRequest.because(fix));
    }

    let drafted = request
        .drafts
        .iter()
        .filter_map(|draft| draft["locations"][0].as_str());
    let stated = request
        .entries
        .iter()
        .flat_map(Entry::locations)
        .map(String::as_str);
    let locations: Vec<_> = stated.chain(drafted).collect();
    if named
        .iter()
        .any(|service| !locations.contains(&service.resource.as_str()))
    {
        return Err(
            Code::InvalidTarget.because("no entry has this `resource` among its `locations`")
        );
    }
    let takes_bearer = |uri: &&str| {
        policy
            .service_at(uri)
            .is_some_and(|s| s.registration.allow_bearer)
    };
    request.bearer = request.key.is_none()
        && agent.registration.allow_bearer
        && locations.iter().any(takes_bearer);
    if let [only] = named[..] {
        request.resource = Some(only.resource.clone());
    }
    Ok(request)
}

pub fn details<'a>(app: &App, form: &'a Form) -> Result<Option<Requested<'a>>> {
    let limits = &app.config.limits;
    let parse = |text| Requested::parse(text, limits.details_bytes, limits.entries);
    Ok(form.get("authorization_details")?.map(parse).transpose()?)
}

pub fn thumbprint(form: &Form, name: &str) -> Result<Option<Thumbprint>> {
    let malformed =
        |_| Code::InvalidRequest.because(format!("`{name}` is not an RFC 7638 SHA-256 thumbprint"));
    form.get(name)?
        .map(str::parse)
        .transpose()
        .map_err(malformed)
}

/// RFC 9449 §10.1: `dpop_jkt` and a proof both pin the key, and must agree.
fn pinned_key(form: &Form, proof: Option<&Proof>) -> Result<Option<Thumbprint>> {
    match (thumbprint(form, "dpop_jkt")?, proof.map(Proof::key)) {
        (Some(named), Some(proved)) if named != proved => {
            Err(Code::InvalidDpopProof.because("the proof is not by the key that `dpop_jkt` names"))
        }
        (named, proved) => Ok(named.or(proved)),
    }
}

fn amends(form: &Form) -> Result<Option<GrantId>> {
    match (form.get("grant_management_action")?, form.get("grant_id")?) {
        (None | Some("create"), None) => Ok(None),
        (Some("replace"), Some(id)) => id
            .parse()
            .map(Some)
            .map_err(|_| Code::InvalidGrantId.because("there is no such grant")),
        _ => Err(Code::InvalidRequest.because(
            "to amend a grant, send both `grant_id` and `grant_management_action=replace`",
        )),
    }
}

/// Adds a draft for each scope, at the service that was named or else the only one that fits.
fn draft_scopes(
    app: &App,
    policy: &Policy,
    agent: &Agent,
    scope: &str,
    named: &[&Service],
    request: &mut Request,
) -> Result<()> {
    let mut names: Vec<&str> = Vec::new();
    for name in scopes::names(scope) {
        let configured = app.config.scopes.iter().find(|scope| scope.name == name);
        let configured = configured
            .ok_or_else(|| Code::InvalidScope.because("`scope` names an unknown scope"))?;
        if names.contains(&name) {
            continue;
        }
        let ty = configured.template.type_name();
        // A person can lower a draft to fit the ceiling, but cannot change its type.
        let mut ceiling = agent.ceiling.as_array().into_iter().flatten();
        if !ceiling.any(|entry| entry["type"] == ty) {
            let why = format!("the scope `{name}` is for `{ty}`, which this agent's ceiling lacks");
            return Err(Code::InvalidScope.because(why));
        }
        let all: Vec<_> = policy.services().map(|service| &**service).collect();
        let candidates = if named.is_empty() { &all[..] } else { named };
        let fits = |service: &&&Service| service.accepts(ty);
        let [service] = candidates.iter().filter(fits).collect::<Vec<_>>()[..] else {
            let fix =
                format!("set `resource` to the one service that the scope `{name}` is meant for");
            return Err(Code::InvalidTarget.because(fix));
        };
        let mut draft = configured
            .template
            .draft(&service.resource, request.created_at);
        draft["id"] = free_id(configured.template.default_id(), request).into();
        request.drafts.push(draft);
        names.push(name);
    }
    if request.entries.len() + request.drafts.len() > app.config.limits.entries {
        let why = format!(
            "this would pass the limit of {} entries",
            app.config.limits.entries
        );
        return Err(Code::InvalidScope.because(why));
    }
    request.scope = (!names.is_empty()).then(|| names.join(" "));
    Ok(())
}

fn free_id(usual: &str, request: &Request) -> String {
    let is_taken = |id: &str| {
        request.entries.iter().any(|entry| entry.id() == id)
            || request.drafts.iter().any(|draft| draft["id"] == id)
    };
    let (mut id, mut number) = (usual.to_owned(), 1);
    while is_taken(&id) {
        number += 1;
        id = format!("{usual}-{number}");
    }
    id
}

/// Stores a request. `handle` is the secret by which its agent will refer to it.
pub async fn open(
    app: &App,
    source: Source,
    agent: &Agent,
    request: Request,
    handle: Option<&str>,
    proof: Option<&Proof>,
) -> Result<Request> {
    // Anyone can send a plain link, or speak in a public agent's name.
    let proved = (!agent.is_public() && handle.is_some()).then(|| agent.id());
    let entries: usize = request
        .entries
        .iter()
        .map(|entry| entry.json().get().len())
        .sum();
    let bytes = entries + serde_json::to_vec(&request).map_or(0, |record| record.len());
    app.identity
        .rates
        .consent_request(source.0, proved, bytes)?;
    request::open(&app.authority, agent, request, handle, proof).await
}
