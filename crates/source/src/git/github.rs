//! Exchanging a GitHub App's key for an installation token.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::*;
use reqwest::Method;
use reqwest::header::HeaderMap;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use url::Url;

use crate::cache::fingerprint;
use crate::error::{ErrorKind, Result};
use crate::http::{self, Http};
use crate::{Basic, GitHubApp};

/// A token lasts an hour, and must outlast the longest fetch that starts with it.
const REUSE_FOR: Duration = Duration::from_mins(45);

#[derive(Default)]
pub(crate) struct AppTokens(Mutex<HashMap<String, (Instant, Basic)>>);

impl AppTokens {
    pub(super) async fn get(&self, http: &Http, repository: &Url, app: &GitHubApp) -> Result<Basic> {
        #[derive(serde::Deserialize)]
        struct Grant {
            token: String,
        }
        let key = fingerprint((repository.origin(), app));
        if let Some((_, token)) = self.fresh().get(&key) {
            return Ok(token.clone());
        }
        let url = token_url(repository, app.installation)?;
        let api = http.authorized(&url, Some(format!("Bearer {}", sign(app)?).into()));
        let answer = api.send(Method::POST, &url, HeaderMap::new()).await.and_then(http::success);
        let grant: Grant =
            http::json(answer.map_err(|error| error.about(format_args!("GitHub App {}", app.id)))?).await?;
        let token = Basic { username: "x-access-token".to_owned(), password: grant.token.into() };
        self.fresh().insert(key, (Instant::now(), token.clone()));
        Ok(token)
    }

    /// A token that was refused may have been revoked, so the next fetch asks for a new one.
    pub(super) fn forget(&self, repository: &Url, app: &GitHubApp) {
        self.fresh().remove(&fingerprint((repository.origin(), app)));
    }

    fn fresh(&self) -> MutexGuard<'_, HashMap<String, (Instant, Basic)>> {
        let mut tokens = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tokens.retain(|_, (issued, _)| issued.elapsed() < REUSE_FOR);
        tokens
    }
}

/// GitHub's own hosts have their API on a subdomain, and Enterprise Server has it under a path.
fn token_url(repository: &Url, installation: u64) -> Result<Url> {
    let api = match repository.host_str().map(|host| host.trim_start_matches("api.")) {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
        _ => "/api/v3".to_owned(),
    };
    http::follow(repository, &format!("{api}/app/installations/{installation}/access_tokens"))
}

/// A JSON Web Token for the App, dated back a minute in case our clock is ahead.
fn sign(app: &GitHubApp) -> Result<String> {
    let unusable = || ErrorKind::Invalid.because("the Secret's github_app_private_key is not an RSA key in PEM");
    let key = match PrivateKeyDer::from_pem_slice(app.private_key.expose().as_bytes()).map_err(|_| unusable())? {
        PrivateKeyDer::Pkcs1(der) => RsaKeyPair::from_der(der.secret_pkcs1_der()),
        other => RsaKeyPair::from_pkcs8(other.secret_der()),
    };
    let key = key.map_err(|_| unusable())?;
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let claims = json!({"iss": app.id.to_string(), "iat": now.saturating_sub(60), "exp": now + 300});
    let parts =
        [json!({"alg": "RS256", "typ": "JWT"}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let message = parts.join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature).map_err(|_| unusable())?;
    Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_api_is_found_from_the_repositorys_host() {
        for (repository, api) in [
            ("https://github.com/org/app", "https://api.github.com"),
            ("https://org.ghe.com/org/app", "https://api.org.ghe.com"),
            ("https://git.example.com:8443/org/app", "https://git.example.com:8443/api/v3"),
        ] {
            let url = super::token_url(&repository.parse().unwrap(), 7).unwrap();
            assert_eq!(url.as_str(), format!("{api}/app/installations/7/access_tokens"));
        }
    }
}
