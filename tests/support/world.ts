// A server, a browser and an agent's callback, shared by the tests of one file.
import { after, type TestContext } from "node:test";

import * as oauth from "openid-client";
import type { BrowserContextOptions, Page } from "playwright-core";

import { launchChromium, newPhone, signIn } from "./chromium.ts";
import { type Agent, connectAgent } from "./oauth.ts";
import { approve } from "./person.ts";
import { CLIENTS, listen, PASSWORD, startServer } from "./server.ts";

/** Approves a request as it stands, and redeems the code with `form`. */
async function answer(page: Page, asked: Awaited<ReturnType<Agent["byRedirect"]>>, form: Record<string, string> = {}) {
  await page.goto(asked.url);
  await approve(page);
  return asked.finish(page.url(), form);
}

/** Everything stops after the test `t`, or else after the file. */
export async function startWorld(config = CLIENTS, t?: TestContext) {
  const [server, browser, landing] = await Promise.all([
    startServer({ config, users: [] }),
    launchChromium(),
    listen((_, response) => response.end("Back at the agent")),
  ]);
  const stop = () => browser.close().then(() => Promise.all([server.stop(), landing.stop()]));
  if (t) t.after(stop);
  else after(stop);
  const callback = `${landing.origin}/callback`;
  let people = 0;

  /** Someone new, with a phone and an instance of the trip agent, who has not signed in. */
  async function visitor(options: BrowserContextOptions = {}) {
    const name = `alice${++people}`;
    await server.run(["user", "add", name, "--password-stdin"], PASSWORD);
    return { name, page: await newPhone(browser, options), agent: await connectAgent(server.issuer) };
  }

  return {
    ...server,
    browser,
    callback,
    visitor,
    answer,

    /** The same, signed in. */
    async person(options: BrowserContextOptions = {}) {
      const person = await visitor(options);
      await person.page.goto(`${server.issuer}/account`);
      await signIn(person.page, person.name);
      return person;
    },

    /** Asks by PAR, and answers. */
    async grant(page: Page, agent: Agent, entries: object[], form: Record<string, string> = {}) {
      return answer(page, await agent.byRedirect(entries, callback), form);
    },

    /** Returns a list that fills with the responses that `config` gets. */
    watch(config: oauth.Configuration): Response[] {
      const seen: Response[] = [];
      config[oauth.customFetch] = async (url, options) => {
        const response = await fetch(url, options as RequestInit);
        seen.push(response.clone());
        return response;
      };
      return seen;
    },
  };
}
