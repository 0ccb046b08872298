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
  /** The tool that the gate has let this request call. */
  tool?: string;
  /** Why not, if the gate refused the call. */
  refusal?: string;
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

/** The tool that a request calls, if it calls one. */
async function toolOf(request: Request): Promise<string | undefined> {
  const body: unknown = await request.clone().json().catch(() => undefined);
  const { method, params } = (body ?? {}) as { method?: unknown; params?: { name?: unknown } };
  return method === "tools/call" && typeof params?.name === "string" ? params.name : undefined;
}

function challenge(scheme: string, error?: string): Response {
  const value = `${scheme} resource_metadata="${METADATA_URL.href}"${error ? `, error="${error}"` : ""}`;
  return new Response(null, { status: 401, headers: { "www-authenticate": value } });
}

/** The caller, or the 401 that sends a client to ask for consent. Nothing is cached. */
export async function admit(request: Request): Promise<Caller | Response> {
  const { method, headers } = request;
  const [, sent, token] = /^(Bearer|DPoP) +(\S+)$/i.exec(headers.get("authorization") ?? "") ?? [];
  if (!sent || !token) return challenge("Bearer");
  const scheme = sent.toLowerCase() === "dpop" ? "DPoP" : "Bearer";
  const answer = await post("/introspect", new URLSearchParams({ token }));
  const standing = (await answer.json()) as { active: false } | { active: true; sub: string; token_type: string };
  // A token that is bound to a key never counts as Bearer.
  if (!standing.active || standing.token_type !== scheme) return challenge(scheme, "invalid_token");

  // The URL is ours, never the request's `Host`.
  const dpop = scheme === "DPoP" ? { proof: headers.get("dpop") ?? "", method, url: RESOURCE.href } : undefined;
  const [person, tool] = [standing.sub, await toolOf(request)];
  if (!tool && !dpop) return { person };

  // A tool call spends one of the calls that the person allowed. Any other request spends only its proof.
  const asked = { token, dpop, operation: { type: "tool_call", action: "call", facts: { tool } } };
  const verdict = await (tool ? post("/gate/attempts", asked) : post("/gate/check", { ...asked, spend_proof: true }));
  if (verdict.status === 201) return { person, tool };
  const { reasons } = (await verdict.json()) as Verdict;
  if (reasons.some(({ code }) => code === "inactive_token")) return challenge(scheme, "invalid_token");
  if (reasons.some(({ code }) => code === "bad_proof")) return challenge(scheme, "invalid_dpop_proof");
  return { person, refusal: reasons.map(({ code, message }) => `${code}: ${message}`).join(" ") };
}
