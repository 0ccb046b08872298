// The official MCP clients, unmodified, against examples/mcp, with consent given in a real browser.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import * as current from "@modelcontextprotocol/client";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { launchChromium, navigating, newPhone, signIn } from "../support/chromium.ts";
import { freePort, launch, listen, PASSWORD, ROOT, startServer } from "../support/server.ts";

const older = { Client, StreamableHTTPClientTransport, UnauthorizedError };
const example = join(ROOT, "examples/mcp");
const resource = `http://127.0.0.1:${await freePort()}/mcp`;
const landing = await listen((_, response) => response.end("Back at the client"));
const metadata = {
  client_name: "Desk assistant",
  redirect_uris: [`${landing.origin}/callback`],
  token_endpoint_auth_method: "none",
};

// The client's own web site, which holds its metadata document.
const folder = mkdtempSync(join(tmpdir(), "mandated-mcp-"));
const [key, cert] = [join(folder, "key.pem"), join(folder, "cert.pem")];
const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost";
const extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
execFileSync("openssl", [...`${request} ${extensions}`.split(" "), "-keyout", key, "-out", cert], { stdio: "pipe" });
const site = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (_, response) =>
  response.end(JSON.stringify({ ...metadata, client_id: documentUrl })),
);
await once(site.listen(0, "127.0.0.1"), "listening");
const documentUrl = `https://localhost:${site.address().port}/client.json`;

const config = readFileSync(join(example, "mandated.toml"), "utf8")
  .replaceAll(/^(issuer|listen) = .*/gm, "")
  .replace("http://127.0.0.1:8090/mcp", resource);
const server = await startServer({ config: `${config}ca_file = '${cert}'\n`, users: [] });
const env = { ...process.env, ISSUER: server.issuer, RESOURCE: resource };
const notes = launch(process.execPath, ["server.ts"], { cwd: example, env });
const [browser] = await Promise.all([launchChromium(), notes.printed(/The MCP server is at/)]);
after(async () => {
  await Promise.all([browser.close(), notes.stop(), server.stop(), landing.stop(), once(site.close(), "close")]);
  rmSync(folder, { recursive: true });
});

/** The storage that an application gives the client. */
function newProvider(options) {
  const saved = {};
  const provider = {
    saved,
    redirectUrl: metadata.redirect_uris[0],
    clientMetadata: metadata,
    redirectToAuthorization: (url) => void (saved.link = url.href),
    invalidateCredentials: (scope) => void (saved[scope] = undefined),
    ...options,
  };
  for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
    provider[name] = () => saved[name];
    provider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (saved[name] = value);
  }
  return provider;
}

let people = 0;

/** Connects as a new person, who approves on the page that the client opens. */
async function connect(sdk, options = {}) {
  const name = `alice${++people}`;
  await server.run(["user", "add", name, "--password-stdin"], PASSWORD);
  const [authProvider, page] = [newProvider(options), await newPhone(browser)];
  const newTransport = () => new sdk.StreamableHTTPClientTransport(new URL(resource), { authProvider });
  const newClient = () => new sdk.Client({ name: "desk", version: "1.0.0" });

  const first = newTransport();
  await assert.rejects(newClient().connect(first), sdk.UnauthorizedError);
  await page.goto(authProvider.saved.link);
  await signIn(page, name);
  const shown = await page.locator("body").innerText();
  await navigating(page, () => page.locator("[name=decision][value=approve]").click());
  const { searchParams } = new URL(page.url());
  await first.finishAuth(sdk === current ? searchParams : searchParams.get("code"));

  const client = newClient();
  await client.connect(newTransport());
  return { client, page, shown, saved: authProvider.saved };
}

const withDpop = async () => {
  const session = await current.DpopSession.create();
  return { dpop: () => session };
};
const byDocument = { clientMetadataUrl: documentUrl };

for (const [title, sdk, options, type] of [
  ["with DPoP, by metadata document", current, { ...byDocument, ...(await withDpop()) }, "DPoP"],
  ["with DPoP, by registration", current, await withDpop(), "DPoP"],
  ["with Bearer, by metadata document", current, byDocument, "Bearer"],
  ["with Bearer, by registration", current, {}, "Bearer"],
  ["of version 1, with Bearer", older, {}, "Bearer"],
]) {
  test(`a client ${title}, works until the person withdraws`, async (t) => {
    const { client, page, shown, saved } = await connect(sdk, options);
    t.after(() => client.close());
    for (const words of [/Desk assistant/, /unverified/i, /add_note/]) assert.match(shown, words);
    assert.equal(saved.tokens.token_type, type);
    assert.equal(saved.clientInformation.client_id === documentUrl, "clientMetadataUrl" in options);

    const call = (name, input = {}) => client.callTool({ name, arguments: input });
    assert.equal((await client.listTools()).tools.length, 3);
    await call("add_note", { text: "Buy plums" });
    const refused = await call("erase_notes");
    assert(refused.isError);
    assert.match(refused.content[0].text, /term_violated/);
    // With its access token gone, the client refreshes by itself.
    saved.tokens = { ...saved.tokens, access_token: "ended" };
    assert.equal((await call("list_notes")).content[0].text, '["Buy plums"]');

    await page.goto(`${server.issuer}/account`);
    await navigating(page, () => page.getByRole("link", { name: /^Withdraw / }).first().click());
    await navigating(page, () => page.getByRole("button", { name: "Withdraw" }).click());
    await assert.rejects(call("list_notes"), sdk.UnauthorizedError);
  });
}

test("a bound token is no use without its key", async (t) => {
  const { client, saved } = await connect(current, await withDpop());
  t.after(() => client.close());
  const token = saved.tokens.access_token;
  const other = await current.DpopSession.create();
  const dpop = await other.buildProof({ htm: "POST", htu: resource, accessToken: token });
  for (const [headers, error] of [
    [{ authorization: `Bearer ${token}` }, "invalid_token"],
    [{ authorization: `DPoP ${token}` }, "invalid_dpop_proof"],
    [{ authorization: `DPoP ${token}`, dpop }, "invalid_dpop_proof"],
  ]) {
    const response = await fetch(resource, { method: "POST", headers });
    assert.equal(response.status, 401);
    assert.match(response.headers.get("www-authenticate"), new RegExp(`error="${error}"`));
  }
});

test("a proof works once, whatever its request did", async (t) => {
  const options = await withDpop();
  const { client, saved } = await connect(current, options);
  t.after(() => client.close());
  const accessToken = saved.tokens.access_token;
  const calls = [{ name: "list_notes" }, { name: "add_note", arguments: { text: 7 } }];
  for (const message of [{ method: "tools/list" }, ...calls.map((params) => ({ method: "tools/call", params }))]) {
    const headers = {
      authorization: `DPoP ${accessToken}`,
      dpop: await options.dpop().buildProof({ htm: "POST", htu: resource, accessToken }),
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
    };
    const send = () => fetch(resource, { method: "POST", headers, body: JSON.stringify({ jsonrpc: "2.0", id: 1, ...message }) });
    assert.equal((await send()).status, 200);
    assert.match((await send()).headers.get("www-authenticate"), /invalid_dpop_proof/);
  }
});

test("a page of another origin can register and read errors, and cannot read our pages", async () => {
  const page = await newPhone(browser);
  await page.goto(landing.origin);
  const seen = await page.evaluate(
    async ({ issuer, metadata }) => {
      const headers = { "content-type": "application/json", "mcp-protocol-version": "2026-07-28" };
      const found = await (await fetch(`${issuer}/.well-known/oauth-authorization-server`, { headers })).json();
      const body = JSON.stringify(metadata);
      const registered = await fetch(found.registration_endpoint, { method: "POST", headers, body });
      const refused = await fetch(found.token_endpoint, { method: "POST", headers: { authorization: "Basic Og==", dpop: "x" } });
      const isBlocked = (url) => fetch(url).then(() => false, () => true);
      const blocked = await Promise.all([found.authorization_endpoint, `${issuer}/account`].map(isBlocked));
      return [registered.status, refused.headers.has("www-authenticate"), blocked];
    },
    { issuer: server.issuer, metadata },
  );
  assert.deepEqual(seen, [201, true, [true, true]]);
});
