// What an MCP server asks mandated: who is calling, and whether a tool may be called.
const ISSUER = process.env.ISSUER ?? "http://127.0.0.1:8080";
const SECRET = process.env.SECRET ?? "change-me-this-is-only-an-example-secret";
export const RESOURCE = new URL(process.env.RESOURCE ?? "http://127.0.0.1:8090/mcp");

/** RFC 9728. It tells a client where to ask for consent, and for which scope. */
export const METADATA_URL = new URL(`/.well-known/oauth-protected-resource${RESOURCE.pathname}`, RESOURCE);
export const METADATA = {
  resource: RESOURCE.href,
  authorization_servers: [ISSUER],
  scopes_supported: ["notes"],
  dpop_signing_alg_values_supported: ["ES256", "EdDSA", "PS256"],
};

export interface Caller {
  person: string;
  token: string;
  dpop?: { proof: string; method: string; url: string };
}

interface Verdict {
  reasons: { code: string; message: string }[];
}

async function post(path: string, body: object): Promise<Response> {
  const isForm = body instanceof URLSearchParams;
  const answer = await fetch(ISSUER + path, {
    method: "POST",
    headers: {
      authorization: `Basic ${btoa(`notes:${SECRET}`)}`,
      "content-type": isForm ? "application/x-www-form-urlencoded" : "application/json",
    },
    body: isForm ? body : JSON.stringify(body),
    signal: AbortSignal.timeout(10_000),
  });
  if (answer.ok || answer.status === 403) return answer;
  throw new Error(`${path} answered ${answer.status}: ${await answer.text()}`);
}

function ask(path: string, { token, dpop }: Caller, facts: { tool?: string }): Promise<Response> {
  return post(path, { token, dpop, operation: { type: "tool_call", action: "call", facts } });
}

function challenge(scheme: string, error?: string): Response {
  const value = `${scheme} resource_metadata="${METADATA_URL.href}"${error ? `, error="${error}"` : ""}`;
  return new Response(null, { status: 401, headers: { "www-authenticate": value } });
}

/** The caller, or the 401 that sends a client to ask for consent. Nothing is cached. */
export async function identify({ method, headers }: Request): Promise<Caller | Response> {
  const [, sent, token] = /^(Bearer|DPoP) +(\S+)$/i.exec(headers.get("authorization") ?? "") ?? [];
  if (!sent || !token) return challenge("Bearer");
  const scheme = sent.toLowerCase() === "dpop" ? "DPoP" : "Bearer";
  const answer = await post("/introspect", new URLSearchParams({ token }));
  const standing = (await answer.json()) as { active: false } | { active: true; sub: string; token_type: string };
  // A token that is bound to a key never counts as Bearer.
  if (!standing.active || standing.token_type !== scheme) return challenge(scheme, "invalid_token");
  if (scheme === "Bearer") return { person: standing.sub, token };

  // A dry run checks the proof and spends nothing. The URL is ours, never the request's `Host`.
  const dpop = { proof: headers.get("dpop") ?? "", method, url: RESOURCE.href };
  const caller = { person: standing.sub, token, dpop };
  const { reasons } = (await (await ask("/gate/check", caller, {})).json()) as Verdict;
  if (reasons.some(({ code }) => code === "inactive_token")) return challenge(scheme, "invalid_token");
  if (reasons.some(({ code }) => code === "bad_proof")) return challenge(scheme, "invalid_dpop_proof");
  return caller;
}

/** Spends one of the calls that the person allowed. Returns the reasons if the gate refuses. */
export async function admit(caller: Caller, tool: string): Promise<string | undefined> {
  const answer = await ask("/gate/attempts", caller, { tool });
  if (answer.status === 201) return undefined;
  const { reasons } = (await answer.json()) as Verdict;
  return `Refused. ${reasons.map(({ code, message }) => `${code}: ${message}`).join(" ")}`;
}
