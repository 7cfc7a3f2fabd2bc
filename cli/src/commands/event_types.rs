//! `bellhook event-types`: keeps the catalogue of event types.

use anyhow::Result;
use bellhook_api::types::EventTypePage;
use bellhook_model::event_type::EventType;
use clap::{Args, Subcommand};

use super::paging::Paging;
use crate::body::Body;
use crate::options::GlobalOptions;
use crate::output::{Column, Table, or_blank};

const EVENT_TYPES: Table<EventType> = Table {
    columns: &[
        Column::new("NAME", |event_type| event_type.name.clone()),
        Column::new("EXAMPLE", |event_type| or_blank(event_type.example.as_ref().and(Some("yes")))),
        Column::new("SCHEMA", |event_type| or_blank(event_type.schema.as_ref().and(Some("yes")))),
        Column::new("DESCRIPTION", |event_type| or_blank(event_type.description.as_ref())),
    ],
    if_empty: "The catalogue is empty. Add to it with `bellhook event-types set`.",
};

#[derive(Subcommand)]
pub enum EventTypes {
    /// Add an event type, or change the fields that are given; needs the admin key
    #[command(after_help = "Example:
  bellhook event-types set order.paid --description 'An order was paid' \\
    --example '{\"total\": 42}' --schema \"$(cat order.schema.json)\"")]
    Set {
        /// The event type, such as order.paid
        name: String,
        #[command(flatten)]
        fields: EventTypeOptions,
    },
    /// Show one
    Show {
        /// The event type, such as order.paid
        name: String,
    },
    /// List them
    List(Paging),
    /// Take one out of the catalogue; its events go on working
    Delete {
        /// The event type, such as order.paid
        name: String,
    },
}

#[derive(Args)]
pub struct EventTypeOptions {
    /// What an event of this type means
    #[arg(long)]
    description: Option<String>,
    /// An example of the event's data
    #[arg(long, value_name = "JSON")]
    example: Option<String>,
    /// A JSON Schema that the event's data must fit; `null` removes it
    #[arg(long, value_name = "JSON")]
    schema: Option<String>,
}

impl EventTypeOptions {
    fn body(self) -> Result<Body> {
        Ok(Body::new()
            .with("description", self.description)
            .with_json("example", self.example.as_deref())?
            .with_json("schema", self.schema.as_deref())?)
    }
}

impl EventTypes {
    pub async fn run(self, options: &GlobalOptions) -> Result<()> {
        let client = options.client()?;
        let output = options.output();
        match self {
            Self::Set { name, fields } => {
                let path = ["event_types", name.as_str()];
                output.show_fields(client.patch_or_create(&path, fields.body()?).await?).await
            }
            Self::Show { name } => output.show_fields(client.get(&["event_types", &name])).await,
            Self::List(paging) => {
                let request = paging.apply(client.get(&["event_types"]));
                let print = |page: EventTypePage| {
                    EVENT_TYPES.print_page(&page.event_types, page.next_cursor)
                };
                output.show(request, print).await
            }
            Self::Delete { name } => {
                output.confirm(client.delete(&["event_types", &name]), "Deleted.").await
            }
        }
    }
}
