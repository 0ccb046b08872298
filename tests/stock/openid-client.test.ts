// The whole job, driven by unmodified `openid-client`, with consent given in Chromium.
import assert from "node:assert/strict";
import { test } from "node:test";

import * as oauth from "openid-client";

import { booking, eur, flight, hotel } from "../support/entries.ts";
import { connectAgent, discover, gate, HOTELS, introspect } from "../support/oauth.ts";
import { CLIENTS, SECRET } from "../support/server.ts";
import { startWorld } from "../support/world.ts";

const keys = await oauth.randomDPoPKeyPair("Ed25519", { extractable: true });
const { kty, crv, x } = await crypto.subtle.exportKey("jwk", keys.publicKey);
const world = await startWorld(`${CLIENTS}
[[agents]]
id = "keyed"
jwks = { keys = [{ kty = "${kty}", crv = "${crv}", x = "${x}" }] }
redirect_uris = ["http://127.0.0.1/callback"]
ceiling = [{ type = "hotel_booking", actions = ["search", "hold", "book"] }]
`);
const { issuer } = world;
const INACTIVE = { active: false };

test("consent, two handoffs, one booking, and a revocation that ends the branch", async () => {
  const { agent, page } = await world.person();
  const root = await world.grant(page, agent, [hotel()]);
  assert.equal(root.token_type, "dpop");
  assert.deepEqual(root.authorization_details[0].max_nightly_price, eur("350.00"));

  const [searcher, booker] = await Promise.all(["searcher", "booker"].map((id) => connectAgent(issuer, id)));
  const offer = await agent.handOff(root, searcher, { actions: ["search", "book"] });
  assert.equal(offer.token_type, "n_a");
  assert.deepEqual(offer.refused, [{ path: "/0/actions", values: ["book"], by: "ceiling" }]);
  await assert.rejects(booker.accept(offer), { status: 400 });
  const searching = await searcher.accept(offer);

  const work = { actions: ["book"], data: { disclose: ["person.name"] } };
  await assert.rejects(agent.handOff(root, booker, { ...work, max_nightly_price: eur("400") }), (error) => {
    assert.equal(error.error, "invalid_authorization_details");
    return error.cause.problems[0].code === "wider";
  });
  const books = await booker.refresh(await booker.accept(await agent.handOff(root, booker, work)));
  const standing = await introspect(issuer, books);
  assert.deepEqual(standing.act, { sub: "booker", act: { sub: "trip-agent" } });
  assert.deepEqual(standing.cnf, { jkt: booker.thumbprint });
  assert.deepEqual(standing.gate_required, ["book"]);

  assert.equal((await searcher.attempt(searching, booking())).reasons[0].code, "action_not_granted");
  assert.equal((await searcher.attempt(books, booking())).reasons[0].code, "bad_proof");
  const attempt = await booker.attempt(books, booking());
  assert.equal(attempt.status, 201);

  await oauth.tokenRevocation(agent.config, root.refresh_token);
  for (const tokens of [root, searching, books]) assert.deepEqual(await introspect(issuer, tokens), INACTIVE);
  await assert.rejects(searcher.refresh(searching), { error: "invalid_grant" });
  const outcome = await gate(issuer, `/attempts/${attempt.attempt_id}/outcome`, { state: "confirmed" });
  assert.equal((await outcome.json()).state, "confirmed");
});

test("revoking an access token ends what was exchanged from it, and no more", async () => {
  const { agent, page } = await world.person();
  const root = await world.grant(page, agent, [hotel()]);
  const narrowed = await agent.narrow(root, [{ type: "hotel_booking", actions: ["search"] }]);
  assert.deepEqual((await introspect(issuer, narrowed)).authorization_details[0].actions, ["search"]);

  await oauth.tokenRevocation(agent.config, root.access_token);
  assert.deepEqual(await introspect(issuer, narrowed), INACTIVE);
  assert.equal((await introspect(issuer, await agent.refresh(root))).active, true);
});

test("each service gets a token with its own entries", async () => {
  const { agent, page } = await world.person();
  const root = await world.grant(page, agent, [hotel(), flight()], { resource: HOTELS });
  const flying = await agent.refresh(root, { resource: "https://airline.example" });
  const types = (tokens) => tokens.authorization_details.map((entry) => entry.type);
  assert.deepEqual([types(root), types(flying)], [["hotel_booking"], ["flight_booking"]]);
  assert.deepEqual(await introspect(issuer, flying), INACTIVE);
});

for (const [method, id, auth, alg] of [
  ["private_key_jwt", "keyed", oauth.PrivateKeyJwt(keys.privateKey), "Ed25519"],
  ["client_secret_post", "trip-agent", oauth.ClientSecretPost(SECRET), "PS256"],
  ["none", "pocket", oauth.None(), "ES256"],
]) {
  test(`${method} with a ${alg} proof asks, refreshes and revokes`, async () => {
    const { page } = await world.person();
    const agent = await connectAgent(issuer, id, { auth, alg });
    const tokens = await agent.refresh(await world.grant(page, agent, [hotel()]));
    assert.deepEqual((await introspect(issuer, tokens)).cnf, { jkt: agent.thumbprint });
    await oauth.tokenRevocation(agent.config, tokens.access_token);
    assert.deepEqual(await introspect(issuer, tokens), INACTIVE);
  });
}

test("an assertion by another key is refused", async () => {
  const auth = oauth.PrivateKeyJwt((await oauth.randomDPoPKeyPair("Ed25519")).privateKey);
  const agent = await connectAgent(issuer, "keyed", { auth });
  await assert.rejects(agent.byDevice([hotel()]), { status: 401 });
});

test("a signed introspection verifies against the published keys", async () => {
  const { agent, page } = await world.person();
  const { access_token } = await world.grant(page, agent, [hotel()]);
  const service = await discover(issuer, "hotels", { metadata: { introspection_signed_response_alg: "ES256" } });
  oauth.enableNonRepudiationChecks(service);
  const seen = world.watch(service);

  assert.equal((await oauth.tokenIntrospection(service, access_token)).client_id, "trip-agent");
  assert.equal(seen[0].headers.get("content-type"), "application/token-introspection+jwt");
  assert.equal(seen[1].url, service.serverMetadata().jwks_uri);
  assert.deepEqual(await oauth.tokenIntrospection(service, "made-up"), INACTIVE);
});

test("a client-credentials token reads a grant's status", async () => {
  const { agent, page } = await world.person();
  const root = await world.grant(page, agent, [hotel()]);
  const DPoP = oauth.getDPoPHandle(agent.config, await oauth.randomDPoPKeyPair());
  const own = await oauth.clientCredentialsGrant(agent.config, {}, { DPoP });
  const url = new URL(`${issuer}/delegations/${root.delegation_id}`);
  const answer = await oauth.fetchProtectedResource(agent.config, own.access_token, url, "GET", null, undefined, { DPoP });
  assert.equal((await answer.json()).state, "active");
});

test("with nonces required, the library learns one and the job goes through", async (t) => {
  const strict = await startWorld(`dpop_nonces = true\n${CLIENTS}`, t);
  const { agent, page } = await strict.person();
  const booker = await connectAgent(strict.issuer, "booker");
  const [byAgent, byBooker] = [strict.watch(agent.config), strict.watch(booker.config)];

  const root = await strict.grant(page, agent, [hotel()]);
  const work = { actions: ["book"], data: { disclose: ["person.name"] } };
  const books = await booker.accept(await agent.handOff(root, booker, work));
  for (const [first, second] of [byAgent, byBooker]) {
    assert.equal((await first.json()).error, "use_dpop_nonce");
    assert(second.ok);
  }
  assert.equal((await booker.attempt(books, booking())).status, 201);
});
