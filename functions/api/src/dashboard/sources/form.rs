//! The forms that create and edit a source. `assets/sources.js` builds their bodies.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::State;
use bellhook_core::Environment;
use bellhook_core::lists::ListRepo;
use bellhook_core::sources::SourceRepo;
use bellhook_model::SourceId;
use bellhook_model::source::MOVEMENT_NAMES;
use bellhook_model::text::HIDDEN;
use bellhook_stellar::Network;
use bellhook_web::{ApiResult, Caller, Json, Manager, Path};

use super::source_title;
use crate::dashboard::context::PageContext;
use crate::dashboard::format::Format;
use crate::dashboard::response::{PageResult, render};
use crate::lists::{ListView, list_lists};
use crate::sources::manage::get_source;
use crate::sources::rpcs::may_reuse_rpc;
use crate::sources::view::{SourceView, SourceViews};

const MAX_LISTS_OFFERED: usize = 1_000;
const MAX_TITLE_LENGTH: usize = 40;

#[derive(Template)]
#[template(path = "sources/new.html")]
struct NewSourceTemplate {
    context: PageContext,
    /// `contract`, `factory`, `account` or `list`.
    kind: &'static str,
    lists: Vec<ListView>,
    rpcs_in_use: Vec<RpcInUse>,
    rpc_hint: &'static str,
}

/// The main RPC of an existing source, which a new one can use too.
struct RpcInUse {
    source_id: SourceId,
    label: String,
}

/// Returns each RPC once, although several sources may share it.
async fn rpcs_in_use(source_repo: &SourceRepo, caller: &Caller) -> ApiResult<Vec<RpcInUse>> {
    let mut sources = source_repo.all(Some(&caller.user)).await?;
    sources.retain(|source| may_reuse_rpc(caller, source));
    sources.sort_by_key(|source| source.created_at);

    let mut seen = BTreeSet::new();
    let mut rpcs = Vec::new();
    for source in &sources {
        let url = &source.rpcs[0].shown;
        let network = Network::label(&source.passphrase);
        if seen.insert((url, network)) {
            let title = source_title(source.name.as_deref(), &source.target);
            let label = format!("As for {}: {url} on {network}", title.truncated(MAX_TITLE_LENGTH));
            rpcs.push(RpcInUse { source_id: source.id, label });
        }
    }
    Ok(rpcs)
}

pub async fn new(
    list_repo: State<ListRepo>,
    State(source_repo): State<SourceRepo>,
    State(env): State<Environment>,
    context: PageContext,
) -> PageResult {
    context.access::<Manager>()?;
    let kind = match context.parameter("kind") {
        "factory" => "factory",
        "account" => "account",
        "list" => "list",
        _ => "contract",
    };
    let mut lists = Vec::new();
    if kind == "list" {
        let paging = context.paging(MAX_LISTS_OFFERED);
        let Json(page) = list_lists(list_repo, context.access()?, paging).await?;
        lists = page.lists;
    }
    let rpcs_in_use = rpcs_in_use(&source_repo, &context.caller).await?;
    let rpc_hint = match Network::Mainnet.default_rpc(env.settings()) {
        Some(_) => "Leave it empty to use the network’s default.",
        None => "Mainnet needs one, from any RPC provider. Testnet has a default.",
    };
    Ok(render(&NewSourceTemplate { context, kind, lists, rpcs_in_use, rpc_hint }))
}

#[derive(Template)]
#[template(path = "sources/edit.html")]
struct EditSourceTemplate {
    context: PageContext,
    source: SourceView,
}

impl EditSourceTemplate {
    fn is_kept(&self, name: &str) -> bool {
        self.source.events.iter().flatten().any(|kept| kept == name)
    }

    /// One line for each header. The API keeps the value of a header that comes back hidden.
    fn header_lines(&self) -> String {
        self.source.header_names.iter().map(|name| format!("{name}: {HIDDEN}\n")).collect()
    }

    fn field_name_lines(&self) -> String {
        let mut lines = String::new();
        for (event, fields) in self.source.field_names.iter() {
            if fields.is_empty() {
                lines += &format!("{event}\n");
            }
            for (field, path) in fields {
                lines += &format!("{event}.{field} = {path}\n");
            }
        }
        lines
    }
}

impl SourceView {
    /// The event names that the form can offer without asking the RPC for a spec.
    pub(super) fn known_event_names(&self) -> BTreeSet<&str> {
        if self.target().is_accounts() {
            return MOVEMENT_NAMES.into();
        }
        let kept = self.events.iter().flatten().map(String::as_str);
        kept.chain(self.names_and_actions_seen()).collect()
    }
}

pub async fn edit(
    source_repo: State<SourceRepo>,
    source_views: State<SourceViews>,
    context: PageContext,
    id: Path<SourceId>,
) -> PageResult {
    context.access::<Manager>()?;
    let Json(source) = get_source(source_repo, source_views, context.access()?, id).await?;
    Ok(render(&EditSourceTemplate { context, source }))
}
