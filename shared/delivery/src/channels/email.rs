//! Email, through the operator's mail server or Amazon SES. The message function holds both clients.

use bellhook_model::json::Json;
use bellhook_model::key::Scope;
use bellhook_model::subscription::Method;
use bellhook_model::text::{one_line, shorten};
use bellhook_model::{Event, Invalid};
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, MultiPart};
use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::response::{Response, Severity};
use lettre::{Address, Message};
use serde::Serialize;
use serde_json::json;

use super::common::aws;
use super::common::channel::{AddressRules, Channel};
use super::common::scheduled::{
    check_length, check_nothing_is_dropped, message_text, string_field,
};
use crate::destination::Destination;
use crate::markup::Markup;
use crate::summary::Summary;
use crate::template::Template;
use crate::transport::{AttemptResult, Content, Payload, Verdict};

pub static CHANNEL: Channel = Channel {
    scope: Some(Scope::Email),
    address_placeholder: "ADDRESS",
    check_address,
    show_address: str::to_owned,
    service: None,
    is_signed: false,
    takes_batches: false,
    markup: Some(Markup::PlainText),
    preview,
    check_scheduled,
    http_transport: None,
};

const MAX_SUBJECT_LENGTH: usize = 200;

/// A character takes up to four bytes in UTF-8.
const MAX_SUBJECT_BYTES: usize = 4 * MAX_SUBJECT_LENGTH;

/// A subject that is taken from the text is cut to the line length that RFC 5322 recommends.
const DERIVED_SUBJECT_LENGTH: usize = 78;

const UNSUPPORTED_FIELDS: &[&str] =
    &["from", "to", "cc", "bcc", "attachments", "reply_to", "replyTo"];

// The address

fn check_address(text: &str, rules: &AddressRules<'_>) -> Result<String, String> {
    if rules.settings.email_from.is_none() {
        let settings = "BELLHOOK_EMAIL_FROM, and BELLHOOK_SMTP_URL unless SES is to send it";
        return Err(rules.not_set_up(settings));
    }
    match text.trim_start_matches("mailto:").parse::<Mailbox>() {
        Ok(mailbox) if mailbox.email.user().is_ascii() => Ok(mailbox.email.to_string()),
        _ => Err("must be one email address, such as ops@example.com".into()),
    }
}

// The message

#[derive(Serialize)]
struct Email {
    subject: String,
    text: String,
    /// Only a scheduled notification can have HTML. An event is always sent as plain text.
    #[serde(skip_serializing_if = "Option::is_none")]
    html: Option<String>,
}

pub fn compose(from: &Mailbox, to: &Destination, payload: Payload<'_>) -> Result<Message, Invalid> {
    let email = match payload.content {
        Content::Event(logged) => event_email(to.template.as_ref(), &logged.event)?,
        Content::Scheduled(scheduled) => scheduled_email(scheduled.payload.view())?,
    };
    let Ok(recipient) = to.address.expose().parse::<Address>() else {
        return Err(Invalid::new("recipient", "is not an email address"));
    };
    // A repeat has the same id, which lets a mail program show it once.
    let message_id = format!("<{}@{}>", payload.id, from.email.domain());
    let builder = Message::builder()
        .from(from.clone())
        .to(recipient.into())
        .message_id(Some(message_id))
        .subject(one_line(&shorten(&email.subject, MAX_SUBJECT_LENGTH)));
    let message = match email.html {
        Some(html) => builder.multipart(MultiPart::alternative_plain_html(email.text, html)),
        None => builder.header(ContentType::TEXT_PLAIN).body(email.text),
    };
    message.map_err(|error| Invalid::new("", error.to_string()))
}

fn preview(template: Option<&Template>, event: &Event) -> Result<String, Invalid> {
    let email = event_email(template, event)?;
    Ok(json!(email).to_string())
}

fn event_email(template: Option<&Template>, event: &Event) -> Result<Email, Invalid> {
    if let Some(template) = template {
        // The first line is the subject. A single line is the text as well.
        let rendered = template.render(event)?;
        let (subject, text) = rendered.split_once('\n').unwrap_or((&rendered, &rendered));
        return Ok(Email { subject: subject.trim().into(), text: text.trim().into(), html: None });
    }
    let summary = Summary::as_plain_text(event);
    let mut lines = summary.lines();
    if let Some(time) = summary.time {
        lines.push(format!("Time: {time}"));
    }
    lines.push(format!("Event: {}", event.id()));
    Ok(Email { subject: summary.title, text: lines.join("\n"), html: None })
}

fn check_scheduled(payload: Json<'_>) -> Result<(), Invalid> {
    scheduled_email(payload)?;
    check_nothing_is_dropped(payload, Method::Email, UNSUPPORTED_FIELDS)
}

fn scheduled_email(payload: Json<'_>) -> Result<Email, Invalid> {
    let Some(text) = message_text(payload)? else {
        return Err(Invalid::new("", "email needs `text`, and may have `subject` and `html`"));
    };
    let subject = match string_field(payload, "subject")? {
        Some(subject) => {
            Invalid::check_label("subject", &subject, MAX_SUBJECT_BYTES)?;
            check_length("subject", &subject, MAX_SUBJECT_LENGTH)?;
            subject
        }
        None => {
            let first_line = text.trim().lines().next().unwrap_or_default();
            shorten(first_line, DERIVED_SUBJECT_LENGTH).into()
        }
    };
    let html = string_field(payload, "html")?;
    Ok(Email { subject, text, html })
}

// The answers

/// SES answers before it tries the mailbox, so its errors are never the recipient's fault.
pub fn read_ses_error(code: Option<&str>, message: &str) -> AttemptResult {
    aws::read_account_error(code, message)
}

/// Reads a mail server's positive reply to the content. Only 2xx means that it was accepted.
pub fn read_smtp_reply(response: &Response) -> AttemptResult {
    let code = response.code();
    let verdict = match code.severity {
        Severity::PositiveCompletion => Verdict::Accepted,
        _ => Verdict::OperatorFault(format!("the mail server: unexpected reply {code}")),
    };
    let lines: Vec<_> = response.message().collect();
    AttemptResult { status: Some(code.into()), response: lines.join(" "), ..verdict.into() }
}

/// Reads an error that came before the mail server was told the recipient or the content.
pub fn read_smtp_setup_error(error: &SmtpError) -> AttemptResult {
    failed_attempt(error, Fault::Operator)
}

/// Reads an error in answer to the recipient or the content.
pub fn read_smtp_error(error: &SmtpError, recipient: &str) -> AttemptResult {
    let Some(code) = error.status() else { return failed_attempt(error, Fault::Operator) };
    let reply = std::error::Error::source(error).map(ToString::to_string).unwrap_or_default();
    // A reply may quote the address, which could hold any of the words that we look for.
    let reply = reply.replace(recipient, "").to_lowercase();
    failed_attempt(error, find_fault(code.into(), &reply))
}

/// Whose fault a mail server's refusal is.
enum Fault {
    Operator,
    Recipient,
    Message,
}

fn failed_attempt(error: &SmtpError, fault: Fault) -> AttemptResult {
    let reason = format!("the mail server: {error}");
    let verdict = match fault {
        Fault::Operator => Verdict::OperatorFault(reason),
        _ if error.is_transient() => Verdict::retry(reason),
        Fault::Recipient => Verdict::AddressRefused(reason),
        Fault::Message => Verdict::MessageRefused(reason),
    };
    AttemptResult { status: error.status().map(u16::from), ..verdict.into() }
}

const CONTENT_WORDS: &[&str] = &["content", "malware", "spam", "virus"];

/// A reply that has a word beginning with one of these is about the operator's account or server.
const OPERATOR_WORDS: &[&str] = &[
    "auth",
    "blacklist",
    "block",
    "ehlo",
    "from",
    "helo",
    "limit",
    "quota",
    "relay",
    "sender",
    "sending",
    "suspend",
    "verif",
];

/// Servers use the same few codes for a missing mailbox, unwanted content and a sender that may
/// not send. In doubt the operator is blamed, because only then is the email tried again.
fn find_fault(code: u16, reply: &str) -> Fault {
    let words: Vec<_> = reply.split(|character: char| !character.is_alphabetic()).collect();
    let blames_content = code >= 550 && words.iter().any(|word| CONTENT_WORDS.contains(word));
    let blames_operator =
        words.iter().any(|word| OPERATOR_WORDS.iter().any(|start| word.starts_with(start)));
    let is_mailbox_code = matches!(code, 550 | 551 | 553);
    let is_too_large = code == 552;
    match enhanced_code(reply) {
        // Microsoft 365 gives a mailbox code when the sender's mailbox is full or over its quota.
        Some((2, _)) if words.contains(&"submission") => Fault::Operator,
        // These are about the address or the mailbox. X.1.7 and X.1.8 are about the sender's.
        Some((1, 1..=4 | 6 | 10) | (2, 1 | 2)) => Fault::Recipient,
        // These are about the size or the content.
        Some((2, 3) | (3, 4) | (6, _)) => Fault::Message,
        Some((0 | 7, _)) | None if blames_content => Fault::Message,
        None if is_too_large => Fault::Message,
        // X.0.0, X.1.0 and X.5.0 say no more than the plain code does.
        Some((0 | 1 | 5, 0)) | None if is_mailbox_code && !blames_operator => Fault::Recipient,
        _ => Fault::Operator,
    }
}

/// Returns the subject and detail of an RFC 3463 code, such as `5.1.1`, at the start of the reply.
fn enhanced_code(reply: &str) -> Option<(u16, u16)> {
    let first_word = reply.split_whitespace().next()?;
    let numbers: Vec<_> = first_word.split('.').collect();
    let ["4" | "5", subject, detail] = numbers[..] else { return None };
    Some((subject.parse().ok()?, detail.parse().ok()?))
}
