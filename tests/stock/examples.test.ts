// Each example as its README has it, against the real server, with consent given in Chromium.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { parseEnv } from "node:util";

import project from "../package.json" with { type: "json" };
import { launchChromium, newPhone, signIn } from "../support/chromium.ts";
import { approve } from "../support/person.ts";
import { BINARY, freePort, launch, ROOT, startServer } from "../support/server.ts";

const browser = await launchChromium();
after(() => browser.close());

/** Runs the README's set-up as far as the lines that need a terminal. */
async function setUp(example: string) {
  const readme = await readFile(join(example, "README.md"), "utf8");
  const script = /```sh\n(.*?)mandated user add alice\nmandated serve\n/s.exec(readme)[1];
  const cwd = await mkdtemp(join(tmpdir(), "mandated-"));
  execFileSync("bash", ["-ec", `mandated() { "$0" "$@"; }\n${script}`, BINARY], { cwd });
  const [config, secrets] = await Promise.all(["mandated.toml", ".env"].map((name) => readFile(join(cwd, name), "utf8")));
  await rm(cwd, { recursive: true });
  return { config: config.replaceAll(/^(issuer|listen) = .*/gm, ""), secrets: parseEnv(secrets) };
}

for (const [language, program, extension] of [
  ["typescript", process.execPath, "ts"],
  ["python", join(ROOT, "tests/.venv/bin/python"), "py"],
]) {
  test(`the ${language} example is refused the suite and books the garden room`, async (t) => {
    const cwd = join(ROOT, "examples", language);
    const { config, secrets } = await setUp(cwd);
    const HOTEL = `http://127.0.0.1:${await freePort()}`;
    const server = await startServer({ config: config.replace("http://127.0.0.1:8081", HOTEL) });
    t.after(server.stop);
    const env = { ...process.env, ...secrets, ISSUER: server.issuer, HOTEL };

    const hotel = launch(program, [`hotel.${extension}`], { cwd, env });
    t.after(hotel.stop);
    await hotel.printed(new RegExp(HOTEL));
    const search = (headers) => fetch(`${HOTEL}/rooms?check_in=2030-01-01&check_out=2030-01-02`, { headers });
    assert.equal((await search({})).status, 401);
    assert.equal((await search({ authorization: "DPoP made-up", dpop: "made-up" })).status, 403);

    const agent = launch(program, [`orchestrator.${extension}`], { cwd, env });
    t.after(agent.stop);
    const page = await newPhone(browser);
    await page.goto(await agent.printed(/Open (\S+)\n/));
    await signIn(page);
    await approve(page);

    assert.equal(await agent.exit, 0, agent.output());
    assert.match(agent.output(), /suite: refused: .*380/);
    assert.match(agent.output(), /garden: 201 .*"H-1"/);
    assert.match(agent.output(), /The grant is completed\. .*"160\.00"/);
  });
}

test("an example that is copied out gets the versions that were tested", async () => {
  const manifests = (await readdir(join(ROOT, "examples"), { withFileTypes: true })).filter((entry) => entry.isDirectory());
  let compared = 0;
  for (const { parentPath, name } of manifests) {
    if (!(await readdir(join(parentPath, name))).includes("package.json")) continue;
    const { dependencies } = JSON.parse(await readFile(join(parentPath, name, "package.json"), "utf8"));
    for (const [dependency, range] of Object.entries(dependencies)) {
      assert.equal(range.replace("^", ""), project.devDependencies[dependency], `${dependency} in examples/${name}`);
      compared += 1;
    }
  }
  assert(compared > 0);
});
