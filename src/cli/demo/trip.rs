//! The sample agent: a trip planner that hands work to a searcher and two bookers.
//!
//! Every step calls the real server or hotel, and fails unless the answer is the promised one.

use anyhow::{Context, Result, bail, ensure};
use jiff::{Timestamp, ToSpan};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::hotel::{Effect, Hotel, Reservation, Room, Stay, euros};
use super::story::{Ending, Mark, Story};
use crate::client::{Agent, Credentials, Error, Issuer, Mandate};
use crate::jose::{SigningKey, dpop};
use crate::wire::{AttemptState, DelegationState, Next, ProblemCode, ReasonCode};

pub struct Trip {
    pub issuer: Issuer,
    pub hotel: Hotel,
    pub hotel_url: String,
    pub stay: Stay,
}

/// How far a story has got.
pub enum Progress {
    Ended(Ending),
    Waiting(Box<Unconfirmed>),
}

/// A booking that waits for the person, who asked to confirm each one.
pub struct Unconfirmed {
    planner: Mandate,
    booker: Mandate,
    room: Room,
    pub approval_url: String,
}

impl Trip {
    /// Three nights in Berlin, about two months from today.
    pub fn new(issuer: Issuer, hotel: Hotel, hotel_url: String) -> Result<Self> {
        let check_in = Timestamp::now()
            .in_tz("Europe/Berlin")?
            .date()
            .checked_add(66.days())?;
        let stay = Stay {
            city: "Berlin".into(),
            check_in,
            check_out: check_in.checked_add(3.days())?,
        };
        Ok(Self {
            issuer,
            hotel,
            hotel_url,
            stay,
        })
    }

    /// What the planner asks the person for.
    pub fn entry(&self) -> Result<Value> {
        let evening = |day: jiff::civil::Date| day.at(18, 0, 0, 0).in_tz("Europe/Berlin");
        Ok(json!({
            "type": "hotel_booking",
            "locations": [self.hotel_url],
            "actions": ["search", "hold", "book"],
            "task": "A room for the Berlin conference",
            "expires_at": evening(Timestamp::now().in_tz("Europe/Berlin")?.date().checked_add(6.days())?)?,
            "limits": {"count": {"hold": 2, "book": 1}, "total": euros(1050), "calls": 50},
            "data": {"use": ["travel.preferences"], "disclose": ["person.name", "person.email"]},
            "delegation": {"agents": ["searcher", "booker"], "max_depth": 2},
            "city": self.stay.city,
            "check_in": self.stay.check_in,
            "check_out": self.stay.check_out,
            "max_rooms": 1,
            "max_nightly_price": euros(350),
            "near": {"name": "CityCube", "lat": 52.5003, "lon": 13.2706, "max_meters": 2000},
            "cancellable_until": evening(self.stay.check_in.checked_sub(2.days())?)?,
            "max_cancellation_fee": euros(0),
            "refund_methods": ["original_payment"],
        }))
    }

    /// Does the job under `planner`'s mandate, and tells it.
    pub async fn run(&self, planner: &Mandate, story: &mut Story) -> Result<Progress> {
        let entry = planner
            .entries()
            .await?
            .pop()
            .context("the grant has no entry")?;
        let approved = match ["/max_nightly_price/amount", "/limits/total/amount"]
            .map(|path| entry.pointer(path)?.as_str())
        {
            [Some(night), Some(total)] => {
                format!("up to EUR {night} a night and EUR {total} in all")
            }
            _ => "with no spending".into(),
        };
        story.line(Mark::Done, format!("You approve the job, {approved}."));

        let (searchers, rooms) = self.search(planner, story).await?;
        self.overreach(planner, &searchers[0], &rooms, story)
            .await?;
        let Some((room, needs_approval)) = self.choose(planner, rooms, story).await? else {
            let summary = "No room fits what you allowed the planner to book.".into();
            return Ok(Progress::Ended(Ending {
                headline: "Nothing was booked".into(),
                summary,
            }));
        };
        self.withdraw(planner, &searchers, story).await?;
        let bookers = [self.booker(planner).await?, self.booker(planner).await?];
        self.price_rises(&bookers[0], &room, story).await?;
        self.reply_is_lost(&bookers, &room, story).await?;
        if needs_approval {
            story.chapter(
                "You confirm the booking",
                "You asked to be asked, so the gate holds the booking until you have seen its details.",
            );
            let [booker, _] = bookers;
            return self
                .book_if_approved(planner.clone(), booker, room, story)
                .await;
        }
        let reference = self.race(&bookers, &room, story).await?;
        self.booked(planner, &room, &reference, story).await
    }

    /// Goes on with a story that was waiting, if the person has answered.
    pub async fn resume(&self, waiting: Unconfirmed, story: &mut Story) -> Result<Progress> {
        let Unconfirmed {
            planner,
            booker,
            room,
            ..
        } = waiting;
        self.book_if_approved(planner, booker, room, story).await
    }

    async fn book_if_approved(
        &self,
        planner: Mandate,
        booker: Mandate,
        room: Room,
        story: &mut Story,
    ) -> Result<Progress> {
        let answer = self.reserve(&booker, &room, Effect::Book, "book-1").await;
        if let Err(Error::Refused(refusal)) = &answer
            && let Some(approval_url) = refusal.reasons.iter().find_map(|r| r.approval_uri.clone())
        {
            if refusal.next == Next::Stop {
                story.line(
                    Mark::Refused,
                    "You say no, and the gate refuses the booking.",
                );
                return Ok(Progress::Ended(Ending {
                    headline: "Nothing was booked".into(),
                    summary: "You said no to this booking.".into(),
                }));
            }
            return Ok(Progress::Waiting(Box::new(Unconfirmed {
                planner,
                booker,
                room,
                approval_url,
            })));
        }
        let reference = answer?.context("the hotel did not answer")?;
        story.line(
            Mark::Done,
            format!("You approve this one booking. The booker tries again, and it is confirmed as {reference}."),
        );
        self.booked(&planner, &room, &reference, story).await
    }

    async fn booked(
        &self,
        planner: &Mandate,
        room: &Room,
        reference: &str,
        story: &mut Story,
    ) -> Result<Progress> {
        receipt(planner, story).await?;
        Ok(Progress::Ended(Ending {
            headline: "One room, booked once".into(),
            summary: format!(
                "{}, {} to {}, at EUR {} a night. The hotel's reference is {reference}.",
                room.name,
                self.stay.check_in.strftime("%-d %B"),
                self.stay.check_out.strftime("%-d %B %Y"),
                room.euros,
            ),
        }))
    }

    async fn search(
        &self,
        planner: &Mandate,
        story: &mut Story,
    ) -> Result<([Mandate; 2], Vec<Room>)> {
        story.chapter(
            "The planner hands on the search",
            "Each helper has its own key, and gets no more than its parent holds.",
        );
        let agent = self.helper("searcher");
        let mut entry = job(
            ["search", "book"],
            "Find rooms near the venue",
            "A list of rooms",
        );
        entry["delegation"] = json!({"agents": ["searcher"], "max_depth": 1});
        let handoff = planner
            .hand_off(agent.id(), agent.thumbprint(), [entry])
            .await?;
        ensure!(
            handoff.refused.iter().any(|cut| cut.values == ["book"]),
            "the searcher was allowed to book"
        );
        let searcher = agent.accept(&handoff).await?;
        story.line(Mark::Refused, "The planner offers the searcher the right to book. A searcher may never hold that, so it is cut.");

        let scout = self
            .hand_off(
                &searcher,
                "searcher",
                job(["search"], "Look at the hotel site", "Its rooms"),
            )
            .await?;
        story.line(
            Mark::Done,
            "The searcher accepts the rest, and hands the legwork to a scout of its own.",
        );
        let rooms = self.rooms(&scout).await?;
        story.line(
            Mark::Done,
            format!(
                "The hotel checks the scout's token and proof, and lists {} rooms.",
                rooms.len()
            ),
        );
        Ok(([searcher, scout], rooms))
    }

    async fn overreach(
        &self,
        planner: &Mandate,
        searcher: &Mandate,
        rooms: &[Room],
        story: &mut Story,
    ) -> Result<()> {
        story.chapter(
            "Nobody gets more than you gave",
            "Three tries at going beyond the grant.",
        );
        let mut dearer = job(["book"], "Book something grander", "A booking");
        dearer["max_nightly_price"] = json!(euros(500));
        match planner
            .hand_off("booker", self.helper("booker").thumbprint(), [dearer])
            .await
        {
            Err(Error::InvalidDetails(problems))
                if problems
                    .iter()
                    .any(|problem| problem.code == ProblemCode::Wider) =>
            {
                story.line(Mark::Refused, "The planner tries to give a booker EUR 500 a night. That is wider than its own grant.");
            }
            other => return unexpected(other, "a wider handoff was allowed"),
        }

        let room = rooms.first().context("the hotel listed no rooms")?;
        refusal(
            self.reserve(searcher, room, Effect::Book, "searcher-books")
                .await,
            ReasonCode::ActionNotGranted,
        )?;
        story.line(Mark::Refused, "The searcher tries to book a room anyway.");

        let (token, url) = (
            searcher.access_token().await?,
            format!("{}/rooms", self.hotel_url),
        );
        let request = dpop::Request {
            method: "GET",
            url: &url,
            access_token: Some(&token),
        };
        let proof = dpop::sign(&SigningKey::generate(), &request, None, Timestamp::now())?;
        let stolen = searcher
            .get(&url)
            .query(&self.stay)
            .header("authorization", format!("DPoP {token}"));
        let status = stolen.header("dpop", proof).send().await?.status();
        ensure!(
            status == StatusCode::UNAUTHORIZED,
            "a stolen token got {status}"
        );
        story.line(Mark::Refused, "A thief copies the searcher's token. Without the searcher's key, the hotel turns it away.");
        Ok(())
    }

    /// The first room that fits, and whether booking it needs the person's approval.
    async fn choose(
        &self,
        planner: &Mandate,
        rooms: Vec<Room>,
        story: &mut Story,
    ) -> Result<Option<(Room, bool)>> {
        story.chapter(
            "The planner picks a room",
            "A dry run tells it which rooms you would allow, and spends nothing.",
        );
        let mut chosen = None;
        for room in rooms {
            let verdict = planner
                .check(
                    room.operation(Effect::Book, &self.stay)
                        .context("the stay is not for sale")?,
                )
                .await?;
            let offer = format!("{}, EUR {} a night", room.name, room.euros);
            let mut reasons = verdict.reasons.iter();
            match reasons.find(|reason| reason.code != ReasonCode::ApprovalRequired) {
                Some(reason) => {
                    let why = reason.message.replace('`', "");
                    story.line(Mark::Refused, format!("{offer}. {why}"));
                }
                None => {
                    story.line(
                        Mark::Done,
                        format!(
                            "{offer}: fits{}.",
                            if chosen.is_none() {
                                ", and is its choice"
                            } else {
                                ""
                            }
                        ),
                    );
                    chosen.get_or_insert((room, !verdict.would_allow));
                }
            }
        }
        Ok(chosen)
    }

    async fn withdraw(
        &self,
        planner: &Mandate,
        searchers: &[Mandate; 2],
        story: &mut Story,
    ) -> Result<()> {
        story.chapter(
            "The search is withdrawn",
            "A withdrawal takes the whole branch with it, from the very next call.",
        );
        let withdrawal = planner
            .withdraw_branch(searchers[0].delegation_id())
            .await?;
        story.line(
            Mark::Stopped,
            format!(
                "The planner withdraws the searcher. That stops {} agents: it and its scout.",
                withdrawal.stopped.len()
            ),
        );
        for searcher in searchers {
            match self.rooms(searcher).await {
                Err(Error::Ended(_)) => {}
                other => return unexpected(other, "a withdrawn searcher could still search"),
            }
        }
        story.line(Mark::Refused, "Both try to search again. Their tokens have minutes left, and neither works or can be renewed.");
        Ok(())
    }

    async fn price_rises(&self, booker: &Mandate, room: &Room, story: &mut Story) -> Result<()> {
        story.chapter(
            "The price rises to EUR 380",
            "The gate checks the hotel's own price, not the one that the agent saw.",
        );
        self.hotel.set_price(room, 380);
        let answer = self.reserve(booker, room, Effect::Book, "at-380").await;
        self.hotel.set_price(room, room.euros);
        let reason = refusal(answer, ReasonCode::TermViolated)?;
        story.line(
            Mark::Refused,
            format!("A booker tries to book {}. {reason}", room.name),
        );
        story.line(
            Mark::Done,
            format!(
                "Nothing is spent, and the price goes back to EUR {}.",
                room.euros
            ),
        );
        Ok(())
    }

    async fn reply_is_lost(
        &self,
        [first, second]: &[Mandate; 2],
        room: &Room,
        story: &mut Story,
    ) -> Result<()> {
        story.chapter(
            "A reply is lost",
            "Silence is never taken for failure, so nothing is done twice.",
        );
        // A hold that your limits refuse must not leave the fault behind for the next request.
        let hold = room
            .operation(Effect::Hold, &self.stay)
            .context("the stay is not for sale")?;
        if !first.check(hold).await?.would_allow {
            story.line(
                Mark::Refused,
                "This part needs a hold, which you have not let it make on its own.",
            );
            return Ok(());
        }
        self.hotel.lose_next_reply();
        let answer = self.reserve(first, room, Effect::Hold, "hold-1").await?;
        ensure!(answer.is_none(), "the reply was not lost");
        story.line(
            Mark::Unknown,
            "A booker holds the room, and the hotel's reservation system never answers.",
        );

        match self.reserve(first, room, Effect::Hold, "hold-1").await {
            Err(Error::AlreadyAttempted(attempt)) if attempt.state == AttemptState::Unknown => {
                story.line(Mark::Unknown, "It retries with the same idempotency key, and is told that the outcome is unknown.");
            }
            other => return unexpected(other, "a retry was submitted again"),
        }
        refusal(
            self.reserve(second, room, Effect::Hold, "hold-2").await,
            ReasonCode::AttemptUnresolved,
        )?;
        story.line(Mark::Refused, "The other booker tries with a new key. All must wait until the hotel settles the first.");

        let references = self.hotel.reconcile().await?;
        let reference = references
            .first()
            .context("the hotel had nothing to settle")?;
        story.line(Mark::Done, format!("The hotel checks its records and reports that the hold went through, as {reference}."));
        Ok(())
    }

    async fn race(
        &self,
        [first, second]: &[Mandate; 2],
        room: &Room,
        story: &mut Story,
    ) -> Result<String> {
        story.chapter(
            "Two bookers race",
            "Each may book one room, but they share your one allowance.",
        );
        let book = |booker, key| self.reserve(booker, room, Effect::Book, key);
        match tokio::join!(book(first, "book-1"), book(second, "book-2")) {
            (Ok(Some(reference)), Err(Error::Refused(_) | Error::Ended(_)))
            | (Err(Error::Refused(_) | Error::Ended(_)), Ok(Some(reference))) => {
                story.line(
                    Mark::Done,
                    format!(
                        "Both send a booking at the same moment. One is confirmed, as {reference}."
                    ),
                );
                story.line(
                    Mark::Refused,
                    "The other comes too late. The one booking that you allowed is taken.",
                );
                Ok(reference)
            }
            (Err(error), _) | (_, Err(error)) => Err(error.into()),
            (Ok(_), Ok(_)) => bail!("the gate let both bookers through"),
        }
    }

    /// A new instance of a sub-agent, with a key of its own.
    fn helper(&self, id: &str) -> Agent {
        Agent::new(&self.issuer, id, Credentials::Public)
    }

    async fn booker(&self, planner: &Mandate) -> Result<Mandate, Error> {
        let mut entry = job(
            ["hold", "book"],
            "Book the chosen room",
            "A booking reference",
        );
        entry["data"] = json!({"disclose": ["person.name"]});
        self.hand_off(planner, "booker", entry).await
    }

    async fn hand_off(&self, parent: &Mandate, id: &str, entry: Value) -> Result<Mandate, Error> {
        let helper = self.helper(id);
        helper
            .accept(&parent.hand_off(id, helper.thumbprint(), [entry]).await?)
            .await
    }

    async fn rooms(&self, mandate: &Mandate) -> Result<Vec<Room>, Error> {
        let request = mandate
            .get(format!("{}/rooms", self.hotel_url))
            .query(&self.stay);
        Ok(mandate
            .send(request)
            .await?
            .error_for_status()?
            .json()
            .await?)
    }

    /// The hotel's reference, or `None` if the hotel does not know what happened.
    async fn reserve(
        &self,
        mandate: &Mandate,
        room: &Room,
        effect: Effect,
        key: &str,
    ) -> Result<Option<String>, Error> {
        let url = format!("{}/rooms/{}/{}", self.hotel_url, room.id, effect.action());
        let response = mandate
            .send(mandate.post(url, key).json(&self.stay))
            .await?;
        if response.status() == StatusCode::GATEWAY_TIMEOUT {
            return Ok(None);
        }
        Ok(Some(
            response
                .error_for_status()?
                .json::<Reservation>()
                .await?
                .reference,
        ))
    }
}

async fn receipt(planner: &Mandate, story: &mut Story) -> Result<()> {
    story.chapter(
        "The receipt",
        "It keeps apart what you approved, what was checked and what the hotel reported.",
    );
    let receipt = planner.receipt().await?;
    let booked = receipt
        .attempts
        .iter()
        .filter(|attempt| attempt.action == "book" && attempt.state == AttemptState::Confirmed);
    ensure!(
        booked.count() == 1,
        "the receipt does not show exactly one booking"
    );
    ensure!(
        receipt.state == DelegationState::Completed,
        "the grant is not completed"
    );
    for attempt in &receipt.attempts {
        story.attempt(attempt);
    }
    let refused: u64 = receipt.refusals.iter().map(|refusal| refusal.count).sum();
    story.line(
        Mark::Refused,
        format!("{refused} operations that the gate turned down, each with its reasons."),
    );
    if let Some(left) = receipt
        .remaining
        .values()
        .find_map(|allowance| allowance.total.as_ref())
    {
        story.line(
            Mark::Stopped,
            format!(
                "The job is complete, so no agent can spend the other {} {}.",
                left.currency, left.amount
            ),
        );
    }
    Ok(())
}

/// An entry for a handoff. The bounds that it leaves out are copied from the parent.
fn job<const N: usize>(actions: [&str; N], task: &str, deliverable: &str) -> Value {
    json!({"type": "hotel_booking", "actions": actions.as_slice(), "task": task, "deliverable": deliverable})
}

/// The gate's words for a refusal that must have `code` among its reasons.
fn refusal<T>(answer: Result<T, Error>, code: ReasonCode) -> Result<String> {
    if let Err(Error::Refused(refusal)) = &answer
        && let Some(reason) = refusal.reasons.iter().find(|reason| reason.code == code)
    {
        return Ok(reason.message.clone());
    }
    unexpected(answer, "the gate allowed an operation that it must refuse")
}

/// Fails with the error in `answer`, or with `complaint` if it is a success.
fn unexpected<T, U>(answer: Result<T, Error>, complaint: &'static str) -> Result<U> {
    answer?;
    bail!(complaint)
}
