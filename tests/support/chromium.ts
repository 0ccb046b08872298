// Real Chromium at the width of a small phone, and the checks that every page must pass.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import axe from "axe-core";
import { chromium, type Browser, type BrowserContextOptions, type Page } from "playwright-core";

import { PASSWORD } from "./server.ts";

/** Starts the browser that `CHROMIUM` names, or the first one on the path. */
export function launchChromium(): Promise<Browser> {
  const candidates = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name)),
  );
  const executablePath = process.env.CHROMIUM ?? candidates.find((path) => existsSync(path));
  assert(executablePath, "install Chromium, or set CHROMIUM to its path");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** A page with cookies of its own. */
export async function newPhone(browser: Browser, options: BrowserContextOptions = {}) {
  const context = await browser.newContext({ viewport: { width: 320, height: 640 }, ...options });
  return context.newPage();
}

/** Fills in and submits the sign-in form that `page` shows. */
export async function signIn(page: Page, user = "alice", password = PASSWORD): Promise<void> {
  await page.locator("[name=username]").fill(user);
  await page.locator("[name=password]").fill(password);
  await navigating(page, () => page.keyboard.press("Enter"));
}

/** Has every answer to `page` take 200 ms, as on a phone's link. */
export async function slowLink(page: Page): Promise<void> {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Network.enable");
  await devtools.send("Network.emulateNetworkConditions", { offline: false, latency: 200, downloadThroughput: -1, uploadThroughput: -1 });
}

/** Does `action`, and waits until the page that it leads to has loaded. */
export async function navigating(page: Page, action: () => Promise<unknown>): Promise<void> {
  await Promise.all([page.waitForEvent("load"), action()]);
}

/**
 * In light and in dark: no axe-core violation, no sideways scroll and no small target. axe-core needs JavaScript on.
 * With `SCREENSHOTS` set to a folder, saves the page there under `name`.
 */
export async function checkPage(page: Page, name: string): Promise<void> {
  // Unlike a script element, `evaluate` is not subject to the page's content security policy.
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    if (process.env.SCREENSHOTS) {
      const path = join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`);
      await page.screenshot({ path, fullPage: true, caret: "initial" });
    }
    const { violations } = await page.evaluate<axe.AxeResults>(
      `axe.run({ preload: false, resultTypes: ["violations"], rules: { "target-size": { enabled: true } } })`,
    );
    const found = violations.flatMap(({ id, nodes }) =>
      nodes.map((node) => `${id} at ${node.html}: ${node.failureSummary}`),
    );
    assert.deepEqual(found, [], `${name}, ${colorScheme}:\n${found.join("\n")}`);
  }
  const overflow = await page.evaluate(
    () => document.documentElement.scrollWidth - document.documentElement.clientWidth,
  );
  assert.equal(overflow, 0, `${name} scrolls sideways by ${overflow} px`);
  const small = await page.evaluate(() =>
    Array.from(document.querySelectorAll("a, button, summary, .tick, input:not([type=checkbox])"))
      // A link in running text cannot be taller than its line.
      .filter((target) => target.checkVisibility() && !(getComputedStyle(target).display === "inline" && target.closest("p, li, dd")?.textContent !== target.textContent))
      .filter((target) => Math.min(target.getBoundingClientRect().width, target.getBoundingClientRect().height) < 43.5)
      .map((target) => target.outerHTML),
  );
  assert.deepEqual(small, [], `${name} has targets of less than 44 px`);
}
