//! Davit as another project gets it: by a git URL, or as the crates that `cargo package` makes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const RUNTIME: &str = "davit-jit-runtime";

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Runs `program` in `folder` with `words` and then `more`, and gives its output.
fn run(folder: &Path, program: &str, words: &str, more: &[&Path]) -> String {
    let mut command = Command::new(program);
    command.args(words.split(' ')).args(more).current_dir(folder).env("CARGO_TARGET_DIR", target());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// One folder for all builds, so that the dependencies from the registry are built once.
fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("packaging")
}

/// The workspace's packages that may be published.
fn published() -> Vec<Value> {
    let json = run(checkout(), env!("CARGO"), "metadata --no-deps --format-version=1", &[]);
    let mut packages = serde_json::from_str::<Value>(&json).unwrap()["packages"].as_array().unwrap().clone();
    packages.retain(|package| package["publish"].is_null());
    packages
}

/// Makes a project of `hello.rs` in `scratch`, whose manifest ends in `dependencies`, and runs it.
fn run_hello(scratch: &Path, dependencies: &str) {
    let project = scratch.join("hello");
    fs::create_dir_all(project.join("src")).unwrap();
    fs::copy(checkout().join("jit-runtime/examples/hello.rs"), project.join("src/main.rs")).unwrap();
    let package = "[package]\nname = 'hello'\nedition = '2024'\n[profile.dev]\ndebug = false";
    fs::write(project.join("Cargo.toml"), format!("{package}\n[dependencies]\n{dependencies}")).unwrap();
    assert_eq!(run(&project, env!("CARGO"), "run", &[]), "5 * 8 + 2 = 42\n");
}

#[test]
#[ignore = "needs git and the registry, and builds the last commit afresh"]
fn a_new_project_runs_from_a_git_url() {
    let scratch = tempfile::tempdir().unwrap();
    let head = run(checkout(), "git", "rev-parse HEAD", &[]);
    let source = format!("git = \"file://{}\", rev = '{}'", checkout().display(), head.trim());
    run_hello(scratch.path(), &format!("{RUNTIME} = {{ {source} }}"));
}

#[test]
#[ignore = "needs tar and the registry, and builds the packages afresh"]
fn a_new_project_runs_from_the_packages() {
    let scratch = tempfile::tempdir().unwrap();
    run(checkout(), env!("CARGO"), "package --workspace --no-verify --allow-dirty", &[]);
    // The patches stand in for the registry that the packages expect each other in.
    let (mut patches, mut everything) = (String::new(), String::new());
    for package in published() {
        let [name, version] = ["name", "version"].map(|key| package[key].as_str().unwrap());
        let folder = format!("{name}-{version}");
        run(scratch.path(), "tar", "-xf", &[&target().join(format!("package/{folder}.crate"))]);
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            let packaged = fs::read(scratch.path().join(&folder).join(file)).ok();
            assert!(packaged == fs::read(checkout().join(file)).ok(), "{name} lacks {file}");
        }
        patches += &format!("{name}.path = '../{folder}'\n");
        everything += &format!("{name} = '{version}'\n");
    }
    let version = env!("CARGO_PKG_VERSION");
    run_hello(scratch.path(), &format!("{RUNTIME} = '{version}'\n[patch.crates-io]\n{patches}"));
    // The other packages must build from their own files too.
    run_hello(scratch.path(), &format!("{everything}[patch.crates-io]\n{patches}"));
}

#[test]
fn every_published_crate_has_its_metadata() {
    let packages = published();
    assert!(packages.iter().any(|package| package["name"] == RUNTIME));
    for package in packages {
        let (name, manifest) = (&package["name"], Path::new(package["manifest_path"].as_str().unwrap()));
        for key in ["description", "license", "readme", "rust_version", "keywords", "categories"] {
            assert!(package[key].is_string() || package[key][0].is_string(), "{name} has no {key}");
        }
        for file in ["LICENSE-MIT", "LICENSE-APACHE"] {
            assert!(manifest.with_file_name(file).is_file(), "{name} has no link to {file}");
        }
    }
}

#[test]
fn the_runtime_alone_builds_no_front_end_peer_or_command_line() {
    let words = format!("tree --package={RUNTIME} --edges=normal,build --prefix=none --format={{p}}");
    let tree = run(checkout(), env!("CARGO"), &words, &[]);
    let names: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(names.contains(&"davit-regalloc") && names.contains(&"dynasmrt"), "{tree}");
    // These are prefixes. `cranelift-entity` and the utilities under it are no peer.
    let barred = [
        "davit-wasm davit-lox davit-interp davit-debug davit-tests davit-example xtask",
        "wasmparser wasmi wasm- wast wat clap anyhow serde iced-x86",
        "cranelift-codegen cranelift-frontend cranelift-jit wasmtime-environ regalloc2 llvm thrift",
    ];
    for prefix in barred.iter().flat_map(|line| line.split(' ')) {
        assert_eq!(names.iter().find(|name| name.starts_with(prefix)), None);
    }
}
