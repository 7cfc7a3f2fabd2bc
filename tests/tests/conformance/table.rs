//! Cases for the table port.

use std::time::Duration;

use bellhook_model::time::HOUR;
use bellhook_ports::{
    Clock, Condition, Counters, Error, Key, KeyRange, MAX_ITEM_BYTES, MAX_ITEMS, SCAN_PAGE_ROWS,
    Table, Write,
};
use bellhook_tests::WAIT_TIMEOUT;
use futures_util::future::join_all;
use tokio::time::Instant;

use crate::backend::Backend;

const PARTITION: &str = "p";

fn key(sort: impl ToString) -> Key {
    Key::new(PARTITION, sort)
}

fn put(sort: impl ToString) -> Write {
    Write::put(key(sort), b"value".into())
}

fn all_rows() -> KeyRange {
    KeyRange::all(PARTITION)
}

/// Reads every page of a range, and returns the sort keys joined by spaces.
async fn sort_keys(table: &dyn Table, mut range: KeyRange) -> String {
    let mut found = Vec::new();
    loop {
        let page = table.query(&range).await.unwrap();
        assert!(page.rows.len() <= range.limit);
        assert!(!page.more || !page.rows.is_empty(), "only the last page may be empty");
        found.extend(page.rows.into_iter().map(|row| row.key.sort));
        if !page.more {
            return found.join(" ");
        }
        range = range.after(found.last().map(String::as_str));
    }
}

async fn is_conflict(table: &dyn Table, writes: Vec<Write>) -> bool {
    matches!(table.transact(writes).await, Err(Error::Conflict))
}

pub async fn rows_are_read_as_written(Backend { table, .. }: &Backend) {
    let keys: Vec<Key> = (0..100).map(|number| key(format!("é{number:02}"))).collect();
    let values: Vec<Vec<u8>> =
        (0..100).map(|length| (0..length).map(|byte| byte * 2).collect()).collect();
    let puts = keys.iter().zip(&values).map(|(key, value)| Write::put(key.clone(), value.clone()));
    table.write_many(puts.collect()).await.unwrap();
    let deletes = vec![Write::delete(key("é99")), Write::delete(key("never there"))];
    table.write_many(deletes).await.unwrap();

    // The read is repeated so that on AWS it is likely to meet an injected fault.
    for _ in 0..5 {
        let mut rows = table.get_many(&keys).await.unwrap();
        rows.sort_by(|a, b| a.key.cmp(&b.key));
        let found: Vec<_> = rows.into_iter().map(|row| row.value).collect();
        assert_eq!(found, values[..99]);
    }
    assert_eq!(table.get(&Key::new("another partition", "é01")).await.unwrap(), None);
}

pub async fn a_query_is_ordered_bounded_and_paged(Backend { table, .. }: &Backend) {
    // U+FF5E sorts before the emoji in UTF-8, but after it in UTF-16.
    let mut writes = ["b", "a/2", "Z", "😀", "a/1", "a0", "\u{ff5e}", "a"].map(put).to_vec();
    writes.push(Write::put(Key::new(format!("{PARTITION}2"), "a"), Vec::new()));
    table.write_many(writes).await.unwrap();

    for (range, expected) in [
        (all_rows(), "Z a a/1 a/2 a0 b \u{ff5e} 😀"),
        (all_rows().from("a").through("b").descending(), "b a0 a/2 a/1 a"),
        (all_rows().under("a"), "a/1 a/2"),
        // A cursor cannot widen a range.
        (all_rows().under("a").after(Some("A")), "a/1 a/2"),
        (all_rows().from("b").through("a"), ""),
    ] {
        for limit in [1, 3, 100] {
            let found = sort_keys(&**table, range.clone().limit(limit)).await;
            assert_eq!(found, expected, "{range:?} in pages of {limit}");
        }
    }
}

pub async fn a_page_stops_at_about_a_megabyte(Backend { table, .. }: &Backend) {
    let large_rows = (0..6).map(|number| Write::put(key(number), vec![7; 390_000]));
    table.write_many(large_rows.collect()).await.unwrap();

    let first_page = table.query(&all_rows()).await.unwrap();
    assert!(first_page.rows.len() <= 3);
    assert_eq!(sort_keys(&**table, all_rows()).await, "0 1 2 3 4 5");
}

pub async fn a_transaction_is_all_or_nothing(Backend { table, .. }: &Backend) {
    let first = put("a").when(Condition::Absent);
    let as_written = first.postcondition();
    table.transact(vec![first]).await.unwrap();

    let another_version = put("a").postcondition();
    for failing in [
        put("a").when(Condition::Absent),
        Write::delete(key("a")).when(another_version),
        put("c").when(as_written),
    ] {
        assert!(is_conflict(&**table, vec![failing.clone()]).await);
        assert!(is_conflict(&**table, vec![put("b"), failing]).await);
    }
    assert_eq!(sort_keys(&**table, all_rows()).await, "a");

    let writes = vec![put("b").when(Condition::Absent), Write::delete(key("a")).when(as_written)];
    table.transact(writes).await.unwrap();
    assert_eq!(sort_keys(&**table, all_rows()).await, "b");
}

pub async fn steps_stop_at_a_failed_condition(Backend { table, .. }: &Backend) {
    let many = (0..=MAX_ITEMS).map(|number| Write::put(Key::new("many", number), vec![1]));
    let steps = vec![vec![put("a").when(Condition::Absent)], many.collect(), vec![put("b")]];
    table.write_in_order(steps).await.unwrap();
    assert_eq!(sort_keys(&**table, all_rows()).await, "a b");
    let written = sort_keys(&**table, KeyRange::all("many")).await;
    assert_eq!(written.split(' ').count(), MAX_ITEMS + 1);

    let steps = vec![vec![put("a").when(Condition::Absent)], vec![put("c")]];
    assert!(matches!(table.write_in_order(steps).await, Err(Error::Conflict)));
    let mixed_step = vec![put("d").when(Condition::Absent), put("e")];
    assert!(matches!(table.write_in_order(vec![mixed_step]).await, Err(Error::Limit(_))));
    assert_eq!(sort_keys(&**table, all_rows()).await, "a b");
}

pub async fn one_of_many_racing_writers_wins(Backend { table, .. }: &Backend) {
    for round in 0..10 {
        let claim = |writer: u8| {
            let mut writes = vec![Write::put(key(round), vec![writer]).when(Condition::Absent)];
            // On DynamoDB a single write and a transaction are different calls.
            if round % 2 == 0 {
                writes.push(put("another row"));
            }
            table.transact(writes)
        };
        let results = join_all((0..8).map(claim)).await;

        let winners: Vec<u8> = (0..8).filter(|&writer| results[writer as usize].is_ok()).collect();
        let row = table.get(&key(round)).await.unwrap().unwrap();
        assert_eq!(winners, row.value, "{results:?}");
    }
}

pub async fn counters_add_up_inside_transactions(Backend { table, .. }: &Backend) {
    let counters = |up, down| Counters::from([("up".into(), up), ("down".into(), down)]);
    // Two transactions race for each of ten rows, so ten of the twenty additions are applied.
    let transactions = (0..20).map(|number| {
        let claim = put(number % 10).when(Condition::Absent);
        table.transact(vec![claim, Write::add(key("counts"), counters(2, -1))])
    });
    join_all(transactions).await;

    let row = table.get(&key("counts")).await.unwrap().unwrap();
    assert_eq!(row.counters, counters(20, -10));
}

pub async fn an_expired_row_is_absent_everywhere(Backend { table, clock, .. }: &Backend) {
    let expires_at = clock.now() + HOUR;
    let mut writes: Vec<_> = (10..60).map(|number| put(number).expiring_at(expires_at)).collect();
    let as_written = writes[0].postcondition();
    writes.push(put("kept"));
    table.write_many(writes).await.unwrap();
    assert!(table.get(&key(10)).await.unwrap().is_some());

    clock.advance(HOUR);
    assert_eq!(table.get(&key(10)).await.unwrap(), None);
    assert_eq!(table.get_many(&[key(11)]).await.unwrap(), []);
    assert_eq!(sort_keys(&**table, all_rows().limit(2)).await, "kept");
    assert!(is_conflict(&**table, vec![put(10).when(as_written)]).await);

    table.transact(vec![put(10).when(Condition::Absent)]).await.unwrap();
    table.sweep(1_000).await.unwrap();
    assert_eq!(sort_keys(&**table, all_rows()).await, "10 kept");
}

pub async fn a_waiter_wakes_on_a_change(Backend { table, .. }: &Backend) {
    let watched = key("a");
    let timeout = Duration::from_millis(200);
    let started_at = Instant::now();
    table.wait_for_change(&watched, Condition::Absent, timeout).await.unwrap();
    assert!(started_at.elapsed() >= timeout, "nothing has changed yet");

    let wait_until_present = async || {
        let waiting = table.wait_for_change(&watched, Condition::Absent, HOUR);
        tokio::time::timeout(WAIT_TIMEOUT, waiting).await.expect("the row has changed").unwrap();
    };
    let ((), written) = tokio::join!(wait_until_present(), table.transact(vec![put("a")]));
    written.unwrap();
    // A change from before the call counts too.
    wait_until_present().await;
}

pub async fn limits_are_refused_and_their_edges_allowed(Backend { table, .. }: &Backend) {
    let put_bytes = |bytes| Write::put(key("a"), vec![0; bytes]);
    for (fault, writes) in [
        ("too many rows", (0..=MAX_ITEMS).map(put).collect()),
        ("a row twice", vec![put("a"), put("a")]),
        ("too large with its key", vec![put_bytes(MAX_ITEM_BYTES)]),
        ("an empty key", vec![put("")]),
        ("too long a key", vec![put("a".repeat(1_025))]),
    ] {
        assert!(matches!(table.transact(writes.clone()).await, Err(Error::Limit(_))), "{fault}");
        assert!(matches!(table.write_many(writes).await, Err(Error::Limit(_))), "{fault}");
    }
    let conditional = vec![put("a").when(Condition::Absent)];
    assert!(matches!(table.write_many(conditional).await, Err(Error::Limit(_))));

    let key_bytes = PARTITION.len() + "a".len();
    let mut at_the_limits: Vec<_> = (1..MAX_ITEMS).map(put).collect();
    at_the_limits.push(put_bytes(MAX_ITEM_BYTES - key_bytes));
    table.transact(at_the_limits).await.unwrap();
}

pub async fn a_scan_gives_each_row_once_with_its_expiry(Backend { table, clock, .. }: &Backend) {
    let expires_at = clock.now() + HOUR;
    let key_of = |number: usize| Key::new(format!("p{}", number % 7), number);
    let mut keys: Vec<Key> = (0..SCAN_PAGE_ROWS + 100).map(key_of).collect();
    for batch in keys.chunks(MAX_ITEMS) {
        let put = |key: &Key| Write::put(key.clone(), b"value".into()).expiring_at(expires_at);
        table.write_many(batch.iter().map(put).collect()).await.unwrap();
    }
    clock.advance(HOUR * 2);

    let mut found = Vec::new();
    let mut after = None;
    loop {
        let page = table.scan(after.as_ref()).await.unwrap();
        assert!(page.rows.len() <= SCAN_PAGE_ROWS);
        for row in page.rows {
            assert_eq!(row.expires_at.unwrap().seconds(), expires_at.seconds());
            found.push(row.key);
        }
        let Some(last_key) = page.last_key else { break };
        // Erasure deletes rows as it goes, so a scan must continue after a key that has gone.
        table.write_many(vec![Write::delete(last_key.clone())]).await.unwrap();
        after = Some(last_key);
    }
    found.sort();
    keys.sort();
    assert_eq!(found, keys);
}
