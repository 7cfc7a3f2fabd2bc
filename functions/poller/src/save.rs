//! Writing down how far a follower's sources have got. What cannot be saved now is saved after a
//! later round.

use std::collections::BTreeMap;
use std::time::Duration;

use bellhook_store::{Result, Store};
use futures_util::future::join_all;

use crate::watched::{Unsaved, Watched};

/// Only what is urgent is saved oftener than every `quiet_saves`.
pub async fn due(store: &Store, mut sources: Vec<&mut Watched>, epoch: u64, quiet_saves: Duration) {
    let now = store.now();
    let is_due = move |watched: &Watched, kind| {
        watched.unsaved == Some(kind)
            && (kind == Unsaved::Urgent || now.since(watched.saved_at) >= quiet_saves)
    };
    let mut results = Vec::new();
    for some in sources.chunks_mut(100) {
        let changed = some.iter_mut().filter(|watched| {
            is_due(watched, Unsaved::Urgent) || is_due(watched, Unsaved::Details)
        });
        let saves: Vec<_> = changed.map(|watched| whole(store, watched, epoch)).collect();
        results.extend(join_all(saves).await);
    }
    let mut by_user = BTreeMap::<_, Vec<_>>::new();
    for watched in sources {
        by_user.entry(watched.source.user_id.clone()).or_default().push(watched);
    }
    by_user.retain(|_, sources| sources.iter().any(|watched| is_due(watched, Unsaved::Place)));
    let saves: Vec<_> =
        by_user.into_values().map(|sources| places(store, sources, epoch)).collect();
    results.extend(join_all(saves).await);
    if let Some(error) = results.into_iter().find_map(Result::err) {
        tracing::warn!(%error, "a source's place could not be saved");
    }
}

async fn whole(store: &Store, watched: &mut Watched, epoch: u64) -> Result<()> {
    while let Some(notice) = watched.notices.first() {
        store.announce(notice.clone()).await?;
        watched.notices.remove(0);
    }
    store.save_progress(&watched.source, epoch).await?;
    (watched.unsaved, watched.saved_at) = (None, store.now());
    Ok(())
}

/// Of all of one user's sources, but those that have passed events or a gap which their own row
/// does not yet show.
async fn places(store: &Store, sources: Vec<&mut Watched>, epoch: u64) -> Result<()> {
    let quiet = sources.iter().filter(|watched| watched.unsaved < Some(Unsaved::Urgent));
    let (first, quiet): (_, Vec<_>) =
        (&sources[0].source, quiet.map(|watched| &watched.source).collect());
    store.save_places(&first.user_id, first.id, &quiet, epoch).await?;
    for watched in sources.into_iter().filter(|watched| watched.unsaved == Some(Unsaved::Place)) {
        (watched.unsaved, watched.saved_at) = (None, store.now());
    }
    Ok(())
}
