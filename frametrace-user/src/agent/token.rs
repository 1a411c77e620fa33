//! The bearer token that requests must carry.

use std::path::Path;

use anyhow::{Context, ensure};
use subtle::ConstantTimeEq;

use super::config::read_text;

#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let name = path.display();
        let text = read_text(path).with_context(|| format!("cannot read the token file {name}"))?;
        let token = text.trim();
        ensure!(
            (1..=4096).contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "{name} must hold one token of printable ASCII, with no spaces; \
             `openssl rand -hex 32` makes one"
        );
        Ok(Self(token.to_owned()))
    }

    /// Checks the value of an `Authorization` header.
    pub fn admits(&self, authorization: &str) -> bool {
        authorization
            .split_once(' ')
            .is_some_and(|(scheme, token)| {
                let matches = token.trim().as_bytes().ct_eq(self.0.as_bytes());
                scheme.eq_ignore_ascii_case("bearer") && bool::from(matches)
            })
    }
}
