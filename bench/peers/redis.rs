//! The lock in Redis's own manual: `SET NX PX`, and a script that deletes the key if it is ours.

use std::{process::Command, time::Duration};

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    distance::Distance,
    load::{Caller, Load, Trace},
    support::{Port, Process, retry},
};

const DELETE_IF_OURS: &str =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0";

pub struct Redis {
    _server: Process,
    _directory: TempDir,
    port: Port,
}

struct SetNx {
    connection: BufReader<TcpStream>,
    set: String,
    delete: String,
    reply: String,
}

impl Redis {
    pub fn start() -> Result<Self> {
        let (port, directory) = (Port::claim(), tempfile::tempdir()?);
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &port.number().to_string(), "--save", ""]);
        command.current_dir(&directory);
        Ok(Self { _server: Process::spawn(command), _directory: directory, port })
    }

    pub async fn run(self, load: Load, distance: Distance) -> Result<Trace> {
        let connect = || async { TcpStream::connect(self.port.address()).await.ok() };
        retry("Redis listens", connect).await;
        let afar = distance.reach(&[self.port.address()]).await?;
        let mut callers = Vec::new();
        for caller in 0..load.callers {
            let connection = TcpStream::connect(&afar.addresses[0]).await?;
            connection.set_nodelay(true)?;
            let (name, owner) = (load.lock_name(caller), caller.to_string());
            callers.push(SetNx {
                connection: BufReader::new(connection),
                set: encode(&["SET", &name, &owner, "NX", "PX", "10000"]),
                delete: encode(&["EVAL", DELETE_IF_OURS, "1", &name, &owner]),
                reply: String::new(),
            });
        }
        load.run(callers).await
    }
}

impl SetNx {
    async fn reply(&mut self) -> Result<&str> {
        self.reply.clear();
        self.connection.read_line(&mut self.reply).await?;
        Ok(self.reply.trim_end())
    }
}

impl Caller for SetNx {
    type Hold = ();

    async fn lock(&mut self) -> Result<()> {
        loop {
            self.connection.write_all(self.set.as_bytes()).await?;
            match self.reply().await? {
                "+OK" => return Ok(()),
                // There is no queue to wait in. Polling faster would take the holder's CPU.
                "$-1" => tokio::time::sleep(Duration::from_millis(fastrand::u64(1..10))).await,
                other => bail!("Redis answered SET with {other:?}"),
            }
        }
    }

    async fn unlock(&mut self, (): ()) -> Result<()> {
        self.connection.write_all(self.delete.as_bytes()).await?;
        let reply = self.reply().await?;
        ensure!(reply == ":1", "Redis answered the unlock script with {reply:?}");
        Ok(())
    }
}

fn encode(words: &[&str]) -> String {
    let body: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    format!("*{}\r\n{body}", words.len())
}
