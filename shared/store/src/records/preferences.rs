//! Which channels a user has turned off.

use std::collections::BTreeMap;

use bellhook_model::subscription::Method;
use bellhook_model::{Timestamp, UserId};
use serde::{Deserialize, Serialize};

use crate::record::put;
use crate::{Contention, Result, Store, layout};

const MAX_CATEGORIES: usize = 100;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Preferences {
    pub categories: BTreeMap<String, bool>,
    pub updated_at: Option<Timestamp>,
}

impl Preferences {
    pub fn allows(&self, method: Method) -> bool {
        self.categories.get(method.name()) != Some(&false)
    }
}

impl Store {
    pub async fn preferences(&self, user: &UserId) -> Result<Preferences> {
        Ok(self.read(&layout::preferences(user)).await?.unwrap_or_default())
    }

    /// `None` if the result would have more than 100 categories.
    pub async fn merge_preferences(
        &self,
        user: &UserId,
        categories: &BTreeMap<String, bool>,
    ) -> Result<Option<Preferences>> {
        let mut contention = Contention::default();
        loop {
            let mut head = self.head_to_change(user).await?;
            let mut preferences = self.preferences(user).await?;
            preferences.categories.extend(categories.clone());
            preferences.updated_at = Some(self.now());
            if preferences.categories.len() > MAX_CATEGORIES {
                return Ok(None);
            }
            head.version += 1;
            let writes = vec![head.swap(user), put(layout::preferences(user), &preferences)];
            if self.commit(writes, &mut contention).await? {
                return Ok(Some(preferences));
            }
        }
    }
}
