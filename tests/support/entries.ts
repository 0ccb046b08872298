// The Berlin hotel entry and a booking that fits it, with dates that follow today's.
import cases from "../cases/hotel.json" with { type: "json" };

export const eur = (amount: string) => ({ currency: "EUR", amount });
const inDays = (days: number) => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);

const stay = { check_in: inDays(60), check_out: inDays(63) };
const expires_at = `${inDays(7)}T17:00:00Z[Europe/Berlin]`;
const cancellable_until = `${inDays(58)}T17:00:00Z[Europe/Berlin]`;

/** Three nights at up to EUR 350, with `members` replaced. */
export function hotel(members: object = {}) {
  return { ...cases.entry, ...stay, expires_at, cancellable_until, ...members };
}

/** One refundable non-stop flight, to search for and hold. */
export function flight(members: object = {}) {
  return {
    type: "flight_booking",
    locations: ["https://airline.example"],
    actions: ["search", "hold"],
    task: "A flight to the conference",
    expires_at,
    limits: { count: { hold: 1 }, total: eur("400.00") },
    origins: ["LHR"],
    destinations: ["BER"],
    depart_after: `${stay.check_in}T06:00:00Z`,
    arrive_before: `${stay.check_in}T20:00:00Z`,
    max_stops: 0,
    max_passengers: 1,
    cabins: ["economy"],
    refundable: true,
    flights: "any",
    ...members,
  };
}

/** The hotel's account of three nights at `nightly` euros. */
export function booking(nightly = 330, action = "book") {
  const facts = {
    ...cases.operation.facts,
    ...stay,
    cancellable_until,
    nightly_prices: Array.from({ length: 3 }, () => eur(String(nightly))),
    total: eur(String(3 * nightly)),
  };
  return { ...cases.operation, action, facts };
}
