use bellhook_aws::{Secrets, lambda, metrics};
use bellhook_outbound::Outbound;
use bellhook_poller::{Poller, Tenure};
use bellhook_store::metrics::POLLER_LAG;

fn main() -> lambda::Exit {
    lambda::on_timer(Secrets::EncryptionKey, async |store, budget| {
        Poller::new(Outbound::new(store.settings()), store.clone(), Tenure::UntilNextRun)
            .run(budget)
            .await?;
        metrics::emit(
            store,
            store.poller_lag().await?.map(|lag| (POLLER_LAG, lag.as_secs())).into_iter().collect(),
        );
        Ok(())
    })
}
