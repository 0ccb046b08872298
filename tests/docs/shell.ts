// Shell snippets. The convention is at the top of docs.test.ts.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";

import { BINARY, freePort, launch, mandated, PASSWORD } from "../support/server.ts";
import { read, tracked } from "./repository.ts";

const WORD = /(?:'[^']*'|"(?:[^"\\]|\\.)*"|[^\s'"])+/g;
const COMMAND = /(?:^|[|;&(])\s*(?:\w+=\S+ +)*(?:mandated|cargo run(?: --release)? --) +((?:'[^']*'|"[^"]*"|[^\n|;&#<>)'"])+)/gm;
const NEEDS_MORE = /^[A-Z][A-Z_]+$|\$|…|^\/|^--config/;

/** Each `mandated` command in `script`, with what an `echo` pipes into it. */
function commands(script: string) {
  const joined = script.replaceAll("\\\n", " ");
  return [...joined.matchAll(COMMAND)].map((match) => ({
    args: match[1].match(WORD).map((word) => word.replace(/^(['"])(.*)\1$/s, "$2")),
    input: /echo '([^']*)' *$/.exec(joined.slice(0, match.index))?.[1],
  }));
}

/** A folder with what a page's `script` expects to find there. */
export async function openFolder(t: TestContext, script: string): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "mandated-"));
  t.after(() => rm(folder, { recursive: true }));
  const run = commands(script).filter(canRun).map(({ args }) => args.join(" "));
  if (run.length > 0 && !run.includes("init")) {
    await mandated(folder, ["init"]);
    if (!run.some((command) => command.startsWith("user add alice"))) await perform({ args: ["user", "add", "alice"] }, folder);
  }
  return folder;
}

export async function checkShell(script: string, folder: string, mayRun: boolean) {
  execFileSync("bash", ["-n"], { input: script });
  for (const [, filter] of script.matchAll(/cargo test --test it (\w+)/g)) {
    assert(tracked("tests/it").some((file) => file.includes(filter) || read(file).includes(`fn ${filter}`)), `no test is called ${filter}`);
  }
  for (const command of commands(script)) {
    if (mayRun && canRun(command)) {
      await perform(command, folder);
    } else {
      // The parser stops at the first word that it does not know, or else at --help.
      const { status, stderr } = spawnSync(BINARY, [...command.args, "--help"], { cwd: folder, encoding: "utf8" });
      assert(status === 0 || /invalid value '[^']*[A-Z$…]/.test(stderr), stderr);
    }
  }
}

function canRun({ args, input }): boolean {
  const lacksInput = args.includes("-") && input === undefined;
  return !lacksInput && !args.some((word) => NEEDS_MORE.test(word));
}

async function perform({ args, input = "" }, cwd: string) {
  const command = args.join(" ");
  if (command === "serve") {
    const [file, address] = [join(cwd, "mandated.toml"), `127.0.0.1:${await freePort()}`];
    await writeFile(file, (await readFile(file, "utf8")).replaceAll("127.0.0.1:8080", address));
  }
  if (command === "serve" || command === "demo") {
    const child = launch(BINARY, args, { cwd });
    await child.printed(/http:\/\/127\.0\.0\.1:\d+/);
    assert.equal(await child.stop(), 0, child.output());
    return;
  }
  // There is no terminal to type a password at.
  const asks = /^user (add|passw\w*) /.test(command) && !args.includes("--password-stdin");
  const piped = asks ? [...args, "--password-stdin"] : args;
  await mandated(cwd, piped, piped.includes("--password-stdin") ? PASSWORD : input);
}
