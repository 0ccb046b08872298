//! Kills without warning under mixed load. `MANDATED_TEST_KILLS` says how many.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use mandated::wire::{ACCESS_TOKEN, TOKEN_EXCHANGE};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::process::Process;
use crate::support::{Held, Reply, World, booking, eur, hotel};

const WORKERS: usize = 3;
/// Bookings that the root allows: more than any run makes.
const PLENTY: u64 = 100_000;

/// What the server acknowledged about one child, whose allowance is two bookings.
struct Job {
    child: Held,
    /// The proof that made it.
    proof: String,
    /// The gate's body, and the attempt that it began.
    booked: Vec<(Value, Value)>,
    confirmed: bool,
    /// `Some(false)` if the withdrawal was sent and not answered.
    withdrawn: Option<bool>,
}

#[tokio::test]
async fn every_acknowledged_write_outlives_a_kill_and_nothing_is_overdrawn() {
    let kills = std::env::var("MANDATED_TEST_KILLS").map_or(4, |count| count.parse().unwrap());
    let world = World::with("access_token_seconds = 3600").await;
    let total = eur(&(PLENTY * 990).to_string());
    let limits =
        json!({"count": {"book": PLENTY}, "total": total, "calls": null, "concurrent": 99});
    let mut root = world.approve(hotel(json!({"limits": limits}))).await;
    world.retire().await;

    let (mut random, mut acknowledged) = (StdRng::seed_from_u64(6), 0);
    let mut confirmed = Vec::new();
    let mut process = Process::start(&world).await;
    for _ in 0..kills {
        root = root.on(&process.world).refreshed(&[]).await;
        let answers = Semaphore::new(0);
        let load = join_all((0..WORKERS).map(|worker| work(&root, worker, &answers)));
        let (after, micros) = (random.random_range(1..24), random.random_range(0..8000));
        let killing = async {
            drop(answers.acquire_many(after).await);
            tokio::time::sleep(Duration::from_micros(micros)).await;
            process.kill().await;
        };
        let (jobs, ()) = tokio::join!(load, killing);
        acknowledged += answers.available_permits();

        process = Process::start(&world).await;
        let checks = jobs.iter().flatten().map(|job| check(job, &process.world));
        confirmed.extend(join_all(checks).await.concat());
    }

    let receipt = root.on(&process.world).receipt().await.expect(200);
    let attempts = receipt["attempts"].as_array().unwrap();
    let states: HashMap<_, _> = attempts
        .iter()
        .map(|attempt| (&attempt["attempt_id"], &attempt["state"]))
        .collect();
    assert_eq!(states.len(), confirmed.len());
    assert!(confirmed.iter().all(|id| states[id] == "confirmed"));
    let (left, remaining) = (
        PLENTY - confirmed.len() as u64,
        &receipt["remaining"]["hotel_booking"],
    );
    assert_eq!(remaining["count"]["book"], left);
    assert_eq!(remaining["total"], eur(&format!("{}.00", left * 990)));
    let bookings = confirmed.len();
    println!("{kills} kills, {acknowledged} answers under load, {bookings} bookings");
}

/// The answer, if all of it arrived.
async fn send(request: RequestBuilder, answers: &Semaphore) -> Option<(u16, Value)> {
    let response = request.send().await.ok()?;
    let answer = (response.status().as_u16(), response.json().await.ok()?);
    answers.add_permits(1);
    Some(answer)
}

fn narrowing(root: &Held, proof: &str) -> RequestBuilder {
    let limits = json!({"count": {"book": 2}, "total": eur("1980")});
    let details = json!([{"type": "hotel_booking", "limits": limits}]).to_string();
    let params = [
        ("grant_type", TOKEN_EXCHANGE),
        ("subject_token", &root.access),
        ("subject_token_type", ACCESS_TOKEN),
        ("authorization_details", &details),
    ];
    root.agent.unproved("/token", &params).header("dpop", proof)
}

/// Makes children, races three bookings on each, reports one and withdraws some, until the kill.
async fn work(root: &Held, worker: usize, answers: &Semaphore) -> Vec<Job> {
    let (world, mut jobs) = (&root.agent.world, Vec::new());
    let hotels = world.hotels();
    let post =
        |route: &str, body: &Value| send(hotels.api(Method::POST, route).json(body), answers);
    let working = async {
        loop {
            let proof = root
                .agent
                .proof("POST", &world.app.config.url("/token"), None);
            let (status, issued) = send(narrowing(root, &proof), answers).await?;
            assert_eq!(status, 200, "{issued}");
            let text = |member: &str| issued[member].as_str().unwrap().to_owned();
            let is_withdrawn = (worker + jobs.len()).is_multiple_of(2);
            let job = jobs.push_mut(Job {
                child: Held {
                    access: text("access_token"),
                    delegation: text("delegation_id"),
                    ..root.clone()
                },
                proof,
                booked: Vec::new(),
                confirmed: false,
                withdrawn: None,
            });

            let bodies = [(); 3].map(|()| hotels.body(&job.child, &booking(json!({}))));
            let raced = join_all(bodies.iter().map(|body| post("/gate/attempts", body))).await;
            for (body, answer) in bodies.into_iter().zip(raced) {
                match answer {
                    Some((201, answer)) => job.booked.push((body, answer["attempt_id"].clone())),
                    Some((status, answer)) => assert_eq!(status, 403, "{answer}"),
                    None => {}
                }
            }
            let route = format!("/gate/attempts/{}/outcome", job.booked.first()?.1.as_str()?);
            assert_eq!(post(&route, &outcome()).await?.0, 200);
            job.confirmed = true;

            if is_withdrawn {
                let route = format!("/delegations/{}", job.child.delegation);
                job.withdrawn = Some(false);
                let withdrawal = send(root.agent.api(Method::DELETE, &route), answers).await?;
                assert_eq!(withdrawal.0, 200);
                job.withdrawn = Some(true);
            }
        }
    };
    let _: Option<()> = working.await;
    jobs
}

fn outcome() -> Value {
    json!({"state": "confirmed", "reference": "R-1"})
}

/// Checks a job after the restart, confirms what it left open, and returns its attempts.
async fn check(job: &Job, world: &World) -> Vec<Value> {
    let (child, hotels) = (job.child.on(world), world.hotels());
    Reply::of(narrowing(&child, &job.proof))
        .await
        .assert_error(400, "invalid_dpop_proof");
    let is_active = hotels.is_active(&child).await;
    match job.withdrawn {
        None => assert!(is_active),
        Some(true) => assert!(!is_active),
        Some(false) => {}
    }
    for (index, (body, id)) in job.booked.iter().enumerate() {
        let repeated = hotels.post("/gate/attempts", body).await.expect(409);
        assert_eq!(&repeated["attempt"]["attempt_id"], id);
        assert!(index > 0 || !job.confirmed || repeated["attempt"]["state"] == "confirmed");
    }

    // Reservations whose answer was lost count too, so there is never room for a third.
    for _ in job.booked.len()..3 {
        let reply = hotels.attempt(&child, &booking(json!({}))).await;
        assert!(matches!(reply.status, 201 | 403), "{}", reply.text);
    }
    let status = child.status().await.expect(200);
    let attempts = status["attempts"].as_array().unwrap();
    assert_eq!(attempts.len(), 2, "{status}");
    for attempt in attempts.iter().filter(|a| a["state"] != "confirmed") {
        let id = attempt["attempt_id"].as_str().unwrap();
        hotels.report(id, outcome()).await.expect(200);
    }
    attempts.iter().map(|a| a["attempt_id"].clone()).collect()
}
