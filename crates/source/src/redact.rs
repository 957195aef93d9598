//! Showing an address without the credentials it may hold.

/// Query parameters that say what to fetch. Any other may be a key or a signature.
const HARMLESS_PARAMETERS: [&str; 4] = ["ref", "depth", "archive", "checksum"];

/// Drops the user and password from an address, and masks its query. Works on text, so a malformed address is safe too.
pub fn redact_url(url: &str) -> String {
    let url = without_user(url);
    let Some((base, query)) = url.split_once('?') else { return url };
    let mask = |pair: &str| match pair.split_once('=') {
        Some((key, _)) if HARMLESS_PARAMETERS.contains(&key) => pair.to_owned(),
        Some((key, _)) => format!("{key}=***"),
        None => "***".to_owned(),
    };
    format!("{base}?{}", query.split('&').map(mask).collect::<Vec<_>>().join("&"))
}

fn without_user(url: &str) -> String {
    let (scheme, rest) = url.find("://").map_or(("", url), |at| url.split_at(at + 3));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    // What follows a colon is a port, or else the start of a password with a slash or such left unescaped.
    let runs_on = !scheme.is_empty()
        && !authority.contains(['@', '['])
        && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let Some((user, host)) = (if runs_on { rest } else { authority }).rfind('@').map(|at| rest.split_at(at + 1)) else {
        return url.to_owned();
    };
    // SSH's user is no secret, whereas over HTTP a token often stands in its place.
    let is_ssh = scheme.is_empty() || scheme.ends_with("ssh://");
    if is_ssh && !user.contains(':') { url.to_owned() } else { format!("{scheme}{host}") }
}

#[cfg(test)]
mod tests {
    use super::redact_url;

    #[test]
    fn credentials_go_and_the_rest_stays() {
        for (url, shown) in [
            ("https://me:secret@host/a.git", "https://host/a.git"),
            ("https://secret@host/a.git", "https://host/a.git"),
            ("https://me:se/cr?et@host/a.git", "https://host/a.git"),
            ("https://me:se@cret@host:8443/a", "https://host:8443/a"),
            ("git::ssh://git@host/a//b?ref=v1&sshkey=secret", "git::ssh://git@host/a//b?ref=v1&sshkey=***"),
            ("git@host:a/b.git", "git@host:a/b.git"),
            ("oci://host:5000/app@sha256:00", "oci://host:5000/app@sha256:00"),
            ("../charts/größe", "../charts/größe"),
        ] {
            assert_eq!(redact_url(url), shown);
        }
    }
}
