//! `bellhook users`: creates, names, lists, searches and erases users.

use anyhow::Result;
use bellhook_api::types::{NewPortalLink, PortalLink, UserPage, UserView};
use clap::Subcommand;

use super::erase::EraseUser;
use super::names;
use super::paging::Paging;
use crate::body::Body;
use crate::given_user::GivenUser;
use crate::options::GlobalOptions;
use crate::output::{Column, Table, or_blank, print_escaped};

const USERS: Table<UserView> = Table {
    columns: &[
        Column::new("ID", |user| user.user_id.to_string()),
        Column::new("NAME", |user| or_blank(user.name.as_ref())),
        Column::new("EVENTS", |user| user.events.to_string()),
        Column::new("SUBSCRIPTIONS", |user| user.active_subscriptions.to_string()),
        Column::new("NOTE", |user| or_blank(user.is_unknown.then_some("unknown; is it a typo?"))),
    ],
    if_empty: "There are no such users.",
};

#[derive(Subcommand)]
pub enum Users {
    /// Create a user, or change the fields that are given
    #[command(after_help = "Example:
  bellhook users set acme --name 'Acme Corporation' --metadata '{\"plan\":\"pro\"}'")]
    Set {
        /// The user's id, or name/NAME
        #[arg(value_name = "USER")]
        id: GivenUser,
        /// A name to show and to search by
        #[arg(long)]
        name: Option<String>,
        /// Any JSON object, which only the admin sees
        #[arg(long, value_name = "JSON")]
        metadata: Option<String>,
    },
    /// Show one
    Show {
        /// The user's id, or name/NAME
        #[arg(value_name = "USER")]
        id: GivenUser,
    },
    /// Erase one, with everything of theirs; this cannot be undone
    Delete(EraseUser),
    /// List or search them
    List {
        /// The start of an id, or of a word in a name
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        /// Only those who have events, and no record, subscription or source
        #[arg(long, conflicts_with = "search")]
        unknown: bool,
        #[command(flatten)]
        paging: Paging,
    },
    /// Print a link to a user's portal, where they manage their own webhooks
    PortalLink {
        /// The user's id, or name/NAME
        #[arg(value_name = "USER")]
        id: GivenUser,
        /// How long the link works, from 60 to 86400 [default: 3600]
        #[arg(long, value_name = "SECONDS")]
        expires_in: Option<u64>,
    },
}

impl Users {
    pub async fn run(self, options: &GlobalOptions) -> Result<()> {
        let client = options.client()?;
        let output = options.output();
        match self {
            Self::Set { id, name, metadata } => {
                let id = names::user_id(options, id).await?;
                let path = ["users", id.as_str()];
                let body =
                    Body::new().with("name", name).with_json("metadata", metadata.as_deref())?;
                output.show_fields(client.patch_or_create(&path, body).await?).await
            }
            Self::Show { id } => {
                let id = names::user_id(options, id).await?;
                output.show_fields(client.get(&["users", id.as_str()])).await
            }
            Self::Delete(erase) => erase.run(options).await,
            Self::PortalLink { id, expires_in } => {
                let id = names::user_id(options, id).await?;
                let body = NewPortalLink { expires_in_seconds: expires_in };
                let request = client.post(&["users", id.as_str(), "portal_link"], body);
                output.show(request, |link: PortalLink| print_escaped(link.url)).await
            }
            Self::List { search, unknown, paging } => {
                let request = paging
                    .apply(client.get(&["users"]))
                    .optional_query("search", search)
                    .query("unknown", unknown);
                let print = |page: UserPage| USERS.print_page(&page.users, page.next_cursor);
                output.show(request, print).await
            }
        }
    }
}
