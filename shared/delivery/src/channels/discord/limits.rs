//! Discord's limits on a message. It counts lengths in code points, with the markup included.

pub const MAX_CONTENT_LENGTH: usize = 2_000;
pub const MAX_USERNAME_LENGTH: usize = 80;
pub const MAX_THREAD_NAME_LENGTH: usize = 100;
pub const MAX_URL_LENGTH: usize = 2_048;
pub const MAX_TITLE_LENGTH: usize = 256;
pub const MAX_DESCRIPTION_LENGTH: usize = 4_096;
pub const MAX_FOOTER_LENGTH: usize = 2_048;
pub const MAX_AUTHOR_LENGTH: usize = 256;
pub const MAX_FIELD_NAME_LENGTH: usize = 256;
pub const MAX_FIELD_VALUE_LENGTH: usize = 1_024;
/// This limit is on the texts of all the embeds in a message together.
pub const MAX_EMBEDS_LENGTH: usize = 6_000;
pub const MAX_EMBEDS: usize = 10;
pub const MAX_FIELDS: usize = 25;
pub const MAX_TAGS: usize = 5;
pub const MAX_COLOR: u64 = 0xff_ffff;
