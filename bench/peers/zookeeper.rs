//! Three ZooKeeper servers, which sync each write to disk as etcd does, and Curator's callers.

use std::{ffi::OsStr, fs, process::Command};

use anyhow::Result;
use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{external::External, follower_first};
use crate::{
    distance::Distance,
    load::{Load, Trace},
    support::{Port, Process, retry},
};

/// The sync limit is long so that the leader lasts through the freezes between runs.
const SETTINGS: &str = "tickTime=2000\ninitLimit=30\nsyncLimit=10000\nadmin.enableServer=false\n";

pub struct ZooKeeper {
    callers: External,
    servers: Vec<Process>,
    members: [Member; 3],
    _directory: TempDir,
}

struct Member {
    client: Port,
    quorum: Port,
    election: Port,
}

impl ZooKeeper {
    pub fn start(classpath: &OsStr) -> Result<Self> {
        let java = |class: &str| {
            let mut command = Command::new("java");
            command.args(["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-cp"]).arg(classpath);
            command.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", class]);
            command
        };
        let directory = tempfile::tempdir()?;
        let members = [(); 3].map(|()| Member::claim());
        let ensemble: String = (1..).zip(&members).map(|(id, member)| member.entry(id)).collect();
        let mut servers = Vec::new();
        for id in 1..=members.len() {
            let home = directory.path().join(id.to_string());
            fs::create_dir(&home)?;
            fs::write(home.join("myid"), id.to_string())?;
            let settings = format!("{SETTINGS}dataDir={}\n{ensemble}", home.display());
            fs::write(home.join("zoo.cfg"), settings)?;
            let mut command = java("org.apache.zookeeper.server.quorum.QuorumPeerMain");
            command.arg(home.join("zoo.cfg"));
            servers.push(Process::spawn(command));
        }
        let callers = External::start(java("CuratorCallers").into())?;
        Ok(Self { callers, servers, members, _directory: directory })
    }

    /// Leaves the servers frozen.
    pub async fn run(&mut self, load: Load, distance: Distance) -> Result<Trace> {
        self.servers.iter().for_each(Process::thaw);
        let leader = retry("ZooKeeper has a leader and two followers", || self.leader()).await;
        let addresses = self.members.iter().map(|member| member.client.address()).collect();
        let afar = distance.reach(&follower_first(addresses, leader)).await?;
        let trace = self.callers.run(&afar.addresses, load).await;
        self.servers.iter().for_each(Process::freeze);
        trace
    }

    async fn leader(&self) -> Option<usize> {
        let modes = join_all(self.members.iter().map(Member::mode)).await;
        let modes: Vec<String> = modes.into_iter().collect::<Option<_>>()?;
        modes.iter().position(|mode| mode == "leader")
    }
}

impl Member {
    fn claim() -> Self {
        Self { client: Port::claim(), quorum: Port::claim(), election: Port::claim() }
    }

    fn entry(&self, id: usize) -> String {
        let (quorum, election) = (self.quorum.address(), self.election.number());
        format!("server.{id}={quorum}:{election};{}\n", self.client.address())
    }

    /// `leader` or `follower`, once it serves.
    async fn mode(&self) -> Option<String> {
        let mut stream = TcpStream::connect(self.client.address()).await.ok()?;
        stream.write_all(b"srvr").await.ok()?;
        let mut status = String::new();
        stream.read_to_string(&mut status).await.ok()?;
        status.lines().find_map(|line| line.strip_prefix("Mode: ")).map(str::to_owned)
    }
}
