//! Reads a tenant's kubeconfig without letting it act on the hub's machine.

use kube::config::{Config, KubeConfigOptions, Kubeconfig};

/// The error never quotes the file, which holds credentials.
pub(super) async fn read(bytes: &[u8]) -> Result<Config, String> {
    let unreadable = |error: yaml::Error| format!("is not valid YAML at line {}", error.position.line);
    let document = yaml::parse(&yaml::decode(bytes).map_err(unreadable)?).map_err(unreadable)?;
    let file: Kubeconfig = serde_json::from_value(document).map_err(|_| "is not a kubeconfig")?;
    if let Some((key, does)) = reach_outside(&file) {
        return Err(format!("{does} ({key}); put a token or a certificate in the file itself"));
    }
    let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
    config.map_err(|error| format!("cannot be used: {error}"))
}

/// The first key, in any context, that would make the hub run a program or read a file, and which of the two.
fn reach_outside(file: &Kubeconfig) -> Option<(&'static str, &'static str)> {
    const RUNS: &str = "runs a program";
    const READS: &str = "reads a file";
    let users = file.auth_infos.iter().filter_map(|named| named.auth_info.as_ref()).flat_map(|user| {
        [
            ("exec", RUNS, user.exec.is_some()),
            ("auth-provider", RUNS, user.auth_provider.is_some()),
            ("tokenFile", READS, user.token_file.is_some()),
            ("client-certificate", READS, user.client_certificate.is_some()),
            ("client-key", READS, user.client_key.is_some()),
        ]
    });
    let clusters = file.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let clusters = clusters.map(|cluster| ("certificate-authority", READS, cluster.certificate_authority.is_some()));
    users.chain(clusters).find_map(|(key, does, is_set)| is_set.then_some((key, does)))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read_with(cluster: &str, user: &str) -> Result<Config, String> {
        let text = format!(
            "current-context: a\r\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\r\n\
             clusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:1', {cluster}}}}}]\r\n\
             users: [{{name: a, user: {{{user}}}}}]\r\n"
        );
        read(text.as_bytes()).await
    }

    #[tokio::test]
    async fn only_a_self_contained_kubeconfig_is_accepted() {
        assert_eq!(read_with("", "token: abc").await.unwrap().cluster_url, "https://127.0.0.1:1/");
        for (cluster, user, refusal) in [
            ("", "exec: {command: absent}", "runs a program (exec)"),
            ("", "auth-provider: {name: gcp}", "runs a program (auth-provider)"),
            ("", "tokenFile: absent", "reads a file (tokenFile)"),
            ("", "client-certificate: absent", "reads a file (client-certificate)"),
            ("", "client-key: absent", "reads a file (client-key)"),
            ("certificate-authority: absent", "token: abc", "reads a file (certificate-authority)"),
        ] {
            let error = read_with(cluster, user).await.unwrap_err();
            assert!(error.starts_with(refusal), "{error}");
        }
    }

    #[tokio::test]
    async fn an_error_does_not_show_the_file() {
        assert_eq!(read(b"users: hunter2").await.unwrap_err(), "is not a kubeconfig");
        assert_eq!(read(b"token: \"hunter2").await.unwrap_err(), "is not valid YAML at line 1");
    }
}
