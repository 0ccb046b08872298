// The sample nginx.conf, in nginx, with only its ports and paths changed.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { get } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { freePort, launch, listen, ROOT } from "../support/server.ts";

test("the sample nginx.conf passes requests on, and logs no code whatever goes wrong", async (t) => {
  const folder = await mkdtemp(join(tmpdir(), "nginx-"));
  const certificate = "req -x509 -newkey ed25519 -noenc -subj /CN=localhost -out fullchain.pem -keyout privkey.pem";
  execFileSync("openssl", certificate.split(" "), { cwd: folder, stdio: "pipe" });
  const upstream = await listen((request, response) => {
    if (request.url?.includes("broken")) return request.socket.destroy();
    response.writeHead(request.headers["x-forwarded-for"] === "127.0.0.1" ? 200 : 400).end();
  });
  const port = await freePort();
  const sample = (await readFile(join(ROOT, "docs/deploy/nginx.conf"), "utf8"))
    .replaceAll("127.0.0.1:8080", `127.0.0.1:${upstream.port}`)
    .replace("listen 443", `listen 127.0.0.1:${port}`)
    .replaceAll(/\/etc\/ssl\/example.com|\/var\/log\/nginx/g, folder);
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${folder};`);
  const main = `daemon off; master_process off; pid nginx.pid; error_log stderr info; events {}`;
  await writeFile(join(folder, "nginx.conf"), `${main} http { access_log other.log; ${temporary.join("")}\n${sample} }`);
  const nginx = launch("/usr/sbin/nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr"]);
  t.after(() => nginx.stop().then(upstream.stop).then(() => rm(folder, { recursive: true })));

  const ca = await readFile(join(folder, "fullchain.pem"));
  async function status(path: string) {
    const headers = { referer: "https://example.com/auth/device?user_code=SECRET" };
    const [answer] = await once(get({ host: "127.0.0.1", servername: "localhost", port, path, ca, headers }), "response");
    return answer.resume().statusCode;
  }
  await nginx.until(() => status("/auth/readyz").catch(() => false));
  assert.equal(await status(`/auth/authorize?SECRET=${"a".repeat(12_000)}`), 200);
  assert.equal(await status("/.well-known/oauth-authorization-server/auth"), 200);
  assert.equal(await status("/auth/broken?code=SECRET"), 502);
  assert.equal(await status("/mistyped?code=SECRET"), 404);
  await nginx.stop();

  const [own, other] = await Promise.all(["mandated.log", "other.log"].map((name) => readFile(join(folder, name), "utf8")));
  assert.match(own, /GET 502 502/);
  assert.doesNotMatch(own + other + nginx.output(), /SECRET/);
});
