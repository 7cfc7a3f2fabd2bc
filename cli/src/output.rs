//! Tables for people, and JSON for scripts. Nothing that a user wrote can drive the terminal.

use std::fmt::Display;
use std::io::Write;

use anyhow::Result;
use bellhook_delivery::Summary;
use bellhook_model::Event;
use bellhook_model::text::{one_line, shorten};
use comfy_table::Table;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use crate::client::Call;

/// A heading, and the JSON pointers to try for its value, with `|` between.
pub type Column = (&'static str, &'static str);

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

/// Goes to standard error, so that what a script reads stays clean.
pub fn note(text: impl Display) {
    _ = writeln!(std::io::stderr(), "{}", one_line(&text.to_string()));
}

/// Drawn only at a terminal.
pub fn progress(length: u64, what: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(&format!("{{wide_bar}} {{pos}}/{{len}} {what} ({{eta}})"));
    ProgressBar::new(length).with_style(style.expect("the template is ours"))
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => one_line(text).into(),
        Value::Array(items) if !items.iter().any(Value::is_object) => {
            items.iter().map(plain).collect::<Vec<_>>().join(", ")
        }
        other => one_line(&other.to_string()).into(),
    }
}

fn borderless() -> Table {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table
}

pub fn table(rows: &[Value], columns: &[Column]) -> Result<()> {
    let mut table = borderless();
    table.set_header(columns.iter().map(|(heading, _)| heading));
    for row in rows {
        let cell = |(_, pointers): &Column| {
            pointers
                .split('|')
                .filter_map(|pointer| row.pointer(pointer))
                .map(plain)
                .find(|text| !text.is_empty())
        };
        table.add_row(
            columns
                .iter()
                .map(|column| shorten(&cell(column).unwrap_or_default(), 70).into_owned()),
        );
    }
    print(table.trim_fmt())
}

pub fn event_line(event: &Event) -> String {
    let Summary { title, facts, time, .. } = Summary::of(event);
    let facts =
        facts.iter().filter(|(label, _)| !matches!(label.as_str(), "Contract" | "Transaction"));
    let facts: Vec<_> = facts
        .map(|(label, value)| format!("{}={}", label.to_lowercase(), shorten(value, 60)))
        .collect();
    one_line(&format!(
        "{}  {title}  {}  id={}",
        time.unwrap_or_default(),
        facts.join(" "),
        event.id()
    ))
    .into()
}

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// The answer as it came, or else as `describe` puts it.
    pub async fn show(
        self,
        call: Call<'_>,
        describe: impl FnOnce(&Value) -> Result<()>,
    ) -> Result<Value> {
        let (text, value) = call.text_and_value().await?;
        if self.is_json { print(text) } else { describe(&value) }.map(|()| value)
    }

    pub async fn say(self, call: Call<'_>, words: &str) -> Result<()> {
        self.show(call, |_| print(words)).await.map(drop)
    }

    /// A line for each field that has a value.
    pub async fn record(self, call: Call<'_>) -> Result<()> {
        let describe = |value: &Value| {
            let mut table = borderless();
            let top = value.as_object().into_iter().flatten();
            let fields = top.flat_map(|field| {
                match field.1.as_object().filter(|_| field.0 == "subscription") {
                    Some(inner) => inner.iter().collect(),
                    None => vec![field],
                }
            });
            table.add_rows(
                fields
                    .map(|(name, value)| [name.clone(), plain(value)])
                    .filter(|[_, text]| !text.is_empty()),
            );
            print(table.trim_fmt())
        };
        self.show(call, describe).await.map(drop)
    }

    pub async fn list(
        self,
        call: Call<'_>,
        field: &str,
        columns: &[Column],
        if_empty: &str,
    ) -> Result<()> {
        self.page(call, field, columns, if_empty).await.map(drop)
    }

    pub async fn page(
        self,
        call: Call<'_>,
        field: &str,
        columns: &[Column],
        if_empty: &str,
    ) -> Result<Value> {
        let describe = |page: &Value| {
            match page[field].as_array().filter(|rows| !rows.is_empty()) {
                Some(rows) => table(rows, columns)?,
                None => note(if_empty),
            }
            page["next_cursor"]
                .as_str()
                .or(page["nextCursor"].as_str())
                .inspect(|cursor| note(format_args!("There may be more: add --cursor {cursor}")));
            Ok(())
        };
        self.show(call, describe).await
    }

    pub fn event(self, event: &Event) -> Result<()> {
        if self.is_json { print(event.text()) } else { print(event_line(event)) }
    }
}
