//! Where something goes and how, with its secrets opened.

use bellhook_model::scheduled::Scheduled;
use bellhook_model::signing::Signer;
use bellhook_model::subscription::{Address, Method, PayloadFormat, RetiringSecret};
use bellhook_model::text::{redact, shorten};
use bellhook_model::{Sealed, Secret, Subscription, SubscriptionId, Timestamp, UserId};
use bellhook_store::{Error, Result, Store};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::template::Template;

/// How much of a receiver's answer is kept, in code points.
const EXCERPT_LENGTH: usize = 500;

pub struct Destination {
    pub user: UserId,
    pub method: Method,
    pub address: Secret,
    /// The address again, if it is a URL.
    pub url: Option<Url>,
    pub by_admin: bool,
    pub subscription_id: Option<SubscriptionId>,
    pub rate_limit_per_minute: Option<u32>,
    pub payload_format: PayloadFormat,
    pub template: Option<Template>,
    pub headers: HeaderMap,
    pub signer: Option<Signer>,
    pub retiring_signer: Option<(Signer, Timestamp)>,
    pub peer: Option<PeerRoute>,
    /// Whatever must not come back to us in an answer, and from there into the records.
    secrets: Vec<String>,
}

/// The parts of the peer-sync envelope that are the same for every event.
pub struct PeerRoute {
    pub sender_id: String,
    pub sender_url: String,
    pub target_user_id: String,
}

impl Destination {
    fn new(store: &Store, user: &UserId, method: Method, address: &Address) -> Result<Self> {
        let opened = store.vault().open(user, &address.sealed)?;
        let hidden = opened.expose().split(['/', '?']).filter(|part| !address.shown.contains(part));
        Ok(Self {
            secrets: hidden.map(String::from).collect(),
            ..Self::plain(user.clone(), method, opened.clone(), address.by_admin)
        })
    }

    /// With no signature, template or limit.
    pub fn plain(user: UserId, method: Method, address: Secret, by_admin: bool) -> Self {
        Self {
            user,
            method,
            url: address.expose().parse().ok(),
            address,
            by_admin,
            subscription_id: None,
            rate_limit_per_minute: None,
            payload_format: PayloadFormat::default(),
            template: None,
            headers: HeaderMap::new(),
            signer: None,
            retiring_signer: None,
            peer: None,
            secrets: Vec::new(),
        }
    }

    /// `address` and `secret` are the subscription's own, or else its peer's.
    pub(crate) fn of_subscription(
        store: &Store,
        subscription: &Subscription,
        address: &Address,
        secret: Option<&Sealed>,
    ) -> Result<Self> {
        let user = &subscription.user_id;
        let template = subscription
            .template
            .as_deref()
            .map(|source| Template::new(source, subscription.method));
        let mut destination = Self {
            subscription_id: Some(subscription.id),
            rate_limit_per_minute: subscription.rate_limit_per_minute,
            payload_format: subscription.payload_format,
            template: template
                .transpose()
                .map_err(|invalid| Error::Unreadable(invalid.to_string()))?,
            ..Self::new(store, user, subscription.method, address)?
        };
        for (name, sealed) in &subscription.headers {
            let value = store.vault().open(user, sealed)?;
            let header =
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.expose()).ok());
            destination.headers.extend(header);
            // An answer may quote a token without the scheme before it.
            destination.secrets.extend(
                std::iter::once(value.expose()).chain(value.expose().split(' ')).map(String::from),
            );
        }
        destination.sign_with(store, secret, subscription.retiring_secret.as_ref())
    }

    pub(crate) async fn of_scheduled(store: &Store, scheduled: &Scheduled) -> Result<Self> {
        let Scheduled { user_id, method, address, .. } = scheduled;
        let signing = if *method == Method::Webhook { store.signing(user_id).await? } else { None };
        let (secret, retiring) = signing.map(|signing| (signing.secret, signing.retiring)).unzip();
        Self::new(store, user_id, *method, address)?.sign_with(
            store,
            secret.as_ref(),
            retiring.flatten().as_ref(),
        )
    }

    fn sign_with(
        mut self,
        store: &Store,
        secret: Option<&Sealed>,
        retiring: Option<&RetiringSecret>,
    ) -> Result<Self> {
        let mut signer = |sealed| {
            let secret = store.vault().open(&self.user, sealed)?;
            self.secrets.push(secret.expose().into());
            Signer::new(&secret)
                .map_err(|error| Error::Unreadable(format!("a secret that {error}")))
        };
        self.signer = secret.map(&mut signer).transpose()?;
        self.retiring_signer =
            retiring.map(|old| Ok::<_, Error>((signer(&old.secret)?, old.until))).transpose()?;
        Ok(self)
    }

    pub(crate) fn web_address(&self) -> Url {
        self.url.clone().expect("the address of an HTTP channel was checked to be a URL")
    }

    /// The start of what the receiver said, safe to store and to show.
    pub(crate) fn excerpt(&self, text: &str) -> String {
        shorten(redact(text, self.secrets.iter().map(String::as_str)).trim(), EXCERPT_LENGTH).into()
    }
}
