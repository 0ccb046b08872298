// Passkeys with Chromium's virtual authenticator, and the other pages of a local account's sign-in.
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";

import { checkPage, launchChromium, newPhone, signIn } from "../support/chromium.ts";
import { Hands } from "../support/person.ts";
import { startServer } from "../support/server.ts";

let browser, server;

before(async () => {
  server = await startServer({ host: "localhost", users: ["alice", "bob"] });
  browser = await launchChromium();
});

after(() => Promise.all([browser?.close(), server?.stop()]));

const button = (page, name) => page.getByRole("button", { name });
const press = (page, name) => new Hands(page).press(name);
const says = async (page, words) => assert.match(await new Hands(page).text(), words);

test("a passkey is added, signs in alone or after a password, and is removed", async () => {
  const page = await newPhone(browser);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && errors.push(message.text()));
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("WebAuthn.enable");
  const { authenticatorId } = await devtools.send("WebAuthn.addVirtualAuthenticator", {
    options: { protocol: "ctap2", transport: "internal", hasResidentKey: true, hasUserVerification: true, isUserVerified: true },
  });
  const security = `${server.issuer}/account/security`;
  // As a password manager leaves it.
  await page.addInitScript(() => Object.defineProperty(PublicKeyCredential.prototype, "toJSON", { value: undefined }));

  await page.goto(security);
  await checkPage(page, "passkey-sign-in");
  await signIn(page);
  await page.getByLabel("Name for a new passkey").fill("Alice’s phone");
  await press(page, "Add a passkey");
  assert.equal(await page.locator(".secrets li").count(), 10);
  await checkPage(page, "passkey-recovery-codes");
  const codes = (await page.locator(".secrets li").allInnerTexts()).join("\n");
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await button(page, "Copy").click();
  await button(page, "Copied").waitFor();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), codes);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
  assert((await text(await download.createReadStream())).includes(codes));
  await page.evaluate(() => (window.print = () => (document.title = "printed")));
  await button(page, "Print").click();
  assert.equal(await page.title(), "printed");

  await page.goto(security);
  await button(page, "Add a passkey").click();
  await page.getByText("This device already has a passkey").waitFor();
  await checkPage(page, "passkey-security");

  await press(page, "Sign out");
  await press(page, "Sign in with a passkey");
  assert.equal(page.url(), `${server.issuer}/account`);

  await press(page, "Sign out");
  await signIn(page);
  await says(page, /One more step/);
  await checkPage(page, "passkey-second-step");
  await press(page, "Use a passkey");
  assert.equal(page.url(), `${server.issuer}/account`);

  await page.goto(security);
  await press(page, "Remove Alice’s phone");
  await checkPage(page, "passkey-remove");
  await press(page, "Remove the passkey");
  await press(page, "Sign out");
  await press(page, "Sign in with a passkey");
  await says(page, /That passkey was not accepted/);

  await devtools.send("WebAuthn.setUserVerified", { authenticatorId, isUserVerified: false });
  await button(page, "Sign in with a passkey").click();
  await page.getByText("No passkey was used").waitFor();
  assert.deepEqual(errors, []);
});

test("the page that sets up an authenticator app shows its QR code", async () => {
  const page = await newPhone(browser);
  await page.goto(`${server.issuer}/account/security`);
  await signIn(page, "bob");
  await press(page, "Set up an app");
  assert(await page.locator("img.qr").evaluate((image) => image.naturalWidth >= 200));
  await page.getByLabel("The code that the app shows").fill("1");
  await press(page, "Turn it on");
  await says(page, /That code is wrong/);
  await checkPage(page, "totp-setup");
});

test("without JavaScript, the page says why there is no passkey button", async () => {
  const page = await newPhone(browser, { javaScriptEnabled: false });
  await page.goto(`${server.issuer}/signin`);
  assert.equal(await button(page, "Sign in with a passkey").count(), 0);
  await says(page, /Passkeys need JavaScript/);
  await signIn(page, "bob");
  assert.equal(page.url(), `${server.issuer}/account`);
});

test("a browser that opens the server by another name ends up signed in at the issuer", async () => {
  const page = await newPhone(browser);
  await page.goto(`${server.issuer.replace("localhost", "127.0.0.1")}/signin`);
  await signIn(page, "bob");
  assert.equal(page.url(), `${server.issuer}/account`);
});
