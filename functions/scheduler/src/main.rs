use bellhook_aws::{Secrets, lambda};

fn main() -> lambda::Exit {
    lambda::on_timer(Secrets::None, async |store, budget| {
        bellhook_scheduler::run(store, &budget).await
    })
}
