import * as oauth from "openid-client";

export const ISSUER = new URL(process.env.ISSUER ?? "http://127.0.0.1:8080");
export const HOTEL = process.env.HOTEL ?? "http://127.0.0.1:8081";

/** Finds the server's endpoints for the client `id`, whose secret is in the environment. */
export async function connect(id: string) {
  const variable = `${id.toUpperCase().replaceAll("-", "_")}_SECRET`;
  const secret = process.env[variable];
  if (!secret) throw new Error(`set ${variable} to the secret of "${id}" in mandated.toml`);

  const config = await oauth.discovery(ISSUER, id, {}, oauth.ClientSecretBasic(secret), {
    algorithm: "oauth2",
    execute: ISSUER.hostname === "127.0.0.1" ? [oauth.allowInsecureRequests] : [],
  });
  // The gate and status APIs are plain JSON, with HTTP Basic.
  const authorization = `Basic ${btoa(`${id}:${encodeURIComponent(secret)}`)}`;
  return { config, authorization };
}
