//! The real `sidelock serve`.

use std::{
    env,
    ffi::{OsStr, OsString},
    ops::{Deref, DerefMut},
    process::{Command, Stdio},
};

use sidelock::internals::proto::{
    election_service_client::ElectionServiceClient, inspect_service_client::InspectServiceClient,
    lock_service_client::LockServiceClient,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tonic::transport::Channel;

use super::{Access, Etcd, Port, Process, clean_command, in_time, process::server_command, retry};

/// The path of the binary under test.
pub const SIDELOCK: &str = env!("CARGO_BIN_EXE_sidelock");

/// Also a [`Process`], for `logs`, `kill`, `terminate`, `freeze`, `thaw` and `wait_for_exit`.
pub struct Sidecar {
    process: Process,
    api: Port,
    admin: Port,
}

pub struct SidecarBuilder {
    program: OsString,
    args: Vec<OsString>,
    variables: Vec<(String, OsString)>,
    /// Unset while it has no endpoints.
    access: Option<Access>,
    descriptors: Option<u32>,
    stderr: Option<Stdio>,
}

/// One scrape of `/metrics`.
pub struct Metrics(pub String);

impl SidecarBuilder {
    pub fn endpoints(mut self, endpoints: impl AsRef<str>) -> Self {
        self.access.get_or_insert_default();
        self.args(["--endpoints", endpoints.as_ref()])
    }

    /// Overrides `SECURE_ETCD`.
    pub fn access(self, access: Access) -> Self {
        Self { access: Some(access), ..self }
    }

    /// Another `sidelock` than this build.
    pub fn program(self, program: impl AsRef<OsStr>) -> Self {
        Self { program: program.as_ref().into(), ..self }
    }

    /// Its soft and hard limit on open files.
    pub fn descriptors(self, limit: u32) -> Self {
        Self { descriptors: Some(limit), ..self }
    }

    /// Where its log goes, in place of [`Process::logs`].
    pub fn stderr(self, stderr: impl Into<Stdio>) -> Self {
        Self { stderr: Some(stderr.into()), ..self }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Adds `--listen` and `--admin-listen`, and returns once both accept connections.
    pub async fn start(self) -> Sidecar {
        let (api, admin) = (Port::claim(), Port::claim());
        let builder = self.args(["--listen", &api.address(), "--admin-listen", &admin.address()]);
        let mut sidecar = Sidecar { process: builder.spawn(), api, admin };
        sidecar.wait_until_listening().await;
        sidecar
    }

    /// Expects the sidecar not to start, and returns what it said.
    pub async fn refusal(self) -> String {
        let mut process = self.args(["--listen", "127.0.0.1:0"]).spawn();
        assert!(!process.wait_for_exit().await.success(), "the sidecar exited with success");
        process.logs()
    }

    fn spawn(self) -> Process {
        let mut command = server_command(&self.program);
        if let Some(limit) = self.descriptors {
            command = server_command("sh");
            command.arg("-c").arg(format!(r#"ulimit -n {limit} && exec "$0" "$@""#));
            command.arg(&self.program);
        }
        command.arg("serve").args(self.args);
        command.envs(self.access.into_iter().flat_map(Access::variables)).envs(self.variables);
        Process::spawn_with(command, self.stderr)
    }
}

impl Sidecar {
    /// On every member of `etcd`.
    pub async fn start(etcd: &Etcd) -> Self {
        Self::builder().endpoints(etcd.endpoints()).access(etcd.access()).start().await
    }

    pub async fn on(endpoints: impl AsRef<str>) -> Self {
        Self::builder().endpoints(endpoints).start().await
    }

    pub async fn dev() -> Self {
        Self::builder().arg("--dev").start().await
    }

    pub fn builder() -> SidecarBuilder {
        SidecarBuilder {
            program: env::var_os("SIDECAR").unwrap_or(SIDELOCK.into()),
            args: Vec::new(),
            variables: Vec::new(),
            access: None,
            descriptors: None,
            stderr: None,
        }
    }

    /// The API's address, as `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        self.api.address()
    }

    pub fn admin_address(&self) -> String {
        self.admin.address()
    }

    /// A new connection, made on first use and again after a restart.
    pub fn channel(&self) -> Channel {
        Channel::from_shared(format!("http://{}", self.address())).unwrap().connect_lazy()
    }

    pub fn locks(&self) -> LockServiceClient<Channel> {
        LockServiceClient::new(self.channel())
    }

    pub fn elections(&self) -> ElectionServiceClient<Channel> {
        ElectionServiceClient::new(self.channel())
    }

    pub fn inspect(&self) -> InspectServiceClient<Channel> {
        InspectServiceClient::new(self.channel())
    }

    /// The `sidelock` command, aimed at this sidecar.
    pub fn cli(&self) -> Command {
        let mut command = clean_command(SIDELOCK);
        command.env("SIDELOCK_ADDR", self.address());
        command
    }

    pub async fn metrics(&self) -> Metrics {
        let (status, body) = http_get(&self.admin_address(), "/metrics").await;
        assert_eq!(status, 200, "{body}");
        Metrics(body)
    }

    /// Kills it if it still runs, and starts it on the same ports, and so with the same id.
    pub async fn restart(&mut self) {
        self.process.respawn();
        self.wait_until_listening().await;
    }

    async fn wait_until_listening(&mut self) {
        for address in [self.address(), self.admin_address()] {
            retry("the sidecar listens", || {
                assert!(self.process.is_running(), "the sidecar exited");
                async { TcpStream::connect(&address).await.ok() }
            })
            .await;
        }
    }
}

impl Deref for Sidecar {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Sidecar {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Metrics {
    /// The sum of the samples called `name` that have all these labels; 0 if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let samples = self.0.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        samples
            .filter(|(set, _)| set.is_empty() || set.starts_with('{'))
            .filter(|(set, _)| labels.iter().all(|(k, v)| set.contains(&format!("{k}=\"{v}\""))))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }

    pub fn value(&self, name: &str) -> f64 {
        self.sum(name, &[])
    }
}

/// The status and the body of a plain HTTP GET.
pub async fn http_get(address: &str, path: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).await.unwrap();
    // With HTTP/1.0 the body is never chunked, and ends with the connection.
    let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    in_time("the HTTP response ends", stream.read_to_string(&mut response)).await.unwrap();
    let (head, body) = response.split_once("\r\n\r\n").expect("an HTTP response");
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}
