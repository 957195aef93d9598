use std::io::Write;
use std::path::Path;
use std::process::Command;

use chart::{Capabilities, Chart, Error, Listing, Release, RenderOptions, Rendered};
use serde_json::Value;

/// A chart's files. It starts as a chart named `c` with nothing in it.
#[derive(Clone)]
pub(crate) struct Files(pub(crate) Vec<(String, Vec<u8>)>);

impl Files {
    pub(crate) fn new() -> Self {
        Self(Vec::new()).chart("", "c", "")
    }

    pub(crate) fn with(mut self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.0.retain(|(existing, _)| existing != name);
        self.0.push((name.into(), content.as_ref().into()));
        self
    }

    /// Writes the `Chart.yaml` in `folder`, which is empty or ends with a slash.
    pub(crate) fn chart(self, folder: &str, name: &str, more: &str) -> Self {
        self.with(&format!("{folder}Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}"))
    }

    pub(crate) fn load(&self) -> Result<Chart, Error> {
        Chart::from_files(self.0.clone())
    }

    pub(crate) fn render(&self, values: &Value) -> Result<Rendered, Error> {
        render(&self.load()?, values)
    }

    /// The message with which the chart is refused.
    pub(crate) fn refusal(&self) -> String {
        self.render(&Value::Null).expect_err("the chart should be refused").to_string()
    }

    pub(crate) fn write(&self, folder: &Path) {
        for (name, content) in &self.0 {
            let path = folder.join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
    }

    pub(crate) fn archive(&self) -> Vec<u8> {
        archive(self.0.iter().map(|(name, content)| (format!("top/{name}"), content.as_slice())))
    }

    /// What `helm template` prints, or its error.
    pub(crate) fn helm(&self, flags: &[&str]) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        self.write(folder.path());
        let helm = sandbox::Tools::get().unwrap().path("helm");
        let output = Command::new(helm)
            .args(["template", "r", "-n", "ns", "--include-crds"])
            .arg(folder.path())
            .args(flags)
            .output()
            .unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Renders with a values file, requires Helm to print the same, and returns that.
    #[track_caller]
    pub(crate) fn same_as_helm(&self, values: &str) -> String {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(values.as_bytes()).unwrap();
        let theirs = self.helm(&["-f", file.path().to_str().unwrap()]).unwrap();
        let values = chart::parse_values("values", values.as_bytes()).unwrap();
        let ours = listing(&self.render(&values).unwrap_or_else(|error| panic!("{error}")));
        assert!(ours == theirs, "ours:\n{ours}\nHelm's:\n{theirs}");
        ours
    }

    /// Requires both to refuse the chart, and returns our message.
    #[track_caller]
    pub(crate) fn refused_like_helm(&self) -> String {
        self.helm(&[]).expect_err("Helm should refuse the chart");
        self.refusal()
    }

    /// Adds a template that evaluates each of `templates`. [`answers`] reads the results from its output.
    pub(crate) fn asking(self, templates: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let question = |(index, template): (usize, _)| {
            let template = AsRef::<str>::as_ref(&template);
            format!("{{{{ define \"q{index}\" }}}}{template}{{{{ end }}}}#={{{{ include \"q{index}\" . | b64enc }}}}\n")
        };
        self.with("templates/questions.yaml", templates.into_iter().enumerate().map(question).collect::<String>())
    }
}

pub(crate) fn answers(output: &str) -> Vec<String> {
    use base64::Engine;
    let decode =
        |line| String::from_utf8_lossy(&base64::engine::general_purpose::STANDARD.decode(line).unwrap()).into_owned();
    output.lines().filter_map(|line| line.strip_prefix("#=")).map(decode).collect()
}

pub(crate) fn render(chart: &Chart, values: &Value) -> Result<Rendered, Error> {
    chart.render(&RenderOptions::new(Release::install("r", "ns"), values, &Capabilities::default()))
}

pub(crate) fn listing(rendered: &Rendered) -> String {
    Listing::new(rendered, true, |_| true).pieces().concat()
}

/// A `.tgz` with exactly these paths, however improper.
pub(crate) fn archive<'a>(entries: impl IntoIterator<Item = (String, &'a [u8])>) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}
