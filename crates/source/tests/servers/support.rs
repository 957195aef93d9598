//! What the tests share.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response};
use sandbox::{GitRepo, Process, Scratch, Server, eventually, reply};
use source::{Basic, Credentials, Error, ErrorKind, Sources};

/// Sources with an empty cache, which lasts as long as the directory.
pub(crate) fn sources() -> Result<(Sources, Scratch)> {
    let scratch = Scratch::new()?;
    Ok((Sources::new(scratch.path().join("cache")), scratch))
}

pub(crate) fn repo_with(path: &str, content: &str) -> Result<(GitRepo, String)> {
    let repo = GitRepo::new()?;
    let commit = repo.commit_files(&[(path, content)])?;
    Ok((repo, commit))
}

pub(crate) fn login(password: &str) -> Credentials {
    Credentials { basic: Some(Basic { username: "me".into(), password: password.into() }), ..Credentials::default() }
}

pub(crate) fn kind<T>(outcome: Result<T, Error>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

pub(crate) fn with_header(mut response: Response<Bytes>, name: &'static str, value: &str) -> Response<Bytes> {
    response.headers_mut().extend(value.parse().ok().map(|value| (http::HeaderName::from_static(name), value)));
    response
}

pub(crate) fn redirect(to: &str) -> Response<Bytes> {
    with_header(reply(302, ""), "location", to)
}

pub(crate) fn authorization(request: &Request<Bytes>) -> Option<&str> {
    request.headers().get("authorization")?.to_str().ok()
}

/// A server that must never be sent credentials.
pub(crate) struct Stranger {
    pub(crate) server: Server,
    received: Arc<Mutex<Vec<String>>>,
}

impl Stranger {
    pub(crate) fn start(handler: impl Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync + 'static) -> Result<Self> {
        let received = Arc::<Mutex<Vec<String>>>::default();
        let log = received.clone();
        let server = Server::start(move |request| {
            if let (Some(header), Ok(mut log)) = (authorization(&request), log.lock()) {
                log.push(header.to_owned());
            }
            handler(request)
        })?;
        Ok(Self { server, received })
    }

    pub(crate) fn was_used_without_credentials(&self) -> bool {
        !self.server.requests().is_empty() && self.received.lock().is_ok_and(|received| received.is_empty())
    }
}

/// An address for a program that must bind its own port. Nothing else binds on this host, so the port stays free.
pub(crate) fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::new(127, 0, 0, 2), 0))?.local_addr()?)
}

pub(crate) async fn listening(command: Command, address: SocketAddr, scratch: &Scratch) -> Result<Process> {
    let process = Process::spawn(command, &scratch.path().join("server.log"))?;
    eventually("the server listens", || async { TcpStream::connect(address).with_context(|| process.log()) }).await?;
    Ok(process)
}
