//! A throw-away cluster for the end-to-end tests and the demo.
//!
//! etcd, the API server and the controller manager are real, and listen on free loopback ports. The chart's CRDs, RBAC
//! and ConfigMaps are applied, and each controller runs as a local process with the chart's flags, under its own
//! ServiceAccount. There is no node, so Pods stay pending, and no controller makes Pods from a Deployment.
//!
//! ```text
//! let cluster = Story::begin()?;
//! let _admission = cluster.admission(&[])?;
//! cluster.install(POLICY)?;
//! cluster.scratch_namespace()?.create(POD)?.assert_denied_by("require-team-label")?;
//! ```

mod audit;
mod balancer;
mod browser;
mod chart;
mod cluster;
mod control_plane;
mod controller;
mod endpoint;
mod link;
mod objects;
mod programs;
mod sandbox;
mod story;
mod viewer;
mod wait;

pub use audit::{Audit, Write};
pub use browser::Browser;
pub use chart::helm_template;
pub use cluster::Cluster;
pub use controller::Controller;
pub use endpoint::Reply;
pub use link::Network;
pub use objects::{Objects, text};
pub use programs::{Binaries, CONTROLLERS, build, build_with, cargo, example, find_program, on_path, project_root};
pub use sandbox::{Daemon, Sandbox, free_port};
pub use story::Story;
pub use viewer::Viewer;
pub use wait::eventually;
