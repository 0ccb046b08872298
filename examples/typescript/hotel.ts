// A hotel that asks the gate before it does anything. It needs no cryptography.
import { createServer, type IncomingMessage } from "node:http";

import * as oauth from "openid-client";

import { connect, HOTEL } from "./connect.ts";

const EUROS_A_NIGHT = new Map([["suite", 380], ["garden", 120]]);
const euros = (whole: number) => ({ currency: "EUR", amount: String(whole) });
const bookings = new Map<string, { guest: string | undefined; room: string }>();

const { config, authorization } = await connect("hotels");

function gate(path: string, body: object): Promise<Response> {
  return fetch(`${config.serverMetadata().gate_endpoint}${path}`, {
    method: "POST",
    headers: { authorization, "content-type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(10_000),
  });
}

/** The agent is told why it was refused, or what became of its earlier try. */
function relay(answer: Response): Response {
  if ([400, 403, 409].includes(answer.status)) return answer;
  throw new Error(`the gate answered ${answer.status}`);
}

async function handle({ method, url: target, headers }: IncomingMessage): Promise<Response> {
  const url = new URL(`${HOTEL}${target}`);
  const token = /^DPoP (.+)$/i.exec(headers.authorization ?? "")?.[1];
  if (!token) return new Response(null, { status: 401, headers: { "www-authenticate": "DPoP" } });
  // The gate checks the proof, against a URL that comes from our own configuration.
  const caller = { token, dpop: { proof: headers.dpop ?? "", method, url } };

  const { room = "", check_in = "", check_out = "" } = Object.fromEntries(url.searchParams);
  const stay = { city: "Berlin", check_in, check_out };
  if (method === "GET" && url.pathname === "/rooms") {
    const operation = { type: "hotel_booking", action: "search", facts: stay };
    const answer = await gate("/attempts", { ...caller, operation });
    return answer.status === 201 ? Response.json([...EUROS_A_NIGHT.keys()]) : relay(answer);
  }
  if (method !== "POST" || url.pathname !== "/bookings") return new Response(null, { status: 404 });

  const price = EUROS_A_NIGHT.get(room);
  const nights = (Date.parse(check_out) - Date.parse(check_in)) / 86_400_000;
  if (!price || !Number.isInteger(nights) || nights < 1 || nights > 30) {
    return Response.json({ error: "name a room, and a stay of 1 to 30 nights" }, { status: 400 });
  }
  const { sub: guest } = await oauth.tokenIntrospection(config, token);
  const answer = await gate("/attempts", {
    ...caller,
    idempotency_key: headers["idempotency-key"],
    operation: {
      type: "hotel_booking",
      action: "book",
      // The price and the terms come from the hotel, never from the agent.
      facts: {
        ...stay,
        rooms: 1,
        nightly_prices: Array.from({ length: nights }, () => euros(price)),
        required_charges: euros(0),
        total: euros(price * nights),
        position: { lat: 52.505, lon: 13.28 },
        cancellable_until: `${check_in}T00:00:00Z`,
        cancellation_fee: euros(0),
        refund_method: "original_payment",
      },
      data: { disclose: ["person.name"] },
    },
  });
  if (answer.status !== 201) return relay(answer);

  // A real hotel stores the attempt, books before `submit_by`, and repeats its report until it is heard.
  const { attempt_id } = (await answer.json()) as { attempt_id: string };
  bookings.set(attempt_id, { guest, room });
  const reference = `H-${bookings.size}`;
  await gate(`/attempts/${attempt_id}/outcome`, { state: "confirmed", reference });
  return Response.json({ reference }, { status: 201 });
}

const { hostname, port } = new URL(HOTEL);
createServer(async (request, response) => {
  try {
    const answer = await handle(request);
    const body = await answer.text();
    response.setHeaders(answer.headers).writeHead(answer.status).end(body);
  } catch (error) {
    console.error(error);
    response.writeHead(503).end();
  }
}).listen(Number(port), hostname, () => console.log(`The hotel is open on ${HOTEL}`));
