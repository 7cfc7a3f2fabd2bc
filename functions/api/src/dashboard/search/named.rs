//! Finds the subscriptions, sources and users that a search names.

use axum::extract::FromRef;
use bellhook_core::Result;
use bellhook_core::sources::SourceRepo;
use bellhook_core::users::UserRepo;
use bellhook_model::UserId;
use bellhook_model::user::MAX_NAME_BYTES;
use bellhook_web::Viewer;
use url::form_urlencoded::byte_serialize;

use crate::App;
use crate::dashboard::sources::source_title;
use crate::search::text::SearchText;
use crate::subscriptions::directory::{Directory, DirectoryQuery};

const MAX_OF_EACH_KIND: usize = 5;

pub struct Named {
    pub kind: &'static str,
    pub name: String,
    pub detail: String,
    pub path: String,
}

#[derive(Clone)]
pub struct NamedFinder {
    subscriptions: Directory,
    sources: SourceRepo,
    users: UserRepo,
}

impl FromRef<App> for NamedFinder {
    fn from_ref(app: &App) -> Self {
        Self {
            subscriptions: FromRef::from_ref(app),
            sources: FromRef::from_ref(app),
            users: FromRef::from_ref(app),
        }
    }
}

impl NamedFinder {
    pub async fn find(&self, Viewer(caller): &Viewer, text: &SearchText) -> Result<Vec<Named>> {
        let mut found = self.subscriptions(&caller.user, text).await?;
        found.extend(self.sources(&caller.user, text).await?);
        if caller.is_admin() {
            found.extend(self.users(text).await?);
        }
        Ok(found)
    }

    async fn subscriptions(&self, user: &UserId, text: &SearchText) -> Result<Vec<Named>> {
        let words = text.as_str();
        let query = DirectoryQuery { words, status: None, offset: 0, limit: MAX_OF_EACH_KIND };
        let mut found = Vec::new();
        for subscription in self.subscriptions.find(user, &query).await?.subscriptions {
            let id = subscription.id;
            found.push(Named {
                kind: "Subscription",
                name: subscription.name.unwrap_or_else(|| id.to_string()),
                detail: subscription.address.map(|address| address.shown).unwrap_or_default(),
                path: format!("/dashboard/subscriptions/{id}"),
            });
        }
        Ok(found)
    }

    async fn sources(&self, user: &UserId, text: &SearchText) -> Result<Vec<Named>> {
        let mut found = Vec::new();
        for source in self.sources.all(Some(user)).await? {
            let id = source.id.to_string();
            let name = source.name.as_deref().unwrap_or(&id);
            if [&id, name, source.target.value()].into_iter().any(|value| text.is_in(value)) {
                found.push(Named {
                    kind: "Source",
                    name: source_title(source.name.as_deref(), &source.target),
                    detail: source.target.to_string(),
                    path: format!("/dashboard/sources/{id}"),
                });
            }
        }
        found.truncate(MAX_OF_EACH_KIND);
        Ok(found)
    }

    async fn users(&self, text: &SearchText) -> Result<Vec<Named>> {
        let mut found = Vec::new();
        if text.as_str().len() > MAX_NAME_BYTES {
            return Ok(found);
        }
        for user in self.users.search(text.as_str(), None, MAX_OF_EACH_KIND).await?.items {
            let id: String = byte_serialize(user.id.as_str().as_bytes()).collect();
            found.push(Named {
                kind: "User",
                name: user.id.to_string(),
                detail: user.record.and_then(|record| record.name).unwrap_or_default(),
                path: format!("/dashboard/users/{id}"),
            });
        }
        Ok(found)
    }
}
