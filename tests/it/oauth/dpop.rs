use futures_util::future::join_all;
use mandated::clock::Seconds;
use mandated::jose::{SigningKey, dpop};

use super::one_hotel;
use crate::support::{Agent, Reply, World};

async fn send(agent: &Agent, proofs: &[&str]) -> Reply {
    let request = agent.unproved("/token", &[("grant_type", "client_credentials")]);
    Reply::of(
        proofs
            .iter()
            .fold(request, |request, proof| request.header("dpop", *proof)),
    )
    .await
}

fn proof(agent: &Agent, nonce: Option<&str>, age: i64) -> String {
    let request = dpop::Request {
        method: "POST",
        url: &agent.world.url("/token"),
        access_token: None,
    };
    dpop::sign(&agent.key, &request, nonce, agent.world.now().plus(-age)).unwrap()
}

#[tokio::test]
async fn a_proof_is_required_and_must_be_for_this_request() {
    let world = World::new().await;
    let (agent, url) = (world.agent("booker"), world.url("/token"));
    for proofs in [
        &[][..],
        &["garbage"],
        &[&*proof(&agent, None, 0), &*proof(&agent, None, 0)],
        &[&*agent.proof("GET", &url, None)],
        &[&*agent.proof("POST", &world.url("/par"), None)],
        &[&*agent.proof("POST", &format!("{url}/"), None)],
    ] {
        send(&agent, proofs)
            .await
            .assert_error(400, "invalid_dpop_proof");
    }
    let edwards = Agent {
        key: SigningKey::generate_ed25519(),
        ..agent
    };
    send(&edwards, &[&proof(&edwards, None, 0)])
        .await
        .expect(200);
}

#[tokio::test]
async fn the_host_header_does_not_decide_what_a_proof_must_name() {
    let agent = World::new().await.agent("booker");
    let request = agent
        .unproved("/token", &[("grant_type", "client_credentials")])
        .header("host", "other.example");
    let request = request.header(
        "dpop",
        agent.proof("POST", "http://other.example/token", None),
    );
    Reply::of(request)
        .await
        .assert_error(400, "invalid_dpop_proof");
}

#[tokio::test]
async fn an_old_proof_is_refused_with_a_word_about_the_clock() {
    let agent = World::new().await.agent("booker");
    send(&agent, &[&proof(&agent, None, 45)]).await.expect(200);
    for age in [120, -120] {
        let reply = send(&agent, &[&proof(&agent, None, age)]).await;
        reply.assert_error(400, "invalid_dpop_proof");
        assert!(
            reply.string("error_description").contains("clock"),
            "{}",
            reply.text
        );
    }
}

#[tokio::test]
async fn a_proof_works_once_on_any_node_for_its_whole_window() {
    let world = World::new().await;
    let agent = world.agent("booker");
    let (proof, nodes) = (
        proof(&agent, None, -50),
        [agent.clone(), agent.on(&world.another_node().await)],
    );
    let proofs = [&*proof];
    let replies = join_all(
        nodes
            .iter()
            .cycle()
            .take(20)
            .map(|node| send(node, &proofs)),
    )
    .await;
    assert_eq!(
        replies.iter().filter(|reply| reply.status == 200).count(),
        1
    );

    world.advance(100);
    mandated::server::jobs::clean_up(&world.app).await.unwrap();
    let replay = send(&agent.on(&world.another_node().await), &proofs).await;
    assert!(
        replay.string("error_description").contains("used before"),
        "{}",
        replay.text
    );
}

#[tokio::test]
async fn dpop_jkt_pins_the_code_and_must_agree_with_a_pushed_proof() {
    let world = World::new().await;
    let (agent, other) = (world.agent("trip-agent"), world.agent("trip-agent"));
    agent
        .push(&one_hotel(), &[("dpop_jkt", &other.jkt())])
        .await
        .assert_error(400, "invalid_dpop_proof");

    let (details, jkt) = (one_hotel().to_string(), agent.jkt());
    let link = agent.plain_link(&[&Agent::code_flow(&details)[..], &[("dpop_jkt", &jkt)]].concat());
    let code = world
        .browser()
        .approve(&link, "alice")
        .await
        .returned("code");
    other
        .redeem_code(&code, &[])
        .await
        .assert_error(400, "invalid_grant");
    agent.redeem_code(&code, &[]).await.expect(200);
}

#[tokio::test]
async fn nonces_are_demanded_when_configured_and_lapse() {
    let world = World::with("dpop_nonces = true").await;
    let agent = world.agent("booker");
    let challenge = send(&agent, &[&proof(&agent, Some("invented"), 0)]).await;
    challenge.assert_error(400, "use_dpop_nonce");
    let nonce = Some(challenge.header("dpop-nonce"));
    send(
        &agent.on(&world.another_node().await),
        &[&proof(&agent, nonce, 0)],
    )
    .await
    .expect(200);
    world.advance(300);
    send(&agent, &[&proof(&agent, nonce, 0)])
        .await
        .assert_error(400, "use_dpop_nonce");
}
