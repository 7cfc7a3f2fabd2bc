//! The index of a list misses no member, and all indexes share a limited amount of memory.

use bellhook_core::lists::{IndexMemory, MemberFinder, PossibleMember};
use bellhook_model::UserId;
use bellhook_tests::xdr::account;

use super::add_members;
use crate::prelude::*;

async fn members_among(finder: &mut MemberFinder, numbers: &[u32]) -> Vec<String> {
    let addresses: Vec<_> = numbers.iter().copied().map(account).collect();
    let candidates: Vec<_> = addresses.iter().map(|address| PossibleMember::new(address)).collect();
    finder.find(&candidates).await.unwrap()
}

/// Only an index can rule out a stranger while the members cannot be read.
async fn has_index(app: &App, finder: &mut MemberFinder) -> bool {
    app.faults.fail("read members/", Phase::Before, u32::MAX);
    let result = finder.find(&[PossibleMember::new("a stranger")]).await;
    app.faults.clear();
    result.is_ok()
}

#[tokio::test]
async fn a_list_without_room_for_an_index_misses_no_member_and_leaves_room_for_a_smaller_one() {
    let app = App::start().await;
    // The index of each large list takes 4,000 bytes, and that of the small one 2,000.
    let memory = IndexMemory::new(8_000);
    let mut finders = Vec::new();
    for (name, size) in [("first", 2_000), ("second", 2_000), ("small", 2)] {
        add_members(&app, name, 0..size).await;
        let mut finder =
            MemberFinder::new(&app.core.lists, &app.core.env, &memory, &UserId::global(), name);
        assert_eq!(members_among(&mut finder, &[1, 5_000]).await, [account(1)]);
        finders.push(finder);
    }
    for (finder, wanted) in finders.iter_mut().zip([true, false, true]) {
        assert_eq!(has_index(&app, finder).await, wanted);
    }

    let mut second = finders.remove(1);
    drop(finders);
    assert_eq!(members_among(&mut second, &[1, 5_000]).await, [account(1)]);
    assert!(has_index(&app, &mut second).await);
}

/// DynamoDB may show a list's header while the rest of its transaction is still being applied.
#[tokio::test]
async fn an_index_that_begins_during_an_addition_misses_none_of_its_members() {
    let app = App::start().await;
    add_members(&app, "late", 0..2).await;
    let file = rusqlite::Connection::open(app.folder.path().join("bellhook.db")).unwrap();
    let move_rows = |from: &str, to: &str| {
        file.execute("UPDATE rows SET partition = ?2 WHERE partition = ?1", [from, to]).unwrap()
    };
    let memory = IndexMemory::new(8_000);
    let mut finder =
        MemberFinder::new(&app.core.lists, &app.core.env, &memory, &UserId::global(), "late");

    assert_eq!(move_rows("members/global/late", "unapplied"), 2);
    assert!(members_among(&mut finder, &[1]).await.is_empty());
    move_rows("unapplied", "members/global/late");
    assert_eq!(members_among(&mut finder, &[1]).await, [account(1)]);
}

#[tokio::test]
async fn an_index_takes_no_addition_of_an_earlier_list_for_its_own() {
    let app = App::start().await;
    add_members(&app, "earlier", 10..12).await;
    app.clock.advance(SECOND);
    add_members(&app, "late", 0..2).await;
    let file = rusqlite::Connection::open(app.folder.path().join("bellhook.db")).unwrap();
    let move_rows = |from: &str, to: &str| {
        let sql = "UPDATE OR REPLACE rows SET partition = ?2 WHERE partition = ?1";
        assert!(file.execute(sql, [from, to]).unwrap() > 0);
    };
    let memory = IndexMemory::new(8_000);
    let mut finder =
        MemberFinder::new(&app.core.lists, &app.core.env, &memory, &UserId::global(), "late");

    // Only the header is applied, so the addition's key still has the row of a deleted list.
    move_rows("members/global/late", "unapplied members");
    move_rows("list-additions/global/late", "unapplied addition");
    move_rows("list-additions/global/earlier", "list-additions/global/late");
    assert!(members_among(&mut finder, &[1]).await.is_empty());

    move_rows("unapplied members", "members/global/late");
    move_rows("unapplied addition", "list-additions/global/late");
    assert_eq!(members_among(&mut finder, &[1]).await, [account(1)]);
}
