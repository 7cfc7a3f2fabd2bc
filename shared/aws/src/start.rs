//! What every function does before its first invocation.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use bellhook_model::{Secret, Settings};
use bellhook_store::ports::SystemClock;
use bellhook_store::{Store, Vault};
use tracing_subscriber::EnvFilter;

use crate::{DynamoTable, SqsQueue};

/// Which secrets a function reads, and so which its role has to allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Secrets {
    None,
    EncryptionKey,
    EncryptionAndAdminKeys,
    EncryptionKeyAndSmtpUrl,
}

pub async fn config() -> SdkConfig {
    // Lambda drops idle connections silently, so a try has to end soon enough to leave time for another.
    let timeouts =
        TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(4)).build();
    aws_config::defaults(BehaviorVersion::latest()).timeout_config(timeouts).load().await
}

pub async fn connect(secrets: Secrets) -> Result<Store> {
    let mut settings = Settings::read(|name| std::env::var(name).ok())?;
    let filter = EnvFilter::try_new(&settings.log).context("BELLHOOK_LOG")?;
    // CloudWatch adds the time.
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .without_time()
        .with_env_filter(filter)
        .init();

    let config = config().await;

    let encryption_key = match secrets {
        Secrets::None => Secret::random(""),
        _ => fetch(&config, &settings.encryption_key, &settings.encryption_key_secret)
            .await
            .context("BELLHOOK_ENCRYPTION_KEY_SECRET")?,
    };
    if secrets == Secrets::EncryptionAndAdminKeys {
        let admin_key = fetch(&config, &settings.admin_key, &settings.admin_key_secret).await;
        settings.admin_key = Some(admin_key.context("BELLHOOK_ADMIN_KEY_SECRET")?);
    }

    if secrets == Secrets::EncryptionKeyAndSmtpUrl && settings.smtp_url_secret.is_some() {
        let url = fetch(&config, &settings.smtp_url, &settings.smtp_url_secret).await;
        settings.smtp_url = Some(url.context("BELLHOOK_SMTP_URL_SECRET")?);
    }

    let clock = Arc::new(SystemClock);
    let table_name = settings.table.clone().context("BELLHOOK_TABLE is not set")?;
    let url_prefix =
        settings.queue_url_prefix.clone().context("BELLHOOK_QUEUE_URL_PREFIX is not set")?;
    let table = DynamoTable::new(aws_sdk_dynamodb::Client::new(&config), table_name, clock.clone());
    let queue = SqsQueue::new(aws_sdk_sqs::Client::new(&config), url_prefix);
    Ok(Store::new(Arc::new(table), Arc::new(queue), clock, Vault::new(&encryption_key), settings))
}

async fn fetch(
    config: &SdkConfig,
    given: &Option<Secret>,
    secret_id: &Option<String>,
) -> Result<Secret> {
    if let Some(secret) = given {
        return Ok(secret.clone());
    }
    let call = aws_sdk_secretsmanager::Client::new(config).get_secret_value();
    let answer = call.secret_id(secret_id.as_ref().context("is not set")?).send().await?;
    answer.secret_string.map(Secret::new).context("holds no text")
}
