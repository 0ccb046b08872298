// The kinds that the hotel does not use, on a phone: their words, their forms and their facts.
import assert from "node:assert/strict";
import { test } from "node:test";

import { HOTELS } from "../support/oauth.ts";
import { Hands } from "../support/person.ts";
import { startWorld } from "../support/world.ts";

const world = await startWorld(`
[[services]]
id = "hotels"
name = "Example Office"
resource = "${HOTELS}"
types = ["flight_itinerary", "invoice_payment", "email", "payment_initiation"]
secret = "{secret}"

[[agents]]
id = "trip-agent"
name = "Assistant"
secret = "{secret}"
redirect_uris = ["http://127.0.0.1/callback"]
ceiling = [
  { type = "flight_itinerary", actions = ["purchase"] },
  { type = "invoice_payment", actions = ["pay"] },
  { type = "email", actions = ["send"] },
  { type = "payment_initiation", actions = ["initiate", "status", "cancel"] },
]
`);

const eur = (amount: string) => ({ currency: "EUR", amount });
const at = (day: number, hour: string) => `2030-03-0${day}T${hour}:00:00+01:00`;

function entry(type: string, action: string, members: object) {
  const expires_at = new Date(Date.now() + 86_400_000).toISOString().replace(/\.\d+/, "");
  return { type, locations: [HOTELS], actions: [action], task: "Arrange the Madrid trip", expires_at, ...members };
}

/** Opens the consent page for `entries`, with its forms unfolded. */
async function ask(entries: object[]) {
  const { page, agent } = await world.person();
  const [asked, hands] = [await agent.byRedirect(entries, world.callback), new Hands(page)];
  await page.goto(asked.url);
  for (let each = 0; each < entries.length; each++) await hands.unfold("Tighten or untick");
  async function approveEdits() {
    await hands.press("Approve");
    await hands.press("Approve this");
    return asked.finish(page.url());
  }
  return { page, agent, hands, approveEdits };
}

test("one leg of a round trip is tightened, and the approval shows both", async () => {
  const window = (from: string, to: string, day: number) => ({
    origins: [from], destinations: [to], depart_after: at(day, "06"), arrive_before: at(day, "23"), max_stops: 1,
  });
  const { page, agent, hands, approveEdits } = await ask([
    entry("flight_itinerary", "purchase", {
      limits: { count: { purchase: 1 }, total: eur("400") },
      confirm: ["purchase"],
      legs: [window("BER", "MAD", 1), window("MAD", "BER", 5)],
      max_passengers: 1, cabins: ["economy"], refundable: "any", flights: "any",
    }),
  ]);
  await hands.sees("itinerary", /exactly 2 legs/, /Leg 2: From MAD/);
  await hands.type("Leg 2: Stops, at most", "0");
  const tokens = await approveEdits();

  const leg = (origin: string, destination: string, day: number, stops: number) => ({
    origin, destination, departs_at: at(day, "09"), arrives_at: at(day, "12"), stops, carrier: "Example Air",
  });
  const buy = (stops: number) => {
    const facts = { legs: [leg("BER", "MAD", 1, 1), leg("MAD", "BER", 5, stops)], passengers: 1, cabin: "economy", total: eur("312.80") };
    return agent.attempt(tokens, { type: "flight_itinerary", action: "purchase", facts, data: { disclose: [] } });
  };
  assert.equal((await buy(1)).reasons[0].code, "term_violated");
  await page.goto((await buy(0)).reasons[0].approval_uri);
  await hands.sees("itinerary-approval", /Leg 1: To MAD/, /Leg 2: Stops 0 stops/, /Example Air/);
});

test("a payee is blocked, a week is set and a domain is narrowed", async () => {
  const { hands, approveEdits } = await ask([
    entry("invoice_payment", "pay", { limits: { count: { pay: 10 }, total: eur("5000") }, payees: "any", blocked_payees: ["Northwind Ltd"] }),
    entry("email", "send", { limits: { count: { send: 5 } }, recipient_domains: ["example.com", "*.example.com"] }),
  ]);
  await hands.sees("invoices-and-mail", /Never to Northwind Ltd/, /example\.com or any domain below example\.com/);
  await hands.type("Blocked payees: add more", "Acme");
  await hands.page.getByLabel("Due, from").fill("2030-03-04");
  await hands.page.getByLabel("Due, to").fill("2030-03-10");
  await hands.type("Recipients, only at", "@Sales.example.com");
  const [invoices, mail] = (await approveEdits()).authorization_details;
  assert.deepEqual(invoices.blocked_payees, ["Northwind Ltd", "Acme"]);
  assert.deepEqual(invoices.due, { from: "2030-03-04", to: "2030-03-10" });
  assert.deepEqual(mail.recipient_domains, ["sales.example.com"]);
});

test("the transfer of RFC 9396 is shown with what its type supplies", async () => {
  const { hands } = await ask([
    {
      type: "payment_initiation",
      actions: ["initiate", "status", "cancel"],
      locations: [HOTELS],
      instructedAmount: eur("123.50"),
      creditorName: "Merchant A",
      creditorAccount: { iban: "DE02100100109307118603" },
      remittanceInformationUnstructured: "Ref Number Merchant",
    },
  ]);
  await hands.sees("transfer", /EUR 123\.50 at most/, /Make the transfer once/, /The permission ends on/);
});
