//! Adding and removing a source's fallback RPCs, and seeing which RPC is in use.

use crate::prelude::*;

impl Watching {
    async fn add_fallback(&self, url: &str) -> Reply {
        self.app.send("POST", &format!("{}/fallbacks", self.path), json!({ "rpc_url": url })).await
    }
}

#[tokio::test]
async fn a_source_shows_that_it_reads_from_a_fallback() {
    let watching = Watching::start(json!({})).await;
    let fallback = watching.rpc.start_other_node().await;
    let source = watching.add_fallback(&fallback.url).await.ok();
    assert_eq!(each(&source["rpcs"], "is_fallback"), json!([false, true]));
    assert_eq!(each(&source["rpcs"], "is_in_use"), json!([true, false]));

    watching.rpc.chain().faults.extend((0..1_000).map(|_| Fault::Http(503, &[], "")));
    let source = watching.until("/rpcs/1/is_in_use", true).await;
    assert_eq!(source["rpcs"][0]["is_in_use"], false);

    let path = format!("{}/fallbacks/{}", watching.path, text(&source["rpcs"][1]["rpc_id"]));
    let source = watching.app.delete(&path).await;
    assert_eq!(each(&source["rpcs"], "is_in_use"), json!([true]));
}

#[tokio::test]
async fn one_of_two_fallbacks_that_look_alike_is_removed_while_both_are_down() {
    let watching = Watching::start(json!({})).await;
    let fallback = watching.rpc.start_other_node().await;
    let first_url = format!("{}?key=the-first-key", fallback.url);
    watching.add_fallback(&first_url).await.ok();
    watching.add_fallback(&first_url).await.ok();
    let source = watching.add_fallback(&format!("{}?key=the-second-key", fallback.url)).await.ok();
    let rpcs = &source["rpcs"];
    assert_eq!(each(rpcs, "is_fallback"), json!([false, true, true]));
    assert_eq!(rpcs[1]["url"], rpcs[2]["url"]);
    fallback.chain().faults.extend((0..100).map(|_| Fault::Http(503, &[], "")));

    let path_of = |rpc: &Value| format!("{}/fallbacks/{}", watching.path, text(&rpc["rpc_id"]));
    let after = watching.app.delete(&path_of(&rpcs[1])).await;
    assert_eq!(each(&after["rpcs"], "rpc_id"), json!([rpcs[0]["rpc_id"], rpcs[2]["rpc_id"]]));
    for removed_or_main in [&rpcs[1], &rpcs[0]] {
        let reply = watching.app.send("DELETE", &path_of(removed_or_main), "").await;
        reply.is_error(404, "no such fallback");
    }
}

#[tokio::test]
async fn a_fifth_fallback_is_refused() {
    let watching = Watching::start(json!({})).await;
    let url = |number: u32| format!("{}?key={number}", watching.rpc.url);
    for number in 1..=4 {
        watching.add_fallback(&url(number)).await.ok();
    }
    watching.add_fallback(&url(5)).await.is_error(400, "may have 4 fallbacks");
}

/// Returns a source that reads from its fallback, because its main RPC is down.
async fn on_a_fallback() -> (Watching, FakeRpc) {
    let watching = Watching::start(json!({})).await;
    let fallback = watching.rpc.start_other_node().await;
    watching.add_fallback(&fallback.url).await.ok();
    watching.rpc.chain().is_down = true;
    watching.until("/rpcs/1/is_in_use", true).await;
    (watching, fallback)
}

#[tokio::test]
async fn a_source_goes_back_to_its_main_rpc_once_that_has_caught_up() {
    let (watching, fallback) = on_a_fallback().await;
    let Watching { app, rpc, .. } = &watching;
    fallback.chain().close(1);
    watching.until("/read_through_ledger", 101).await;

    // The main RPC answers again, but is still behind. Two probes show that the first was not enough.
    let probes_before = rpc.chain().count("getHealth");
    rpc.chain().is_down = false;
    let was_probed_twice = async || {
        fallback.chain().close(1);
        (rpc.chain().count("getHealth") >= probes_before + 2).then_some(())
    };
    app.fast_forward(SECOND, "two probes", was_probed_twice).await;
    assert_eq!(watching.source().await["rpcs"][1]["is_in_use"], true);

    let missed_ledgers = fallback.chain().latest - rpc.chain().latest;
    rpc.chain().close(missed_ledgers);
    let is_on_main = async || {
        rpc.chain().close(1);
        fallback.chain().close(1);
        (watching.source().await["rpcs"][0]["is_in_use"] == true).then_some(())
    };
    app.fast_forward(SECOND, "the main RPC", is_on_main).await;
}

#[tokio::test]
async fn a_new_source_takes_the_rpc_and_headers_of_another_if_its_user_chose_them() {
    let app = App::start().await;
    let rpc = FakeRpc::with_clock(app.clock.clone()).await;
    rpc.chain().authorization = Some("Bearer the-key");
    let ann = app.user("ann").await;
    let headers = json!({ "Authorization": "Bearer the-key" });
    let with_rpc_of = |path: &str| path.replace("/sources/", "/sources?rpc_of=");
    let new = json!({ "contract": "XLM" });

    let own = with_rpc_of(&add_source(&ann, &rpc, json!({ "headers": headers })).await);
    assert_eq!(ann.post(&own, &new).await["header_names"], json!(["Authorization"]));
    let with_url = merged(new.clone(), json!({ "rpc_url": rpc.url }));
    ann.send("POST", &own, with_url).await.is_error(400, "cannot be combined");
    app.user("bob").await.send("POST", &own, &new).await.is_error(404, "no such source");

    let by_admin = add_source(&app, &rpc, json!({ "headers": headers, "user_id": "ann" })).await;
    ann.send("POST", &with_rpc_of(&by_admin), &new).await.is_error(400, "only the admin");
}
