use bellhook_aws::{Secrets, lambda};
use bellhook_outbound::Outbound;
use bellhook_poller::{Poller, Tenure};

fn main() -> lambda::Exit {
    lambda::on_timer(Secrets::EncryptionKey, async |store, budget| {
        Poller::new(Outbound::new(store.settings()), store.clone(), Tenure::UntilNextRun)
            .run(budget)
            .await
    })
}
