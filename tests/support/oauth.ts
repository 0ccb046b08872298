// Agents and services made of unmodified `openid-client`.
import * as oauth from "openid-client";

import { SECRET } from "./server.ts";

export const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
export const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
export const HANDOFF = "urn:mandated:token-type:handoff";
export const HOTELS = "https://hotels.example";

type Form = Record<string, string>;
export type Tokens = oauth.TokenEndpointResponse;
export type Agent = Awaited<ReturnType<typeof connectAgent>>;

export interface Options {
  auth?: oauth.ClientAuth;
  metadata?: Partial<oauth.ClientMetadata>;
  /** Of the DPoP key. */
  alg?: string;
}

export function discover(issuer: string, id: string, { auth, metadata }: Options = {}) {
  return oauth.discovery(new URL(issuer), id, metadata, auth ?? oauth.ClientSecretBasic(SECRET), {
    algorithm: "oauth2",
    execute: [oauth.allowInsecureRequests],
  });
}

/** The parameters that make a request an amendment of `grant`. */
export const amending = (grant: Tokens) => ({
  grant_id: String(grant.grant_id),
  grant_management_action: "replace",
});

const details = (entries: object[]) => ({ authorization_details: JSON.stringify(entries) });

/** One instance of an agent, with a key of its own. */
export async function connectAgent(issuer: string, id = "trip-agent", options: Options = {}) {
  const config = await discover(issuer, id, options);
  const DPoP = oauth.getDPoPHandle(config, await oauth.randomDPoPKeyPair(options.alg));
  const exchange = (form: Form) => oauth.genericGrantRequest(config, EXCHANGE, form, { DPoP });
  const subject = (from: Tokens) => ({ subject_token: from.access_token, subject_token_type: ACCESS_TOKEN });
  // The tests poll after the person has decided, so there is nothing to wait for.
  const atOnce = { interval: 0.01 };

  return {
    id,
    config,
    thumbprint: await DPoP.calculateThumbprint(),

    /** The code flow, by PAR unless `pushed` is false. */
    async byRedirect(entries: object[], redirect_uri: string, form: Form = {}, pushed = true) {
      const [pkceCodeVerifier, state] = [oauth.randomPKCECodeVerifier(), oauth.randomState()];
      const parameters = {
        redirect_uri,
        state,
        code_challenge: await oauth.calculatePKCECodeChallenge(pkceCodeVerifier),
        code_challenge_method: "S256",
        ...details(entries),
        ...form,
      };
      const url = pushed
        ? await oauth.buildAuthorizationUrlWithPAR(config, parameters, { DPoP })
        : oauth.buildAuthorizationUrl(config, parameters);
      const checks = { pkceCodeVerifier, expectedState: state };
      const finish = (callback: string, form: Form = {}) =>
        oauth.authorizationCodeGrant(config, new URL(callback), checks, form, { DPoP });
      return { url: url.href, finish };
    },

    async byDevice(entries: object[], form: Form = {}) {
      const device = await oauth.initiateDeviceAuthorization(config, { ...details(entries), ...form });
      const finish = () => oauth.pollDeviceAuthorizationGrant(config, { ...device, ...atOnce }, {}, { DPoP });
      return { ...device, url: String(device.verification_uri_complete), finish };
    },

    async byName(login_hint: string, entries: object[], form: Form = {}) {
      const asked = await oauth.initiateBackchannelAuthentication(config, { login_hint, ...details(entries), ...form });
      return () => oauth.pollBackchannelAuthenticationGrant(config, { ...asked, ...atOnce }, {}, { DPoP });
    },

    refresh: (tokens: Tokens, form: Form = {}) =>
      oauth.refreshTokenGrant(config, String(tokens.refresh_token), form, { DPoP }),

    narrow: (from: Tokens, entries: object[]) => exchange({ ...subject(from), ...details(entries) }),

    handOff: (from: Tokens, child: { id: string; thumbprint: string }, members: object) =>
      exchange({
        ...subject(from),
        requested_token_type: HANDOFF,
        delegate_to: child.id,
        delegate_jkt: child.thumbprint,
        ...details([{ type: "hotel_booking", task: "Help with the room", deliverable: "An answer", ...members }]),
      }),

    accept: (handoff: Tokens) => exchange({ subject_token: handoff.access_token, subject_token_type: HANDOFF }),

    /** Calls the hotel, which here is a function that passes the call on to the gate. */
    async attempt(tokens: Tokens, operation: object, idempotency_key: string = crypto.randomUUID()) {
      const caller = new oauth.Configuration(config.serverMetadata(), id);
      caller[oauth.customFetch] = (url, { method, headers }) => {
        const dpop = { proof: headers.dpop, method, url };
        return gate(issuer, "/attempts", { token: tokens.access_token, dpop, idempotency_key, operation });
      };
      const url = new URL("/bookings", HOTELS);
      const answer = await oauth.fetchProtectedResource(caller, tokens.access_token, url, "POST", null, undefined, { DPoP });
      return { status: answer.status, ...(await answer.json()) };
    },
  };
}

/** A call to the gate by the hotel. */
export function gate(issuer: string, path: string, body: object): Promise<Response> {
  return fetch(`${issuer}/gate${path}`, {
    method: "POST",
    headers: { authorization: `Basic ${btoa(`hotels:${SECRET}`)}`, "content-type": "application/json" },
    body: JSON.stringify(body),
  });
}

/** What the hotel is told about a token. */
export async function introspect(issuer: string, tokens: Tokens) {
  return oauth.tokenIntrospection(await discover(issuer, "hotels"), tokens.access_token);
}
