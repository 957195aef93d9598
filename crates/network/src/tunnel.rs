//! A connection to a server, directly or through a proxy.

use base64::prelude::*;
use http::{HeaderValue, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use crate::{Error, Proxy, Trust, describe};

/// Any TLS here is that to the proxy. The server's own goes on top.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone)]
pub struct Dialer {
    proxy: Option<(Proxy, HttpsConnector<HttpConnector>)>,
}

impl Dialer {
    /// An HTTPS proxy's certificate may be from the system's authorities, or from those of `trust`.
    pub fn new(proxy: Option<Proxy>, trust: &Trust) -> Result<Self, Error> {
        let Some(proxy) = proxy else { return Ok(Self { proxy: None }) };
        let trust = match trust {
            Trust::Only(authorities) | Trust::Renewed { authorities, .. } if proxy.url().scheme() == "https" => {
                Trust::SystemAnd(authorities.clone())
            }
            other => other.clone(),
        };
        Ok(Self { proxy: Some((proxy, (tcp(), trust.client_config(None)?).into())) })
    }

    pub fn proxy(&self) -> Option<&Proxy> {
        self.proxy.as_ref().map(|(proxy, _)| proxy)
    }

    pub async fn dial(self, server: Uri) -> Result<Stream, BoxError> {
        let Some((proxy, connector)) = self.proxy else { return Ok(tcp().oneshot(server).await?.into()) };
        let failed = |error: BoxError| Error::Tunnel { proxy: proxy.to_string(), cause: describe(&*error) };
        Ok(tunnel(&proxy, connector, server).await.map_err(failed)?)
    }
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    // Otherwise the first request waits 40 ms for the server to acknowledge the end of the TLS handshake.
    connector.set_nodelay(true);
    connector
}

async fn tunnel(proxy: &Proxy, connector: HttpsConnector<HttpConnector>, server: Uri) -> Result<Stream, BoxError> {
    let address = format!("{}://{proxy}", proxy.url().scheme()).parse()?;
    if proxy.url().scheme() == "socks5h" {
        let mut socks = SocksV5::new(address, tcp());
        if let Some((user, password)) = proxy.login() {
            socks = socks.with_auth(user, password);
        }
        return Ok(socks.oneshot(server).await?.into());
    }
    let mut tunnel = Tunnel::new(address, connector);
    if let Some((user, password)) = proxy.login() {
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        tunnel = tunnel.with_auth(HeaderValue::try_from(format!("Basic {login}"))?);
    }
    Ok(tunnel.oneshot(server).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn small_writes_are_sent_at_once() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("https://{}", server.local_addr().unwrap()).parse().unwrap();
        let stream = Dialer::new(None, &Trust::Anybody).unwrap().dial(address).await.unwrap();
        assert!(matches!(stream, Stream::Http(tcp) if tcp.inner().nodelay().unwrap()));
    }
}
