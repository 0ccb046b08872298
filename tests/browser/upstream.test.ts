// Company sign-in in Chromium, against a real OpenID Connect provider: npm's `oidc-provider`.
import assert from "node:assert/strict";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";

import Provider from "oidc-provider";

import { checkPage, launchChromium, navigating, newPhone } from "../support/chromium.ts";
import { Hands } from "../support/person.ts";
import { CLIENTS, SECRET, freePort, listen, startServer } from "../support/server.ts";

const groups = { carol: ["staff", "ops"], dave: ["staff"] };
let browser, server, upstream, adminOrigin;
/** Until this is set, the provider is down. */
let serve;

/** A provider with a signing key that it has never used before. */
function startProvider() {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(upstream.origin, {
    clients: [
      { client_id: "mandated", client_secret: SECRET, redirect_uris: [`${server.issuer}/signin/upstream/callback`] },
    ],
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    cookies: { keys: [SECRET] },
    pkce: { required: () => true },
    claims: { openid: ["sub"], profile: ["preferred_username"], groups: ["groups"] },
    features: { devInteractions: { enabled: false } },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, preferred_username: sub, groups: groups[sub] }),
    }),
  });
  const protocol = provider.callback();
  serve = async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return protocol(request, response);
    if (request.method === "GET") {
      response.setHeader("content-type", "text/html");
      return response.end('<form method="post"><input name="who"></form>');
    }
    const accountId = new URLSearchParams(await text(request)).get("who");
    const grant = new provider.Grant({ accountId, clientId: "mandated" });
    grant.addOIDCScope("openid profile groups");
    await provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  };
}

before(async () => {
  upstream = await listen((request, response) => (serve ? serve(request, response) : response.destroy()));
  const adminAddress = `127.0.0.1:${await freePort()}`;
  adminOrigin = `http://${adminAddress}`;
  const config = `
    [admin]
    listen = "${adminAddress}"
    [sign_in]
    passwords = false
    fresh_above = { EUR = "500" }
    [sign_in.upstream]
    name = "Example ID"
    issuer = "${upstream.origin}"
    client_id = "mandated"
    secret = "{secret}"
    scopes = ["profile", "groups"]
    delegate_groups = ["staff"]
    admin_groups = ["ops"]
    ${CLIENTS}`;
  // Another host than the provider's, so that the way back is a cross-site request.
  server = await startServer({ config, users: [], host: "localhost" });
  browser = await launchChromium();
});

after(() => Promise.all([browser?.close(), server?.stop(), upstream?.stop()]));

const press = (page, name) => new Hands(page).press(name);

async function signInAs(page, who) {
  await press(page, "Sign in with Example ID");
  assert.equal(new URL(page.url()).origin, upstream.origin);
  await page.locator("[name=who]").fill(who);
  await navigating(page, () => page.keyboard.press("Enter"));
}

async function requestLink(amount) {
  const entry = {
    type: "booking_cancellation",
    locations: ["https://hotels.example"],
    actions: ["cancel"],
    task: "Cancel the room",
    expires_at: new Date(Date.now() + 86_400_000).toISOString().replace(/\.\d+/, ""),
    limits: { count: { cancel: 1 } },
    reference: "R-1",
    max_fee: { currency: "EUR", amount },
  };
  const metadata = await (await fetch(`${server.issuer}/.well-known/oauth-authorization-server`)).json();
  const response = await fetch(metadata.device_authorization_endpoint, {
    method: "POST",
    headers: { authorization: `Basic ${btoa(`trip-agent:${SECRET}`)}` },
    body: new URLSearchParams({ authorization_details: JSON.stringify([entry]) }),
  });
  const body = await response.json();
  assert.equal(response.status, 200, JSON.stringify(body));
  return body.verification_uri_complete;
}

const says = async (page, words) => assert.match(await new Hands(page).text(), words);

test("the server starts while the provider is down, and signs people in once it is up", async () => {
  const page = await newPhone(browser);
  await page.goto(`${server.issuer}/account/security`);
  assert.equal(await page.locator("[name=password]").count(), 0);
  await checkPage(page, "upstream-sign-in");
  await press(page, "Sign in with Example ID");
  await says(page, /Example ID gave no usable answer/);
  await checkPage(page, "upstream-down");

  startProvider();
  // The failure is remembered for a few seconds.
  const isBack = async () => (await fetch(`${server.issuer}/signin/upstream`, { redirect: "manual" })).status === 303;
  while (!(await isBack())) await page.waitForTimeout(250);
  await signInAs(page, "dave");
  await says(page, /Your user name is dave\..*You may approve/s);
  assert.equal(await page.locator("#admin").count(), 0);
});

test("a large amount needs a new sign-in at the provider, and the edits are kept", async () => {
  const page = await newPhone(browser);
  await page.goto(await requestLink("900"));
  // This provider states `auth_time` only when it is asked to, so a first sign-in is not fresh.
  await signInAs(page, "dave");
  // Coming from another site, the code is filled in and not yet tried.
  await press(page, "See the request");
  await page.locator(".entry summary").click();
  await page.locator("[name$=max_fee]").fill("700");
  await press(page, "Show the result");
  await press(page, "Approve this");
  await says(page, /Sign in again/);
  await checkPage(page, "upstream-again");

  await signInAs(page, "dave");
  await says(page, /Nothing is approved yet.*EUR\s700/s);
  await checkPage(page, "upstream-resumed");
  await press(page, "Approve this");
  await says(page, /You approved this request/);
});

test("after the provider changes its key, someone who has left the group cannot approve", async () => {
  startProvider();
  groups.dave = [];
  const page = await newPhone(browser);
  await page.goto(await requestLink("10"));
  await signInAs(page, "dave");
  await press(page, "See the request");
  await says(page, /not in a group that may approve/);
  await checkPage(page, "upstream-no-group");
  await press(page, "Deny");
  await says(page, /You denied this request/);
});

test("an administrator gets a token for the admin API", async () => {
  const page = await newPhone(browser);
  await page.goto(`${server.issuer}/account/security`);
  await signInAs(page, "carol");
  await checkPage(page, "upstream-security");
  await press(page, "Sign in again to get one");
  await signInAs(page, "carol");
  await press(page, "Get a token");
  await checkPage(page, "upstream-token");

  const headers = { authorization: `Bearer ${await page.locator(".secrets li").innerText()}` };
  assert.equal((await fetch(`${adminOrigin}/people`, { headers })).status, 200);
  await press(page, "Sign out");
  assert.equal((await fetch(`${adminOrigin}/people`, { headers })).status, 401);
});
