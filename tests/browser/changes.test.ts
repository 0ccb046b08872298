// When plans change: amendments, one-use approvals, consent from a phone and personal ceilings.
import assert from "node:assert/strict";

import { booking, eur, hotel } from "../support/entries.ts";
import { amending, gate, introspect } from "../support/oauth.ts";
import { startWorld } from "../support/world.ts";
import { bothWays } from "./both-ways.ts";

const world = await startWorld();
const { issuer, callback } = world;
const upTo = (nightly: string, members = {}) => hotel({ max_nightly_price: eur(nightly), ...members });

bothWays(world, "an amendment leads with the difference, and says what is used", async ({ page, agent, hands }) => {
  const first = await world.grant(page, agent, [upTo("300")]);
  const { attempt_id } = await agent.attempt(first, booking(290, "hold"));
  await gate(issuer, `/attempts/${attempt_id}/outcome`, { state: "confirmed", reference: "HOLD-7" });
  assert.equal((await agent.attempt(first, booking(320))).status, 403);

  const asked = await agent.byRedirect([upTo("320")], callback, amending(first));
  await page.goto(asked.url);
  await hands.sees("amendment", /Nightly price: from EUR 300\.00 → to EUR 320\.00 Wider Nothing else changes\./);
  assert.equal(await page.locator("#difference li").count(), 1);
  assert.match(await hands.text("#used"), /Hold a room.*HOLD-7/);
  await hands.press("Approve");

  const second = await asked.finish(page.url());
  assert.equal((await introspect(issuer, first)).active, false);
  assert.equal((await agent.attempt(second, booking(320))).status, 201);
});

bothWays(world, "two open amendments cannot undo one another unseen", async ({ page, agent, hands }) => {
  const first = await world.grant(page, agent, [upTo("300")]);
  const moreRooms = await agent.byRedirect([upTo("300", { max_rooms: 2 })], callback, amending(first));
  await page.goto(moreRooms.url);
  assert.doesNotMatch(await hands.text("#difference"), /Nightly price/);

  const cheaper = await agent.byRedirect([upTo("250")], callback, amending(first));
  const tab = await page.context().newPage();
  const second = await world.answer(tab, cheaper);
  await tab.close();

  await hands.press("Approve");
  await hands.sees("amendment-outdated", /The grant changed while this page was open/);
  assert.match(await hands.text("#difference"), /Nightly price: from EUR 250\.00 → to EUR 300\.00 Wider/);
  await hands.press("Deny");
  await assert.rejects(moreRooms.finish(page.url()), { error: "access_denied" });
  const [entry] = (await introspect(issuer, second)).authorization_details;
  assert.deepEqual([entry.max_nightly_price, entry.max_rooms], [eur("250.00"), 1]);
});

bothWays(world, "an approval shows the service's facts, and covers only those", async ({ page, agent, hands }) => {
  const tokens = await world.grant(page, agent, [hotel({ confirm: ["book"] })]);
  const { reasons } = await agent.attempt(tokens, booking(330), "the-room");
  assert.equal(reasons[0].code, "approval_required");

  await page.goto(`${issuer}/account/inbox`);
  await hands.sees("inbox-approval", /EUR 990\.00/);
  await hands.press(/approv.*: Book a room/i);
  assert.equal(page.url(), reasons[0].approval_uri);
  await hands.sees("approval", /Book a room at Example Hotels EUR 990\.00/, /not from the agent/);
  await hands.press("Approve once");
  await hands.sees("approval-given", /for one use/);

  assert.equal((await agent.attempt(tokens, booking(340), "a-dearer-room")).reasons[0].code, "approval_required");
  assert.equal((await agent.attempt(tokens, booking(330), "the-room")).status, 201);
  await page.reload();
  await hands.sees("approval-used", /has been used/);
});

bothWays(world, "a person types a device's code and approves", async ({ name, page, agent, hands }) => {
  const device = await agent.byDevice([hotel()]);
  await page.goto(device.verification_uri);
  await hands.signIn(name);
  await hands.unfold("Continue on your phone");
  await hands.sees("device", /only what you started yourself/);
  const qr = page.getByRole("img", { name: /QR code/ });
  assert(await qr.evaluate((image: HTMLImageElement) => image.complete && image.naturalWidth > 0));

  await hands.type("Code", "BBBB-BBBB");
  await hands.press("See the request");
  await hands.sees("device-wrong", /No request has that code/);
  await hands.type("Code", ` ${device.user_code.toLowerCase().replace("-", " ")} `);
  await hands.press("See the request");
  await hands.sees("device-consent", new RegExp(`should show ${device.user_code}`));
  await hands.press("Approve");
  await hands.sees("device-done", /You approved this request/);
  assert.equal((await introspect(issuer, await device.finish())).active, true);
}, { signedIn: false });

bothWays(world, "a request by name waits in the inbox, and a muted agent gets none in", async ({ name, page, agent, hands }) => {
  const finish = await agent.byName(name, [hotel()], { binding_message: "Berlin, as we discussed" });
  await hands.press("Inbox");
  await hands.sees("inbox", /From Trip planner/);
  await hands.press(/^New request/);
  await hands.sees("inbox-consent", /Berlin, as we discussed/);
  await hands.press("Approve");
  assert.equal((await introspect(issuer, await finish())).active, true);

  await agent.byName(name, [hotel()]);
  await page.goto(`${issuer}/account/inbox`);
  await hands.press("Mute Trip planner");
  await hands.sees("inbox-muted", /Nothing is waiting/, /Muted/);
  await assert.rejects(agent.byName(name, [hotel()]), { error: "access_denied" });
});

bothWays(world, "a person's own ceiling holds from the next check", async ({ page, agent, hands }) => {
  const tokens = await world.grant(page, agent, [hotel()]);
  await page.goto(`${issuer}/account`);
  await hands.press("Trip planner");
  await hands.sees("agent", /You have set none/);
  await hands.press("Set a ceiling");
  await hands.unfold("Hotel booking");
  await hands.type(/^Nightly price/, "lots");
  await hands.press("Save");
  await hands.sees("ceiling-mistake", /Nothing is saved yet/);
  await hands.type(/^Nightly price/, "EUR 200");
  await hands.press("Save");
  await hands.sees("ceiling-effects", /would lose “Hold a room” and “Book a room”/, /In the grant: EUR 350\.00/);
  await hands.press("Save anyway");
  await hands.sees("agent-ceiling", /EUR 200\.00/);
  assert.deepEqual((await introspect(issuer, tokens)).authorization_details[0].actions, ["search"]);

  const asked = await agent.byRedirect([hotel()], callback);
  await page.goto(asked.url);
  await hands.sees("consent-above-ceiling", /above the ceiling that you set/, /already have 1 live grant/);
  await hands.type(/^Nightly price/, "200");
  await hands.press("Approve");
  await hands.press("Approve this");
  assert.deepEqual((await asked.finish(page.url())).authorization_details[0].max_nightly_price, eur("200.00"));
});
