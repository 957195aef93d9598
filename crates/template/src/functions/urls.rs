//! URLs as Go splits and joins them, with none of the normalising that browsers do.

use bstr::ByteSlice;
use percent_encoding::{AsciiSet, percent_decode, percent_encode};

use super::builtins::RESERVED;
use crate::{Args, Error, Function, Map, Param, Renderer, Result, Str, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("urlParse", &[Param::Str], |r, args| {
        r.charge(args.str(0).len())?;
        parse(args.str(0)).map(Value::Map).map_err(|reason| Error::new(format!("unable to parse url: {reason}")))
    }),
    Function::new("urlJoin", &[Param::Map], join),
    // Templates get no network, so this is what Helm gives when DNS is not enabled.
    Function::new("getHostByName", &[Param::Str], |_, _| Ok("".into())),
];

const USER: AsciiSet = allowing(b"$&+,;=");
const PATH: AsciiSet = allowing(b"$&+,/:;=@");
const FRAGMENT: AsciiSet = allowing(b"$&+,/:;=?@!()*");
const HOST_MARKS: &[u8] = b"!$&'()*+,;=:[]<>\"";
const HOST: AsciiSet = allowing(HOST_MARKS);

const fn allowing(marks: &[u8]) -> AsciiSet {
    match marks {
        [] => RESERVED.union(AsciiSet::EMPTY),
        [mark, others @ ..] => allowing(others).remove(*mark),
    }
}

fn cut<'a>(text: &'a [u8], separator: &str) -> (&'a [u8], &'a [u8]) {
    text.split_once_str(separator).unwrap_or((text, b""))
}

/// The scheme of a URL, which is empty for a relative one. `None` if Go cannot read the URL.
pub fn url_scheme(url: &str) -> Option<Str> {
    parse(url.as_bytes()).ok()?.get("scheme")?.as_str().cloned()
}

fn parse(url: &[u8]) -> Result<Map, &'static str> {
    let (url, fragment) = cut(url, "#");
    if url.iter().any(u8::is_ascii_control) {
        return Err("invalid control character in URL");
    }
    let (scheme, rest) = split_scheme(url)?;
    let (rest, query) = cut(rest, "?");
    let (mut opaque, mut authority, mut path): (&[u8], &[u8], _) = (b"", b"", rest);
    if !scheme.is_empty() && !rest.starts_with(b"/") {
        (opaque, path) = (rest, b"");
    } else if cut(rest, "/").0.contains(&b':') {
        return Err("first path segment in URL cannot contain colon");
    } else if let Some(rest) = rest.strip_prefix(b"//").filter(|rest| !scheme.is_empty() || !rest.starts_with(b"/")) {
        (authority, path) = rest.split_at(cut(rest, "/").0.len());
    }
    let (user, host) = authority.rsplit_once_str("@").unwrap_or((b"", authority));
    let parts = [
        ("scheme", scheme.to_ascii_lowercase()),
        ("userinfo", normal_user(user)?.into_bytes()),
        ("host", decode(host)?),
        ("hostname", decode(host_name(host)?)?),
        ("path", decode(path)?),
        ("query", query.to_vec()),
        ("opaque", opaque.to_vec()),
        ("fragment", decode(fragment)?),
    ];
    Ok(parts.into_iter().map(|(name, part)| (name, part.into())).collect())
}

fn split_scheme(url: &[u8]) -> Result<(&[u8], &[u8]), &'static str> {
    let is_scheme = |text: &[u8]| {
        text[0].is_ascii_alphabetic() && text.iter().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b))
    };
    match url.split_once_str(":") {
        Some((b"", _)) => Err("missing protocol scheme"),
        Some((scheme, rest)) if is_scheme(scheme) => Ok((scheme, rest)),
        _ => Ok((b"", url)),
    }
}

/// The host without its port and brackets.
fn host_name(host: &[u8]) -> Result<&[u8], &'static str> {
    if !host.iter().all(|byte| {
        !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"-_.~%".contains(byte) || HOST_MARKS.contains(byte)
    }) {
        return Err("invalid character in host name");
    }
    let (name, port) = match host.strip_prefix(b"[") {
        Some(bracketed) => {
            let (name, port) = bracketed.rsplit_once_str("]").ok_or("missing ']' in host")?;
            cut(name, "%25").0.to_str_lossy().parse::<std::net::Ipv6Addr>().map_err(|_| "invalid IPv6 host")?;
            (name, port)
        }
        None => host.split_at(host.rfind_byte(b':').unwrap_or(host.len())),
    };
    match port {
        [] => Ok(name),
        [b':', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => Ok(name),
        _ => Err("invalid port after host"),
    }
}

/// `user:password`, escaped the one way Go writes it.
fn normal_user(user: &[u8]) -> Result<String, &'static str> {
    if !user.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-._:~!$&'()*+,;=%@".contains(byte)) {
        return Err("invalid userinfo");
    }
    let parts = user.splitn_str(2, ":").map(|part| Ok(percent_encode(&decode(part)?, &USER).to_string()));
    Ok(parts.collect::<Result<Vec<_>, &str>>()?.join(":"))
}

fn decode(text: &[u8]) -> Result<Vec<u8>, &'static str> {
    let is_escape = |after: &[u8]| after.get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    if text.split_str("%").skip(1).all(is_escape) {
        Ok(percent_decode(text).collect())
    } else {
        Err("invalid URL escape")
    }
}

fn join(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let mut part = |name: &str| match args.map(0).get(name) {
        None => Ok(Str::EMPTY),
        Some(Value::Str(text)) => renderer.charge(text.len()).map(|()| text),
        Some(other) => Err(Error::new(format!("{name} must be a string, not {}", other.type_name()))),
    };
    let (scheme, opaque) = (part("scheme")?, part("opaque")?);
    let user = normal_user(&part("userinfo")?).map_err(Error::new)?;
    let hierarchy = hierarchy(!scheme.is_empty(), &user, &part("host")?, &part("path")?);
    let fragment = percent_encode(&part("fragment")?, &FRAGMENT).to_string();
    let marked = |before: &str, text: &[u8], after: &str| {
        if text.is_empty() { Vec::new() } else { [before.as_bytes(), text, after.as_bytes()].concat() }
    };
    let middle = if opaque.is_empty() { hierarchy.into_bytes() } else { opaque.to_vec() };
    Ok([marked("", &scheme, ":"), middle, marked("?", &part("query")?, ""), marked("#", fragment.as_bytes(), "")]
        .concat()
        .into())
}

/// `//user@host/path`
fn hierarchy(has_scheme: bool, user: &str, host: &[u8], path: &[u8]) -> String {
    let path = if path == b"*" { "*".to_owned() } else { percent_encode(path, &PATH).to_string() };
    let at = if user.is_empty() { "" } else { "@" };
    let slash = if !host.is_empty() && !path.is_empty() && !path.starts_with('/') { "/" } else { "" };
    if !host.is_empty() || !user.is_empty() || has_scheme && !path.is_empty() {
        format!("//{user}{at}{}{slash}{path}", percent_encode(host, &HOST))
    } else if cut(path.as_bytes(), "/").0.contains(&b':') {
        format!("./{path}")
    } else {
        path
    }
}
