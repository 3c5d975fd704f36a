//! Stands in for a webhook server's Service: each new connection goes to the next replica that is ready.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use crate::controller::READINESS;
use crate::endpoint::{Endpoint, runtime};

/// The webhook port of each replica, and where to probe it.
type Replicas = Arc<Mutex<VecDeque<(u16, Endpoint)>>>;

pub(crate) struct Balancer {
    pub(crate) port: u16,
    replicas: Replicas,
}

impl Balancer {
    pub(crate) fn start() -> Result<Self> {
        let listener = runtime()?.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let balancer = Self { port: listener.local_addr()?.port(), replicas: Replicas::default() };
        let replicas = balancer.replicas.clone();
        runtime()?.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, replicas.clone()));
            }
        });
        Ok(balancer)
    }

    pub(crate) fn add(&self, webhook_port: u16, probes: Endpoint) {
        self.replicas.lock().push_back((webhook_port, probes));
    }

    pub(crate) fn clear(&self) {
        self.replicas.lock().clear();
    }
}

/// With no replica ready the connection is closed, which the API server reports as a failed call.
async fn forward(mut client: TcpStream, replicas: Replicas) -> Result<()> {
    let in_turn = {
        let mut replicas = replicas.lock();
        let steps = replicas.len().min(1);
        replicas.rotate_left(steps);
        replicas.clone()
    };
    for (port, probes) in in_turn {
        let probe = probes.0.send(http::Request::get(READINESS).body(Vec::new().into())?).await;
        if probe.is_ok_and(|reply| reply.status().is_success()) {
            let mut replica = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            client.set_nodelay(true)?;
            replica.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut replica).await?;
            break;
        }
    }
    Ok(())
}
