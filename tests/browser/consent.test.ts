// Signing in and consenting.
import assert from "node:assert/strict";
import { test } from "node:test";

import { navigating } from "../support/chromium.ts";
import { eur, flight, hotel } from "../support/entries.ts";
import { HOTELS } from "../support/oauth.ts";
import { approve, Hands } from "../support/person.ts";
import { listen } from "../support/server.ts";
import { startWorld } from "../support/world.ts";
import { bothWays } from "./both-ways.ts";

const world = await startWorld();
const { issuer, callback } = world;

bothWays(world, "a person signs in, reads the request and approves", async ({ name, page, agent, hands }) => {
  const asked = await agent.byRedirect([hotel()], callback);
  await page.goto(asked.url);
  await hands.sees("sign-in", /An agent is waiting/);
  await hands.signIn(name, "not the password");
  await hands.sees("sign-in-wrong", /do not match/);
  await hands.signIn(name);
  await hands.sees("consent", /^Trip planner asks/, /can spend your money EUR 1,050\.00/, /EUR 350\.00/, /It may not/i);
  assert.doesNotMatch(await hands.text(), /[{}]|max_|person\./);

  const [deny, yes] = await Promise.all(["Deny", "Approve"].map((name) => page.getByRole("button", { name }).boundingBox()));
  assert.deepEqual([deny.width, deny.height], [yes.width, yes.height], "Deny is as easy as Approve");
  await hands.press("Approve");
  assert.deepEqual((await asked.finish(page.url())).authorization_details[0].limits.total, eur("1050.00"));

  await page.goto(`${issuer}/account`);
  await hands.press("Sign out");
  await page.goto(`${issuer}/account`);
  assert.match(await hands.text("h1"), /Sign in/);
}, { signedIn: false });

bothWays(world, "edits are shown before they bind, and the token has them", async ({ page, agent, hands }) => {
  const asked = await agent.byRedirect([hotel(), flight()], callback);
  await page.goto(asked.url);
  await hands.toggle(/^Allow this part.*Flight booking/);
  await hands.unfold("Tighten or untick");
  await hands.sees("consent-form");
  await hands.toggle("Hold a room", "What it may do");
  await hands.toggle("Your email address");

  await hands.type(/^Nightly price/, "400");
  await hands.press("Approve");
  await hands.sees("consent-too-wide", /You can only tighten this/);
  await hands.type(/^Nightly price/, " 300 ");
  await hands.type(/^Most in total/, "1.000");
  await hands.press("Continue");
  await hands.sees("consent-ambiguous", /Nothing is saved yet/);
  await hands.type(/^Most in total/, "1.000,00");
  await hands.press("Continue");
  await hands.sees("consent-review", /Nothing is approved yet/, /EUR 350\.00 → to EUR 300\.00/, /Declined/);

  await hands.press("Approve this");
  const tokens = await asked.finish(page.url(), { resource: HOTELS });
  const [entry] = tokens.authorization_details;
  assert.deepEqual([entry.max_nightly_price, entry.limits.total], [eur("300.00"), eur("1000.00")]);
  assert.deepEqual([entry.actions.toSorted(), entry.data.disclose], [["book", "search"], ["person.name"]]);
  await assert.rejects(agent.refresh(tokens, { resource: "https://airline.example" }), { error: "invalid_target" });
});

bothWays(world, "Deny tells the agent", async ({ page, agent, hands }) => {
  const asked = await agent.byRedirect([hotel()], callback, {}, false);
  await page.goto(asked.url);
  await hands.press("Deny");
  await assert.rejects(asked.finish(page.url()), { error: "access_denied" });
});

bothWays(world, "a request that cannot go on gets a page that says why", async ({ page, agent, hands }) => {
  await page.goto((await agent.byRedirect([hotel()], `${callback}2`, {}, false)).url);
  assert.equal(new URL(page.url()).origin, issuer);
  await hands.sees("error-redirect", /cannot go on/, /redirect_uri/);
  await page.goto(`${issuer}/consent/made-up`);
  await hands.sees("error-missing", /There is nothing here/);
  await hands.press("Go to your account");
  await hands.sees("account-empty", /Live grants None/);
});

test("Enter in a box shows the result and approves nothing", async () => {
  const { page, agent } = await world.person();
  const hands = new Hands(page, true);
  await page.goto((await agent.byRedirect([hotel()], callback)).url);
  await hands.unfold("Tighten or untick");
  await hands.type(/^Nightly price/, "350");
  await navigating(page, () => page.keyboard.press("Enter"));
  assert.equal(new URL(page.url()).origin, issuer);
  await page.goto(`${issuer}/account`);
  assert.match(await hands.text("#live"), /None/);
});

test("the agent's words stay inert text, and a long word does not widen the page", async () => {
  const { page, agent } = await world.person();
  const markup = `<img src=x><button name=decision value=approve>OK</button>`;
  await page.goto((await agent.byRedirect([hotel({ task: `${markup}\u202e ${"W".repeat(200)}` })], callback)).url);
  const hands = new Hands(page);
  await hands.sees("consent-markup", /agent's own words/i);
  assert((await hands.text("blockquote")).startsWith(markup));
  assert.equal(await page.locator("blockquote :is(img, button)").count(), 0);
  assert.doesNotMatch(await hands.text(), /\u202e/);
});

test("Approve arrives at a callback that redirects again, to a third origin", async (t) => {
  const onward = await listen((request, response) => {
    response.writeHead(302, { location: new URL(request.url, callback).href }).end();
  });
  t.after(onward.stop);
  const { page, agent } = await world.person();
  const asked = await agent.byRedirect([hotel()], `${onward.origin}/callback`);
  await page.goto(asked.url);
  await approve(page);
  assert.equal(await page.locator("body").innerText(), "Back at the agent");
  assert((await asked.finish(page.url().replace(callback, `${onward.origin}/callback`))).grant_id);
});

test("another origin can neither submit the consent form nor frame it", async (t) => {
  const { page, agent } = await world.person();
  const asked = await agent.byRedirect([hotel()], callback);
  await page.goto(asked.url);
  const consent = page.url();
  // Another port is the same site, so the cookie is sent, and this copy even has the form's token.
  const form = await page.locator("main form").evaluate((form: HTMLFormElement) => {
    form.setAttribute("action", form.action);
    return form.outerHTML;
  });
  const other = await listen((request, response) => {
    response.writeHead(200, { "content-type": "text/html", "referrer-policy": request.url.slice(1) });
    response.end(`<iframe src="${consent}"></iframe>${form}`);
  });
  t.after(other.stop);

  for (const policy of ["origin", "no-referrer"]) {
    await page.goto(`${other.origin}/${policy}`);
    assert.match(page.frames()[1].url(), /^chrome-error:/);
    const [response] = await Promise.all([page.waitForResponse(consent), approve(page)]);
    assert.equal(response.status(), 403);
  }
  await new Hands(page).sees("error-forged", /not accepted/);
  await page.goto(consent);
  await approve(page);
  assert((await asked.finish(page.url())).grant_id);
});

test("a previewed link, a reload and two presses of Approve make one grant", async () => {
  const { name, page, agent } = await world.visitor();
  const hands = new Hands(page);
  const asked = await agent.byRedirect([hotel()], callback);
  assert((await fetch(asked.url)).ok);
  await page.goto(asked.url);
  await page.reload();
  await hands.signIn(name);
  await page.reload();
  const second = await page.context().newPage();
  await second.goto(page.url());

  await approve(page);
  await asked.finish(page.url());
  await approve(second);
  await new Hands(second).sees("consent-repeated", /already approved/, /one grant/);
  await page.goto(`${issuer}/account`);
  assert.equal(await page.locator("#live li").count(), 1);
});
