//! The network between a controller and the API server, which a test can break.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::endpoint::runtime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Up,
    /// Requests arrive, and their replies are held back. So are the events of watches.
    OneWay,
    /// Every connection is closed, and what was held back is lost.
    Down,
}

pub(crate) struct Link {
    pub(crate) port: u16,
    state: watch::Sender<Network>,
}

impl Link {
    pub(crate) fn start(server_port: u16) -> Result<Self> {
        let listener = runtime()?.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let (port, (state, states)) = (listener.local_addr()?.port(), watch::channel(Network::Up));
        runtime()?.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server_port, states.clone()));
            }
        });
        Ok(Self { port, state })
    }

    /// `Down` returns when the connections have been closed, so that it counts however soon the next state follows.
    pub(crate) fn set(&self, state: Network) {
        self.state.send_replace(state);
        // The listener has the one receiver that stays.
        while state == Network::Down && self.state.receiver_count() > 1 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

async fn relay(mut client: TcpStream, server_port: u16, mut states: watch::Receiver<Network>) -> Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, to_client), (from_server, mut to_server)) = (client.split(), server.split());
    let replies = copy_while_up(from_server, to_client, states.clone());
    tokio::select! {
        biased;
        _ = states.wait_for(|state| *state == Network::Down) => {}
        _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
        _ = replies => {}
    }
    Ok(())
}

async fn copy_while_up(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut states: watch::Receiver<Network>,
) -> Result<()> {
    let mut bytes = Vec::with_capacity(1 << 16);
    while from.read_buf(&mut bytes).await? > 0 {
        states.wait_for(|state| *state == Network::Up).await?;
        to.write_all(&bytes).await?;
        bytes.clear();
    }
    Ok(())
}
