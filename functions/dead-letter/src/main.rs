use bellhook_aws::{Secrets, lambda};

fn main() -> lambda::Exit {
    lambda::consume(Secrets::None, async |store| Ok(bellhook_dead_letter::DeadLetters(store)))
}
