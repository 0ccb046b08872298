// The real `mandated` binary, on a free loopback port, in a folder that is removed afterwards.
import { execFile, spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

export const ROOT = resolve(import.meta.dirname, "../..");
export const BINARY = resolve(process.env.MANDATED_BIN ?? join(ROOT, "target/debug/mandated"));
export const SECRET = "a-secret-of-more-than-thirty-two-characters";
export const PASSWORD = "plum orchard at seven";

/** The services and agents that the Rust tests use too. */
export const CLIENTS = await readFile(join(ROOT, "tests/it/support/clients.toml"), "utf8");

export interface Options {
  /** All but `issuer` and `listen`. `{secret}` stands for `SECRET`. The default is `CLIENTS`. */
  config?: string;
  /** People to add, each with `PASSWORD`. The default is alice. */
  users?: string[];
  /** The issuer's host. Passkeys need a name, so `localhost`. */
  host?: string;
  /** The issuer's port, when something else has to know it first. */
  port?: number;
}

export type Server = Awaited<ReturnType<typeof startServer>>;

export async function startServer(options: Options = {}) {
  const { config = CLIENTS, users = ["alice"], host = "127.0.0.1" } = options;
  const port = options.port ?? (await freePort());
  const issuer = `http://${host}:${port}`;
  const folder = await mkdtemp(join(tmpdir(), "mandated-"));
  const head = `issuer = "${issuer}"\nlisten = "127.0.0.1:${port}"\n`;
  await writeFile(join(folder, "mandated.toml"), head + config.replaceAll("{secret}", SECRET));

  /** Runs a `mandated` command beside the server, and returns what it printed. */
  const run = (args: string[], input = "") => mandated(folder, args, input);
  for (const user of users) await run(["user", "add", user, "--password-stdin"], PASSWORD);

  const child = launch(BINARY, ["serve"], { cwd: folder });
  await child.until(() => fetch(`http://127.0.0.1:${port}/readyz`).then((r) => r.ok, () => false));
  async function stop() {
    await child.stop();
    await rm(folder, { recursive: true });
  }
  return { issuer, folder, run, log: child.output, stop };
}

export async function mandated(cwd: string, args: string[], input = ""): Promise<string> {
  const running = promisify(execFile)(BINARY, args, { cwd });
  running.child.stdin?.end(input || undefined);
  return (await running).stdout;
}

/** Starts a program and collects what it prints. */
export function launch(program: string, args: string[], options: SpawnOptions = {}) {
  const child = spawn(program, args, { ...options, stdio: "pipe" });
  let output = "";
  let ended = false;
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => (output += text));
  }
  const exit = once(child, "close")
    .then(([code]) => code as number | null)
    .finally(() => (ended = true));
  const kill = () => child.kill();
  process.once("exit", kill);

  /** Waits for `probe` to give something. Fails with the output if the program ends first. */
  async function until<T>(probe: () => T | Promise<T>): Promise<NonNullable<T>> {
    const deadline = Date.now() + 120_000;
    for (;;) {
      const last = ended || Date.now() > deadline;
      const found = await probe();
      if (found) return found;
      if (last) {
        kill();
        throw new Error(`gave up waiting for ${program} ${args.join(" ")}:\n${output}`);
      }
      await sleep(50);
    }
  }
  return {
    exit,
    until,
    output: () => output,
    /** Waits for the program to print `pattern`, and returns its first group or all of it. */
    printed: (pattern: RegExp) => until(() => pattern.exec(output)).then((m) => m[1] ?? m[0]),
    stop() {
      process.off("exit", kill);
      kill();
      return exit;
    },
  };
}

/** A small HTTP server on a free loopback port, such as an agent's callback. */
export async function listen(handler?: RequestListener) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  async function stop() {
    server.closeAllConnections();
    await once(server.close(), "close");
  }
  return { port, origin: `http://127.0.0.1:${port}`, stop };
}

export async function freePort(): Promise<number> {
  const { port, stop } = await listen();
  await stop();
  return port;
}
