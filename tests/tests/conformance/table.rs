use std::time::Duration;

use bellhook_model::time::HOUR;
use bellhook_store::Error;
use bellhook_store::ports::{Clock, Condition, Counters, Key, MAX_ITEM_BYTES, Range, Table, Write};
use bellhook_tests::PATIENCE;
use futures_util::future::join_all;

use crate::Backend;

fn key(sort: impl ToString) -> Key {
    Key::new("p", sort)
}

fn put(sort: impl ToString) -> Write {
    Write::put(key(sort), b"value".into())
}

/// Follows the pages to the end.
async fn sorts(table: &dyn Table, mut range: Range) -> String {
    let mut found = Vec::new();
    loop {
        let page = table.query(&range).await.unwrap();
        assert!(page.rows.len() <= range.limit && !(page.more && page.rows.is_empty()));
        found.extend(page.rows.into_iter().map(|row| row.key.sort));
        if !page.more {
            return found.join(" ");
        }
        range = range.after(found.last().map(String::as_str));
    }
}

pub async fn rows_are_read_as_written(Backend { table, .. }: Backend) {
    let values: Vec<Vec<u8>> =
        (0..100).map(|length| (0..length).map(|byte| byte * 2).collect()).collect();
    table
        .write_many(
            values
                .iter()
                .enumerate()
                .map(|(n, value)| Write::put(key(format!("é{n:02}")), value.clone()))
                .collect(),
        )
        .await
        .unwrap();
    table
        .write_many(vec![Write::delete(key("é99")), Write::delete(key("never there"))])
        .await
        .unwrap();
    for _ in 0..5 {
        let mut rows = table
            .get_many(&(0..100).map(|n| key(format!("é{n:02}"))).collect::<Vec<_>>())
            .await
            .unwrap();
        rows.sort_by(|a, b| a.key.cmp(&b.key));
        assert_eq!(rows.into_iter().map(|row| row.value).collect::<Vec<_>>(), values[..99]);
    }
    assert_eq!(table.get(&Key::new("q", "é01")).await.unwrap(), None);
}

pub async fn a_query_is_ordered_bounded_and_paged(Backend { table, .. }: Backend) {
    let writes = ["b", "a/2", "Z", "😀", "a/1", "a0", "\u{ff5e}", "a"].map(put);
    table
        .write_many(
            writes.into_iter().chain([Write::put(Key::new("p2", "a"), Vec::new())]).collect(),
        )
        .await
        .unwrap();
    for limit in [1, 3, 100] {
        let all = Range::all("p").limit(limit);
        assert_eq!(sorts(&*table, all.clone()).await, "Z a a/1 a/2 a0 b \u{ff5e} 😀");
        assert_eq!(
            sorts(&*table, all.clone().from("a").through("b").descending()).await,
            "b a0 a/2 a/1 a"
        );
        assert_eq!(sorts(&*table, all.clone().under("a")).await, "a/1 a/2");
        assert_eq!(
            sorts(&*table, all.clone().under("a").after(Some("A"))).await,
            "a/1 a/2",
            "a cursor cannot widen a range"
        );
        assert_eq!(sorts(&*table, all.from("b").through("a")).await, "");
    }
}

pub async fn a_page_stops_at_about_a_megabyte(Backend { table, .. }: Backend) {
    table.write_many((0..6).map(|n| Write::put(key(n), vec![7; 390_000])).collect()).await.unwrap();
    assert!(table.query(&Range::all("p")).await.unwrap().rows.len() <= 3);
    assert_eq!(sorts(&*table, Range::all("p")).await, "0 1 2 3 4 5");
}

pub async fn a_transaction_is_all_or_nothing(Backend { table, .. }: Backend) {
    let first = put("a").when(Condition::Absent);
    let as_written = first.result();
    table.transact(vec![first]).await.unwrap();
    for stale in [
        put("a").when(Condition::Absent),
        Write::delete(key("a")).when(put("a").result()),
        put("c").when(as_written),
    ] {
        assert!(matches!(table.transact(vec![stale.clone()]).await, Err(Error::Conflict)));
        assert!(matches!(table.transact(vec![put("b"), stale]).await, Err(Error::Conflict)));
    }
    assert_eq!(sorts(&*table, Range::all("p")).await, "a");
    table
        .transact(vec![put("b").when(Condition::Absent), Write::delete(key("a")).when(as_written)])
        .await
        .unwrap();
    assert_eq!(sorts(&*table, Range::all("p")).await, "b");
}

pub async fn one_of_many_racing_writers_wins(Backend { table, .. }: Backend) {
    for round in 0..10 {
        let claim = |n: u8| {
            let claim = Write::put(key(round), vec![n]).when(Condition::Absent);
            table.transact(
                [claim].into_iter().chain((round % 2 == 0).then(|| put("beside"))).collect(),
            )
        };
        let results = join_all((0..8).map(claim)).await;
        let winners: Vec<u8> =
            (0..).zip(&results).filter(|(_, result)| result.is_ok()).map(|(n, _)| n).collect();
        assert_eq!(winners, table.get(&key(round)).await.unwrap().unwrap().value, "{results:?}");
    }
}

pub async fn counters_add_up_inside_transactions(Backend { table, .. }: Backend) {
    let add = || Write::add(key("counts"), Counters::from([("up".into(), 2), ("down".into(), -1)]));
    join_all((0..20).map(|n| table.transact(vec![put(n % 10).when(Condition::Absent), add()])))
        .await;
    assert_eq!(
        table.get(&key("counts")).await.unwrap().unwrap().counters,
        Counters::from([("up".into(), 20), ("down".into(), -10)])
    );
}

pub async fn an_expired_row_is_absent_everywhere(Backend { table, clock, .. }: Backend) {
    let expiring: Vec<_> = (10..60).map(|n| put(n).until(clock.now() + HOUR)).collect();
    let as_written = expiring[0].result();
    table.write_many(expiring.into_iter().chain([put("kept")]).collect()).await.unwrap();
    assert!(table.get(&key(10)).await.unwrap().is_some());
    clock.advance(HOUR);

    assert_eq!(
        (table.get(&key(10)).await.unwrap(), table.get_many(&[key(11)]).await.unwrap()),
        (None, Vec::new())
    );
    assert_eq!(sorts(&*table, Range::all("p").limit(2)).await, "kept");
    assert!(matches!(table.transact(vec![put(10).when(as_written)]).await, Err(Error::Conflict)));
    table.transact(vec![put(10).when(Condition::Absent)]).await.unwrap();
    table.sweep(1_000).await.unwrap();
    assert_eq!(sorts(&*table, Range::all("p")).await, "10 kept");
}

pub async fn a_waiter_wakes_on_a_change(Backend { table, .. }: Backend) {
    let (watched, started) = (key("a"), std::time::Instant::now());
    table.wait_for_change(&watched, Condition::Absent, Duration::from_millis(200)).await.unwrap();
    assert!(started.elapsed() >= Duration::from_millis(200));
    let wait =
        || tokio::time::timeout(PATIENCE, table.wait_for_change(&watched, Condition::Absent, HOUR));
    let (woken, written) = tokio::join!(wait(), table.transact(vec![put("a")]));
    woken.unwrap().and(written).unwrap();
    wait().await.expect("it had changed already").unwrap();
}

pub async fn limits_are_refused_and_their_edges_allowed(Backend { table, .. }: Backend) {
    let sized = |bytes| Write::put(key("a"), vec![0; bytes]);
    for writes in [
        (0..101).map(put).collect(),
        vec![put("a"), put("a")],
        vec![sized(MAX_ITEM_BYTES)],
        vec![put("")],
        vec![put("a".repeat(1_025))],
    ] {
        assert!(matches!(table.transact(writes.clone()).await, Err(Error::Limit(_))));
        assert!(matches!(table.write_many(writes).await, Err(Error::Limit(_))));
    }
    assert!(matches!(
        table.write_many(vec![put("a").when(Condition::Absent)]).await,
        Err(Error::Limit(_))
    ));
    table.transact((0..99).map(put).chain([sized(MAX_ITEM_BYTES - 2)]).collect()).await.unwrap();
}
