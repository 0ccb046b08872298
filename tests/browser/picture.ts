// Draws docs/consent.png again: `npm --prefix tests run picture`, after `cargo build`. It needs pngquant.
import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { launchChromium, signIn } from "../support/chromium.ts";
import { hotel } from "../support/entries.ts";
import { connectAgent } from "../support/oauth.ts";
import { ROOT, startServer } from "../support/server.ts";

const [server, browser] = await Promise.all([startServer(), launchChromium()]);
try {
  const agent = await connectAgent(server.issuer);
  const page = await browser.newPage({ viewport: { width: 800, height: 600 } });
  await page.goto((await agent.byRedirect([hotel()], "http://127.0.0.1/callback")).url);
  await signIn(page);
  // The last of the page's fonts, so that the picture does not depend on this machine's default.
  await page.evaluate(() => (document.body.style.fontFamily = "Arial"));
  const buttons = await page.locator(".decision").boundingBox();
  const clip = { x: 0, y: 0, width: 800, height: buttons.y + buttons.height + 14 };
  const input = await page.screenshot({ fullPage: true, clip });
  execFileSync("pngquant", ["--force", "--nofs", "--strip", "--output", join(ROOT, "docs/consent.png"), "128", "-"], { input });
} finally {
  await Promise.all([browser.close(), server.stop()]);
}
