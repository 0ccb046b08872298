// TOML snippets. The convention is at the top of docs.test.ts.
import { execFileSync } from "node:child_process";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";

import { parse, stringify } from "smol-toml";

import { mandated, SECRET } from "../support/server.ts";

const isType = (text: string) => /^\[actions\./m.test(text);

/** `all` is every TOML snippet of the docs. */
export async function checkToml(text: string, all: string[]) {
  const folder = await mkdtemp(join(tmpdir(), "mandated-"));
  try {
    if (isType(text)) {
      await writeFile(join(folder, "type.toml"), text);
      await mandated(folder, ["type", "check", "type.toml"]);
    } else {
      await checkConfig(parse(text), all.filter(isType), folder);
    }
  } finally {
    await rm(folder, { recursive: true });
  }
}

async function checkConfig(snippet, types: string[], folder: string) {
  const file = join(folder, "mandated.toml");
  await mandated(folder, ["init"]);
  const base = parse(await readFile(file, "utf8"));
  const config = { ...base, ...snippet };
  for (const list of ["services", "agents"]) {
    const given = snippet[list] ?? [];
    const differs = (old) => given.every(({ id, resource }) => id !== old.id && (!resource || resource !== old.resource));
    const completed = given.map((client) => {
      const old = { ...base[list].find(({ id }) => id === client.id) };
      if (client.secret_file || client.jwks || client.public) delete old.secret;
      return { ...old, ...client };
    });
    config[list] = [...base[list].filter(differs), ...completed];
  }

  await mkdir(join(folder, "types"));
  const byName = new Map(types.map((type) => [`types/${parse(type).name}.toml`, type]));
  for (const [name, type] of byName) await writeFile(join(folder, name), type);
  config.types = [...byName.keys()];

  await supply(config, folder);
  if (config.tls) {
    const { certificate_file, key_file } = config.tls;
    const request = `req -x509 -newkey ed25519 -noenc -subj /CN=localhost -out ${certificate_file} -keyout ${key_file}`;
    execFileSync("openssl", request.split(" "), { cwd: folder, stdio: "pipe" });
    config.issuer = snippet.issuer ?? "https://auth.example";
  }
  await writeFile(file, stringify(config));
  await mandated(folder, ["config", "check"]);
}

/** Fills in secrets, and makes the files that `table` names, inside `folder`. */
async function supply(table, folder: string) {
  for (const [key, value] of Object.entries(table)) {
    const secret = table.url ? `whsec_${btoa(SECRET)}` : SECRET;
    if (typeof value === "object") {
      await supply(value, folder);
    } else if (key.endsWith("secret") && String(value).endsWith("…")) {
      table[key] = secret;
    } else if (key === "previous_key_file") {
      await writeFile(join(folder, String(value)), Buffer.alloc(32).toString("base64url"));
    } else if (key.endsWith("_file")) {
      table[key] = basename(String(value));
      if (key !== "key_file") await writeFile(join(folder, table[key]), secret);
    }
  }
}
