// /account: what was granted, what was done, and taking it back.
import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";

import { booking, flight, hotel } from "../support/entries.ts";
import { connectAgent, gate, introspect } from "../support/oauth.ts";
import { startWorld } from "../support/world.ts";
import { bothWays } from "./both-ways.ts";

const world = await startWorld();
const { issuer } = world;
const isActive = async (tokens) => (await introspect(issuer, tokens)).active;

/** A grant with two helpers, a hold that stands, a refusal, and a booking whose outcome is unknown. */
async function busyGrant({ page, agent }) {
  const root = await world.grant(page, agent, [hotel()]);
  const [searcher, booker] = await Promise.all(["searcher", "booker"].map((id) => connectAgent(issuer, id)));
  const searching = await searcher.accept(await agent.handOff(root, searcher, { actions: ["search"] }));
  const work = { actions: ["hold", "book"], data: { disclose: ["person.name"] } };
  const books = await booker.accept(await agent.handOff(root, booker, work));
  await booker.attempt(books, booking(380));
  for (const [action, outcome] of [["hold", { state: "confirmed", reference: "HOLD-7" }], ["book", { state: "unknown" }]]) {
    const { attempt_id } = await booker.attempt(books, booking(330, action));
    await gate(issuer, `/attempts/${attempt_id}/outcome`, outcome);
  }
  await page.goto(`${issuer}/account`);
  return { root, searching, books };
}

bothWays(world, "a person withdraws one helper, then the grant, in two presses each", async (person) => {
  const { hands } = person;
  const { root, searching, books } = await busyGrant(person);
  await hands.sees("account", /Outcome unknown/, /Live grants Hotel booking at Example Hotels Live/);
  await hands.press("Hotel booking at Example Hotels");
  await hands.unfold("Its task and terms");
  await hands.sees("grant", /Trip planner.*Hotel searcher.*Hotel booker/, /EUR 990\.00/);

  await hands.press("Withdraw from Hotel searcher");
  await hands.press("Withdraw");
  assert.deepEqual(await Promise.all([root, searching, books].map(isActive)), [true, false, true]);

  await hands.press("See all that it did");
  await hands.press("Withdraw this grant");
  await hands.sees("withdraw", /undoes nothing/, /In flight, and may still go through/, /Completed, and still stands/);
  assert.equal(await hands.text("#stopped .row-title"), "Hotel booker");
  await hands.press("Withdraw");
  await hands.sees("withdrawn", /undid nothing/, /Stopped with it.*Hotel booker/);
  assert.deepEqual(await Promise.all([root, books].map(isActive)), [false, false]);

  await hands.press("See all that it did");
  await hands.sees("grant-withdrawn", /Trip planner Withdrawn/, /Hotel booker Stopped/, /Outcome unknown/);
  assert.doesNotMatch(await hands.text("#activity"), /failed|cancelled\./i);
});

bothWays(world, "an unknown is written off, and the signed receipt verifies", async (person) => {
  const { page, hands } = person;
  await busyGrant(person);
  await hands.press("Stop waiting for it");
  await hands.sees("write-off", /It stays unknown/);
  await hands.press("Stop waiting");
  await hands.press("Receipt");
  await hands.sees("receipt", /SHA-256 [0-9a-f]{64}/, /Outcome unknown/, /You stopped waiting/, /380/, /not verified/);

  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download, signed").click()]);
  await download.saveAs(join(world.folder, "receipt.jwt"));
  await writeFile(join(world.folder, "keys.json"), await (await fetch(person.agent.config.serverMetadata().jwks_uri)).text());
  assert.match(await world.run(["receipt", "verify", "receipt.jwt", "--jwks", "keys.json"]), /HOLD-7/);

  await page.emulateMedia({ media: "print" });
  assert.match(await hands.text(), /HOLD-7/);
  assert.doesNotMatch(await hands.text("body"), /Sign out|Download/);
});

bothWays(world, "everything is withdrawn in two presses, and the history stays", async (person) => {
  const { page, agent, hands } = person;
  const flying = await world.grant(page, agent, [flight()]);
  const { books } = await busyGrant(person);
  await hands.press("Withdraw everything");
  await hands.sees("withdraw-everything", /Every agent and every helper stops/, /In flight.*Book a room/, /These grants stop.*Example Air/);
  await hands.press("Withdraw everything");
  assert.equal(await isActive(books), false);
  await assert.rejects(agent.refresh(flying), { error: "invalid_grant" });

  await hands.press("See what each grant did");
  await hands.sees("account-ended", /Live grants None/, /Ended grants .*Hotels Withdrawn.*Air Withdrawn/);
  await hands.press("Trip planner");
  await hands.sees("agent-history", /Book a room, EUR 990\.00 Outcome unknown/);
});
