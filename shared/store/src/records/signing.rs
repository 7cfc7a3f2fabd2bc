//! The secret that signs a user's scheduled webhooks.

use bellhook_model::signing::new_secret;
use bellhook_model::subscription::RetiringSecret;
use bellhook_model::{Sealed, Secret, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use crate::record::put;
use crate::{Result, Store, layout};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Signing {
    pub secret: Sealed,
    pub retiring: Option<RetiringSecret>,
}

impl Store {
    pub async fn signing(&self, user: &UserId) -> Result<Option<Signing>> {
        self.read(&layout::signing(user)).await
    }

    /// The new secret, if the user had none.
    pub async fn ensure_signing(&self, user: &UserId) -> Result<Option<Secret>> {
        self.update(&layout::signing(user), |existing: Option<Signing>| {
            let secret = existing.is_none().then(new_secret);
            let signing = secret.as_ref().map(|secret| Signing {
                secret: self.vault.seal(user, secret.expose()),
                retiring: None,
            });
            (signing.map(|signing| put(layout::signing(user), &signing)), secret)
        })
        .await
    }

    pub async fn rotate_signing(
        &self,
        user: &UserId,
        secret: &Secret,
        until: Timestamp,
    ) -> Result<()> {
        self.update(&layout::signing(user), |old: Option<Signing>| {
            let retiring = old.map(|old| RetiringSecret { secret: old.secret, until });
            (
                Some(put(
                    layout::signing(user),
                    &Signing { secret: self.vault.seal(user, secret.expose()), retiring },
                )),
                (),
            )
        })
        .await
    }
}
