// `mandated demo`, as someone who has just installed it meets it.
import assert from "node:assert/strict";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { launchChromium, newPhone, slowLink } from "../support/chromium.ts";
import { Hands } from "../support/person.ts";
import { BINARY, launch } from "../support/server.ts";

test("the demo books once, heeds a lower price, a confirmation and a no, and leaves nothing behind", async (t) => {
  const cwd = await mkdtemp(join(tmpdir(), "mandated-"));
  const demo = launch(BINARY, ["demo"], { cwd, env: { ...process.env, TMPDIR: cwd } });
  const browser = await launchChromium();
  t.after(() => Promise.all([browser.close(), demo.stop()]).then(() => rm(cwd, { recursive: true })));
  const [link, user, password] = await Promise.all(
    ["Open", "User", "Password"].map((label) => demo.printed(new RegExp(`${label} +(\\S+)\\n`))),
  );

  const hands = new Hands(await newPhone(browser));
  await hands.page.goto(link);
  await hands.signIn(user, password);
  await hands.sees("demo-consent", /Berlin/);
  await hands.press("Approve");
  await hands.sees("demo-story", /380/, /unknown/i, /withdraw/i);
  assert.equal(await hands.text("h1"), "One room, booked once");
  await hands.press("Read the receipt");
  await hands.sees("demo-receipt", /Book a room, EUR [\d,.]+ Completed/);

  await hands.page.goto(link);
  await hands.unfold("Tighten or untick");
  await hands.type(/^Nightly price/, "50");
  await hands.press("Approve");
  await hands.press("Approve this");
  assert.equal(await hands.text("h1"), "Nothing was booked");

  await hands.press("Run it again");
  await hands.press("Deny");
  await hands.sees("demo-denied");
  assert.equal(await hands.text("h1"), "You said no");

  await hands.press("Run it again");
  await hands.unfold("Tighten or untick");
  await hands.toggle("Book a room", "Without asking you again");
  await hands.press("Approve");
  await hands.press("Approve this");
  await hands.sees("demo-waiting", /You confirm the booking/);
  await hands.press("See the booking, and decide");
  await hands.press("Approve once");
  await hands.press("Back to Trip planner");
  assert.equal(await hands.text("h1"), "One room, booked once");

  await slowLink(hands.page);
  for (const gap of [100, 300]) {
    await hands.press("Run it again");
    await hands.pressTwice("Approve", gap);
    if (/already approved/.test(await hands.text("h1"))) await hands.press(/ to Trip planner$/);
    assert.equal(await hands.text("h1"), "One room, booked once");
  }

  assert.equal(await demo.stop(), 0, demo.output());
  assert.deepEqual(await readdir(cwd), []);
});
