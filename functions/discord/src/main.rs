use bellhook_aws::{Secrets, lambda};
use bellhook_outbound::Outbound;

fn main() -> lambda::Exit {
    lambda::consume(Secrets::EncryptionKey, async |store| {
        let outbound = Outbound::new(store.settings());
        Ok(bellhook_discord::courier(store, outbound))
    })
}
