// Each type's schema, in each dialect, before the checks in that model's own SDK. No model is called.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after, test } from "node:test";

import { toStrictJsonSchema } from "openai/lib/transform";

import { ROOT, startServer } from "../support/server.ts";

const server = await startServer({ users: [] });
after(server.stop);

async function get(route: string) {
  const response = await fetch(`${server.issuer}${route}`);
  assert.equal(response.status, 200);
  return response.json();
}

const names = Object.keys(await get("/types"));
const schemas = (query: string) => Promise.all(names.map((name) => get(`/types/${name}${query}`)));

test("OpenAI's strict check takes its dialect unchanged, and refuses the full schemas", async () => {
  assert(names.length >= 10);
  for (const schema of await schemas("?dialect=openai")) assert.deepEqual(toStrictJsonSchema(schema), schema);
  for (const schema of await schemas("")) assert.throws(() => toStrictJsonSchema(schema));
});

test("Gemini's schema type takes its dialect whole, and refuses the full schemas", async () => {
  const faults = (all: object[]): (string | null)[] => {
    const [python, script] = ["tests/.venv/bin/python", "tests/stock/gemini.py"].map((path) => join(ROOT, path));
    return JSON.parse(execFileSync(python, [script], { input: JSON.stringify(all), encoding: "utf8" }));
  };
  assert.deepEqual(faults(await schemas("?dialect=gemini")), Array(names.length).fill(null));
  assert(faults(await schemas("")).every((fault) => fault !== null));
});
