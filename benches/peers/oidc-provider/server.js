// oidc-provider with an unbounded in-memory adapter. Arguments: the port and the clients' secret.
import process from "node:process";
import Provider from "oidc-provider";

const [port, secret] = process.argv.slice(2);

/** Only what client credentials and introspection use. Nothing is ever evicted. */
class Memory {
  /** @type {Map<string, object>} */
  rows = new Map();

  /** @param {string} id @param {object} payload */
  async upsert(id, payload) {
    this.rows.set(id, payload);
  }

  /** @param {string} id */
  async find(id) {
    return this.rows.get(id);
  }
}

const provider = new Provider(`http://127.0.0.1:${port}`, {
  adapter: Memory,
  clients: ["booker", "hotels"].map((id) => ({
    client_id: id,
    client_secret: secret,
    grant_types: ["client_credentials"],
    response_types: [],
    redirect_uris: [],
    authorization_details_types: ["hotel_booking"],
  })),
  routes: { introspection: "/introspect" },
  ttl: { ClientCredentials: 3600 },
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    dPoP: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: () => ({ scope: "hotels", accessTokenFormat: "opaque" }),
    },
    richAuthorizationRequests: {
      enabled: true,
      types: { hotel_booking: { validate() {} } },
      authorizationDetailsForAccessToken: (ctx) => JSON.parse(ctx.oidc.params.authorization_details),
      authorizationDetailsForIntrospection: (_, token) => token.rar,
    },
  },
});

provider.listen(Number(port), "127.0.0.1");
