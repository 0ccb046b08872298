// What a person does on the pages, by touch or by keyboard alone.
import assert from "node:assert/strict";

import type { Locator, Page } from "playwright-core";

import { checkPage, navigating } from "./chromium.ts";
import { PASSWORD } from "./server.ts";

type Name = string | RegExp;

export async function approve(page: Page): Promise<void> {
  await navigating(page, () => page.locator("[name=decision][value=approve]").click());
}

/** Finds everything as a screen reader would: by its role and its name. */
export class Hands {
  readonly page: Page;
  readonly #byKeyboard: boolean;

  constructor(page: Page, byKeyboard = false) {
    this.page = page;
    this.#byKeyboard = byKeyboard;
  }

  /** Presses the button or follows the link, and waits for the next page. */
  async press(name: Name): Promise<void> {
    const named = (role: "button" | "link") => this.page.getByRole(role, { name, exact: true });
    await navigating(this.page, () => this.#use(named("button").or(named("link")), "Enter"));
  }

  /** Presses a button, and again after `gap` milliseconds unless the next page has come by then. */
  async pressTwice(name: Name, gap: number): Promise<void> {
    const press = (button: HTMLElement, gap: number) => {
      button.click();
      setTimeout(() => button.click(), gap);
    };
    await navigating(this.page, () => this.page.getByRole("button", { name, exact: true }).evaluate(press, gap));
  }

  async unfold(summary: Name): Promise<void> {
    await this.#use(this.page.locator("details:not([open]) > summary", { hasText: summary }).first(), "Enter");
  }

  async toggle(name: Name, group?: Name): Promise<void> {
    const within = group ? this.page.getByRole("group", { name: group }) : this.page;
    await this.#use(within.getByRole("checkbox", { name, exact: true }), "Space");
  }

  async type(name: Name, text: string): Promise<void> {
    const box = this.page.getByRole("textbox", { name, exact: true });
    if (!this.#byKeyboard) return box.fill(text);
    await this.#use(box, "ControlOrMeta+A");
    await this.page.keyboard.type(text);
  }

  async signIn(user: string, password = PASSWORD): Promise<void> {
    await this.type("User name", user);
    await this.type("Password", password);
    await this.press("Sign in");
  }

  /** The visible text of the page, or of one part of it, on one line. */
  async text(selector = "main"): Promise<string> {
    return (await this.page.locator(selector).innerText()).replaceAll(/\s+/g, " ");
  }

  /** Asserts that the page says each of `phrases`. With a pointer, also runs `checkPage`. */
  async sees(picture: string, ...phrases: RegExp[]): Promise<void> {
    if (!this.#byKeyboard) await checkPage(this.page, picture);
    const text = await this.text();
    for (const phrase of phrases) assert.match(text, phrase);
  }

  async #use(control: Locator, key: string): Promise<void> {
    if (!this.#byKeyboard) return control.click();
    const element = await control.elementHandle();
    const isFocused = () => element?.evaluate((element) => element === document.activeElement);
    for (let presses = 0; !(await isFocused()); presses++) {
      assert(presses < 200, `Tab never reaches ${control}`);
      await this.page.keyboard.press("Tab");
    }
    const outline = await control.evaluate((element) => getComputedStyle(element).outlineStyle);
    assert.notEqual(outline, "none", `nothing shows that ${control} has the focus`);
    await this.page.keyboard.press(key);
  }
}
