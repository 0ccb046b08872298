// A second press, Back and reload, over a slow link. The person must see what their first press did.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";

import { slowLink } from "../support/chromium.ts";
import { booking, eur, hotel } from "../support/entries.ts";
import { amending, gate, introspect } from "../support/oauth.ts";
import { Hands } from "../support/person.ts";
import { PASSWORD } from "../support/server.ts";
import { startWorld } from "../support/world.ts";

const world = await startWorld();
const { issuer, callback } = world;

/** What an authenticator app shows for a base32 key, `steps` of 30 seconds from now (RFC 6238). */
function appCode(key: string, steps = 0): string {
  const bits = [...key.replaceAll(" ", "")].map((c) => "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567".indexOf(c).toString(2).padStart(5, "0"));
  const secret = Buffer.from(bits.join("").match(/.{8}/g).map((byte) => parseInt(byte, 2)));
  const counter = Buffer.alloc(8);
  counter.writeBigUInt64BE(BigInt(Math.floor(Date.now() / 30_000) + steps));
  const mac = createHmac("sha1", secret).update(counter).digest();
  return String((mac.readUInt32BE(mac[19] & 15) & 0x7fffffff) % 1e6).padStart(6, "0");
}

// After 100 ms the first answer is lost. After 300 ms its cookie has come, and its redirect has not.
for (const gap of [100, 300]) {
  async function impatient(signedIn = true) {
    const person = await (signedIn ? world.person() : world.visitor());
    await slowLink(person.page);
    const hands = new Hands(person.page);
    const says = async (words: RegExp) => assert.match(await hands.text(), words);
    return { ...person, hands, says, twice: (name: string | RegExp) => hands.pressTwice(name, gap) };
  }

  test(`every button for signing in is pressed twice, ${gap} ms apart`, async () => {
    const { name, page, hands, says, twice } = await impatient(false);
    const signIn = async (password: string) => {
      await hands.type("User name", name);
      await hands.type("Password", password);
      await twice("Sign in");
    };
    const shownCodes = () => page.locator(".secrets li").allInnerTexts();
    await page.goto(`${issuer}/account/security`);
    await signIn(PASSWORD);
    await twice("Set up an app");
    const key = await hands.text("#key");
    await hands.type("The code that the app shows", appCode(key));
    await twice("Turn it on");
    const first = await shownCodes();
    assert.equal(first.length, 10);

    await hands.press("I have saved them");
    await hands.press("Make new codes");
    await twice("Make new codes");
    const codes = await shownCodes();
    assert.equal(new Set([...first, ...codes]).size, 20);
    await page.reload();
    assert.deepEqual(await shownCodes(), codes);

    await hands.press("I have saved them");
    await hands.type("New password", "a different one");
    await hands.type("The same again", "a different one");
    await twice("Change the password");
    await says(/Your password is changed/);

    await twice("Sign out");
    await signIn("a different one");
    await hands.type("Code from your authenticator app", appCode(key, 1));
    await twice("Sign in");
    await says(/^Your account/);

    await twice("Sign out");
    await signIn("a different one");
    await hands.unfold("Use a recovery code");
    await hands.type("Recovery code", codes[0]);
    await twice("Use this code");
    await hands.press("See and change how you sign in");
    await says(/9 codes left/);
    await hands.press("Remove the app");
    await twice("Remove the app");
    await says(/The authenticator app is removed/);
  });

  test(`every button for granting is pressed twice, ${gap} ms apart`, async () => {
    const { name, page, agent, hands, says, twice } = await impatient();
    const device = await agent.byDevice([hotel({ confirm: ["book"] })]);
    await page.goto(device.verification_uri);
    await hands.type("Code", `Code: ${device.user_code}`);
    await twice("See the request");
    await hands.unfold("Tighten or untick");
    await hands.type(/^Most in total/, "1000,-");
    await twice("Show the result");
    await twice("Approve this");
    await says(/You approved this request/);
    const tokens = await device.finish();
    assert.deepEqual(tokens.authorization_details[0].limits.total, eur("1000.00"));

    const ask = async (nightly: number) => page.goto((await agent.attempt(tokens, booking(nightly))).reasons[0].approval_uri);
    await ask(330);
    await twice("Approve once");
    await says(/You approved this, for one use/);
    await twice("Take it back");
    await says(/You said no/);
    await ask(320);
    await twice("Deny");
    await says(/You said no/);

    await agent.byName(name, [hotel()]);
    await page.goto(`${issuer}/account/inbox`);
    await twice("Mute Trip planner");
    await hands.press("Trip planner");
    await twice("Unmute");
    await page.goto(`${issuer}/account/inbox`);
    await hands.press(/^New request/);
    await twice("Deny");
    await says(/You denied this request/);

    await page.goto((await agent.byRedirect([hotel()], callback, amending(tokens))).url);
    await hands.unfold("Tighten or untick");
    for (const action of ["Search for rooms", "Hold a room", "Book a room"]) await hands.toggle(action, "What it may do");
    await twice("Approve");
    await hands.sees("amendment-unticked", /You have unticked everything/);
    await twice("Withdraw the grant");
    assert.match(await hands.text("body"), /Back at the agent|has been withdrawn/);
    assert.equal((await introspect(issuer, tokens)).active, false);
  });

  test(`every button of the account is pressed twice, ${gap} ms apart`, async () => {
    const { page, agent, hands, says, twice } = await impatient();
    const tokens = await world.grant(page, agent, [hotel()]);
    const { attempt_id } = await agent.attempt(tokens, booking(330, "hold"));
    await gate(issuer, `/attempts/${attempt_id}/outcome`, { state: "unknown" });
    await page.goto(`${issuer}/account`);
    await hands.press("Stop waiting for it");
    await twice("Stop waiting");
    await says(/you have stopped waiting for it/);

    await page.goto(`${issuer}/account/agent/ceiling?id=trip-agent`);
    await hands.unfold("Hotel booking");
    await hands.type(/^Nightly price/, "€200");
    await twice("Save");
    await says(/Nothing is saved yet/);
    await twice("Save anyway");
    await hands.press("Change your ceiling");
    await hands.press("Remove my ceiling");
    await twice("Remove my ceiling");
    await says(/You have set none/);

    await page.goto(`${issuer}/account`);
    await hands.press(/^Withdraw Hotel booking/);
    await twice("Withdraw");
    await says(/^Withdrawn: your grant/);
    await page.goto(`${issuer}/account/withdraw`);
    await twice("Withdraw everything");
    await says(/^Everything is withdrawn/);

    const newer = await world.grant(await page.context().newPage(), agent, [hotel()]);
    await page.reload();
    await hands.sees("withdraw-everything-newer", /You have granted more since/);
    assert.equal((await introspect(issuer, newer)).active, true);
  });
}

test("lowered limits outlast Back, a reload and a sign-in in another tab", async () => {
  const { page, agent } = await world.person();
  const hands = new Hands(page);
  const asked = await agent.byRedirect([hotel()], callback);
  await page.goto(asked.url);
  await hands.unfold("Tighten or untick");
  await hands.type(/^Most in total/, "900");
  // Typed and not yet sent.
  await hands.press("Inbox");
  await page.goBack();
  await hands.press("Approve");
  assert.equal(await hands.text(".price-amount"), "EUR 900.00");

  await hands.unfold("Tighten or untick");
  await hands.type(/^Most in total/, "800");
  await hands.press("Show the result");
  for (const move of [() => page.goBack(), () => page.reload()]) {
    await move();
    assert.equal(await hands.text(".price-amount"), "EUR 800.00");
    assert.equal(await page.locator("[name$=total]").inputValue(), "800");
  }

  const tab = new Hands(await page.context().newPage());
  await tab.page.goto(`${issuer}/signin?again=yes`);
  await tab.type("Password", PASSWORD);
  await tab.press("Sign in");
  await hands.press("Approve this");
  assert.deepEqual((await asked.finish(page.url())).authorization_details[0].limits.total, eur("800.00"));
});
