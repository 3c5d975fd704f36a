use std::fs;
use std::net::TcpStream;

use ephor_e2e::{eventually, free_port, text};
use serde_json::{Value, json};

use super::*;

/// A controller's compressed image must stay below 20 MB. These are debug builds, which are over 1.5 times as large.
const MOST_BYTES: u64 = 30_000_000;

#[test]
#[ignore = "needs docker-registry and skopeo"]
fn each_image_is_pushed_and_pulled_and_starts_from_its_own_root() -> Result<()> {
    let (sandbox, address) = (Sandbox::new()?, format!("127.0.0.1:{}", free_port()?));
    let storage = json!({"filesystem": {"rootdirectory": sandbox.path("storage")}});
    let settings = json!({"version": "0.1", "storage": storage, "http": {"addr": address}});
    let settings = sandbox.write("registry.yaml", &settings.to_string())?;
    let _registry = sandbox.start("registry", Command::new("docker-registry").arg("serve").arg(settings))?;
    eventually("the registry", || Ok(TcpStream::connect(&address)?))?;
    let options = Options {
        registry: Some(address.clone()),
        insecure: true,
        tag: "test".into(),
        binaries: None,
        ca_certificates: sandbox.write("roots.pem", "")?,
    };
    // A release build has no symbols either.
    let stripped = tempfile::tempdir()?;
    for (name, binary) in build(&sandbox, &Binaries::for_tests(), &names())? {
        sandbox.output(Command::new("strip").arg("-o").arg(stripped.path().join(name)).arg(binary))?;
    }
    make(&options, &Binaries::Folder(stripped.path().into()), &sandbox.path("made"))?;

    for name in names() {
        let (pulled, root) = (sandbox.path(name), sandbox.path(&format!("{name}-root")));
        let ends = [format!("docker://{address}/ephor/{name}:test"), format!("dir:{}", pulled.display())];
        sandbox.output(Command::new("skopeo").args(["copy", "--quiet", "--src-tls-verify=false"]).args(ends))?;
        let read = |path: PathBuf| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(path)?)?);
        let manifest = read(pulled.join("manifest.json"))?;
        let blob = |pointer| pulled.join(text(&manifest, pointer).trim_start_matches("sha256:"));
        let (config, size) = (read(blob("/config/digest"))?, fs::metadata(blob("/layers/0/digest"))?.len());
        println!("{name} takes {size} bytes");
        assert!(size < MOST_BYTES || name == "ephor");
        assert_eq!(config["config"]["User"], "65534:65534");

        fs::create_dir(&root)?;
        sandbox.output(Command::new("tar").arg("-xzf").arg(blob("/layers/0/digest")).arg("-C").arg(&root))?;
        let mut start = Command::new("unshare");
        start.env_clear().args(["--map-user=65534", "--map-group=65534", "--root"]).arg(root);
        let version = sandbox.output(start.args([text(&config, "/config/Entrypoint/0"), "--version"]))?;
        assert!(version.contains(env!("CARGO_PKG_VERSION")), "{name} printed {version}");
    }
    Ok(())
}
