use bellhook_aws::{Secrets, lambda};

fn main() -> lambda::Exit {
    lambda::on_timer(Secrets::None, async |store, budget| {
        bellhook_archive::run(store, &budget).await
    })
}
