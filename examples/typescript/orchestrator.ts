// An agent that asks a person for a hotel room, and hands the work to a searcher and a booker.
import * as oauth from "openid-client";

import { connect, HOTEL } from "./connect.ts";

const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const HANDOFF = "urn:mandated:token-type:handoff";

const inDays = (days: number) => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);
const euros = (amount: string) => ({ currency: "EUR", amount });
const stay = { check_in: inDays(30), check_out: inDays(32) };

/** Each agent has a key of its own, which it never shares. */
async function agent(id: string) {
  const client = await connect(id);
  return { id, ...client, DPoP: oauth.getDPoPHandle(client.config, await oauth.randomDPoPKeyPair()) };
}

const planner = await agent("trip-agent");
const device = await oauth.initiateDeviceAuthorization(planner.config, {
  authorization_details: JSON.stringify([{
    type: "hotel_booking",
    locations: [HOTEL],
    actions: ["search", "book"],
    task: "Two nights in Berlin",
    expires_at: `${inDays(2)}T00:00:00Z`,
    limits: { count: { book: 1 }, total: euros("400") },
    data: { disclose: ["person.name"] },
    delegation: { agents: ["searcher", "booker"], max_depth: 1 },
    city: "Berlin",
    ...stay,
    max_rooms: 1,
    max_nightly_price: euros("200"),
    near: { name: "CityCube", lat: 52.5003, lon: 13.2706, max_meters: 2000 },
    cancellable_until: `${inDays(28)}T00:00:00Z`,
    max_cancellation_fee: euros("0"),
    refund_methods: ["original_payment"],
  }]),
});
console.log(`Open ${device.verification_uri_complete}`);
const grant = await oauth.pollDeviceAuthorizationGrant(planner.config, device, {}, { DPoP: planner.DPoP });

/** A sub-agent usually runs elsewhere: it sends its thumbprint, and gets the handoff back. */
async function delegate(id: string, entry: object) {
  const child = await agent(id);
  const handoff = await oauth.genericGrantRequest(planner.config, EXCHANGE, {
    subject_token: grant.access_token,
    subject_token_type: ACCESS_TOKEN,
    requested_token_type: HANDOFF,
    delegate_to: child.id,
    delegate_jkt: await child.DPoP.calculateThumbprint(),
    authorization_details: JSON.stringify([{ type: "hotel_booking", ...entry }]),
  }, { DPoP: planner.DPoP });

  const { access_token } = await oauth.genericGrantRequest(child.config, EXCHANGE, {
    subject_token: handoff.access_token,
    subject_token_type: HANDOFF,
  }, { DPoP: child.DPoP });

  return (method: string, path: string, query: object, headers: Record<string, string> = {}) => {
    const url = new URL(`${path}?${new URLSearchParams({ ...query })}`, HOTEL);
    return oauth.fetchProtectedResource(
      child.config, access_token, url, method, null, new Headers(headers), { DPoP: child.DPoP },
    );
  };
}

const searcher = await delegate("searcher", {
  actions: ["search"],
  task: "Find rooms",
  deliverable: "A list of rooms, best first",
});
const found = await searcher("GET", "/rooms", stay);
if (!found.ok) throw new Error(`the search failed: ${await found.text()}`);

const booker = await delegate("booker", {
  actions: ["book"],
  data: { disclose: ["person.name"] },
  task: "Book the best room that the person allows",
  deliverable: "A booking reference",
});
for (const room of (await found.json()) as string[]) {
  // One key for each thing that you mean to do. After a timeout, send the same key again.
  const answer = await booker("POST", "/bookings", { room, ...stay }, { "Idempotency-Key": crypto.randomUUID() });
  if (answer.status !== 403) {
    console.log(`${room}: ${answer.status} ${await answer.text()}`);
    break;
  }
  const refusal = (await answer.json()) as { reasons: { message: string }[]; next: string };
  console.log(`${room}: refused: ${refusal.reasons.map((reason) => reason.message).join(" ")}`);
  if (refusal.next === "stop" || refusal.next === "wait") break;
}

const { delegations_endpoint } = planner.config.serverMetadata();
const receipt = await fetch(`${delegations_endpoint}/${grant.delegation_id}/receipt`, {
  headers: { authorization: planner.authorization },
});
const { state, remaining } = (await receipt.json()) as { state: string; remaining: object };
console.log(`The grant is ${state}. Left: ${JSON.stringify(remaining)}`);
