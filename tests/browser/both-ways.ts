import assert from "node:assert/strict";
import { test } from "node:test";

import { Hands } from "../support/person.ts";

/**
 * Runs `story` twice at 320 px, each time as a new person: by touch, with axe-core on every page
 * in light and dark, and by keyboard with JavaScript off.
 */
export function bothWays(world, name: string, story, { signedIn = true } = {}) {
  for (const byKeyboard of [false, true]) {
    test(`${name} (${byKeyboard ? "keyboard, no JavaScript" : "touch, axe-core"})`, async (t) => {
      const options = { javaScriptEnabled: !byKeyboard };
      const person = await (signedIn ? world.person(options) : world.visitor(options));
      t.after(() => person.page.context().close());
      const faults = [];
      person.page.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && faults.push(message.text()));
      person.page.on("request", (request) => new URL(request.url()).hostname !== "127.0.0.1" && faults.push(request.url()));

      await story({ ...person, hands: new Hands(person.page, byKeyboard) });
      assert.deepEqual(faults, [], "a page broke its own policy, or loaded something from elsewhere");
    });
  }
}
