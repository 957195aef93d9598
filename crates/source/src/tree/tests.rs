use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn sample() -> Tree {
    let file = |text: &'static str| Entry::File(text.into());
    let link = |target: &str| Entry::Link(target.to_owned());
    Tree::from_entries([
        ("app/fleet.yaml", file("app")),
        ("app/base", link("../shared/base")),
        ("app/up", link("../../secret")),
        ("app/absolute", link("/secret")),
        ("app/circle", link("circle")),
        ("app-two/x", file("two")),
        ("shared/base/a.yaml", file("a")),
        ("shared/sibling", file("sibling")),
    ])
    .unwrap()
}

#[test]
fn links_resolve_as_on_a_file_system() {
    let tree = sample();
    assert_eq!(tree.read("./app//base/a.yaml").unwrap(), "a");
    assert_eq!(tree.read("app/base/../sibling").unwrap(), "sibling");
    assert_eq!(tree.resolve("app/..").unwrap(), "");
    assert!(tree.is_dir("app/base") && !tree.is_file("app/base"));
    assert!(matches!(tree.read("app/fleet.yaml/x"), Err(TreeError::NotFound(_))));
    assert!(matches!(tree.read("app"), Err(TreeError::IsDirectory(_))));
    assert!(matches!(tree.read("app/circle"), Err(TreeError::LinkLoop(_))));
}

#[test]
fn nothing_leads_outside() {
    let tree = sample();
    for path in ["..", "/app", "app/up", "app/absolute", "app/base/../../../x"] {
        assert!(matches!(tree.resolve(path), Err(TreeError::Escapes(_))), "{path}");
    }
    assert!(matches!(tree.subtree("app").unwrap().read("base/a.yaml"), Err(TreeError::Escapes(_))));
    assert!(matches!(Tree::from_files([("a/../../b", "")]), Err(TreeError::Escapes(_))));
    assert_eq!(join("a/b", "../c/./d").unwrap(), "a/c/d");
}

#[test]
fn a_directory_is_not_confused_with_a_longer_name() {
    let tree = sample();
    assert_eq!(tree.children("").unwrap(), ["app", "app-two", "shared"]);
    assert_eq!(tree.walk("app").count(), 5);
    assert!(!tree.is_dir("sha"));
}

#[test]
fn a_directory_loads_without_git_and_a_huge_file_fails_only_its_reader() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join(".git")).unwrap();
    fs::write(dir.path().join(".git/HEAD"), "x").unwrap();
    fs::write(dir.path().join("größe.yaml"), "a").unwrap();
    std::os::unix::fs::symlink("größe.yaml", dir.path().join("link")).unwrap();
    fs::File::create(dir.path().join("huge")).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();

    let tree = Tree::from_dir(dir.path()).unwrap();
    assert_eq!(tree.children("").unwrap(), ["größe.yaml", "huge", "link"]);
    assert_eq!(tree.read("link").unwrap(), "a");
    assert!(matches!(tree.read("huge"), Err(TreeError::FileTooLarge { .. })));
}

#[test]
fn extracting_a_directory_brings_along_what_its_links_lead_to() {
    let app = sample().extract("app").unwrap();
    assert_eq!(app.read("base/a.yaml").unwrap(), "a");
    assert!(matches!(app.read("up"), Err(TreeError::Escapes(_))));

    let circle = Tree::from_entries([("a/self", Entry::Link(".".into()))]).unwrap();
    assert!(matches!(circle.extract("a"), Err(TreeError::LinkLoop(_))));
}

fn any_path() -> impl Strategy<Value = String> {
    let segment = prop::sample::select(["dir", "file", "one", "two", "..", "."].as_slice());
    // A file system refuses `file/.`, where a tree gives the file.
    prop::collection::vec(segment, 1..4).prop_map(|path| path.join("/")).prop_filter("", |path| !path.ends_with("/."))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn paths_resolve_to_what_the_file_system_finds(links in [any_path(), any_path()], paths in [(); 16].map(|()| any_path())) {
        let scratch = tempfile::tempdir().unwrap();
        // Deep enough that climbing out stays in the scratch directory.
        let root = scratch.path().canonicalize().unwrap().join("x/".repeat(12));
        fs::create_dir_all(root.join("dir")).unwrap();
        for file in ["file", "dir/file"] {
            fs::write(root.join(file), "").unwrap();
        }
        for (target, link) in links.iter().zip(["one", "dir/two"]) {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let tree = Tree::from_dir(&root).unwrap();
        for path in paths {
            let on_disk = root.join(&path).canonicalize().ok().filter(|real| real.starts_with(&root));
            prop_assert_eq!(tree.resolve(&path).ok().map(|real| root.join(real)), on_disk, "{}", path);
        }
    }
}
