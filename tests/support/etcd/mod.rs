//! A real etcd cluster. Members are numbered from 0.

mod faults;

use std::{env, ffi::OsString, path::PathBuf, process::Command, time::Duration};

use etcd_client::{Client, ConnectOptions, GetOptions, KeyValue, TlsOptions};
use tempfile::TempDir;

pub use self::faults::{BUMP, OUTAGE};
use super::{
    Access, Metrics, Port, Process, Proxy, access, clean_command, http_get,
    process::server_command, retry,
};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a member may take to answer before the next is asked.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Etcd {
    processes: Vec<Process>,
    members: Vec<Member>,
    access: Access,
    scheme: &'static str,
    options: ConnectOptions,
    directory: TempDir,
}

#[derive(Default)]
pub struct EtcdBuilder {
    members: usize,
    flags: Vec<String>,
    peer_proxies: bool,
    access: Access,
    tls: Option<TlsOptions>,
}

struct Member {
    name: String,
    client_port: Port,
    peer_port: Port,
    metrics_port: Port,
    peer_proxy: Option<Proxy>,
}

impl EtcdBuilder {
    pub fn members(self, members: usize) -> Self {
        Self { members, ..self }
    }

    /// More flags for every member, such as `--quota-backend-bytes=1000000`.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Routes the traffic between members through proxies, which [`Etcd::isolate`] needs.
    pub fn peer_proxies(self) -> Self {
        Self { peer_proxies: true, ..self }
    }

    /// Serves clients over TLS, given `--cert-file` and `--key-file` among the flags. The
    /// harness itself connects with `tls`.
    pub fn tls(self, tls: TlsOptions) -> Self {
        Self { tls: Some(tls), access: Access::Open, ..self }
    }

    /// Overrides `SECURE_ETCD`. The harness's own clients are root in any case.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Returns once every member serves reads.
    pub async fn start(mut self) -> Etcd {
        let access = self.access;
        if access != Access::Open {
            self.tls = Access::Root.tls();
            self.flags.extend(access::server_flags());
        }
        let mut members = Vec::new();
        for index in 0..self.members {
            let [client_port, peer_port, metrics_port] = [(); 3].map(|()| Port::claim());
            let peer_proxy =
                if self.peer_proxies { Some(Proxy::to(peer_port.address()).await) } else { None };
            let name = format!("m{index}");
            members.push(Member { name, client_port, peer_port, metrics_port, peer_proxy });
        }
        let options = ConnectOptions::new().with_timeout(CALL_TIMEOUT);
        let (scheme, options) = match self.tls {
            Some(tls) => ("https", options.with_tls(tls)),
            None => ("http", options),
        };
        let directory = tempfile::tempdir().unwrap();
        let mut etcd = Etcd { processes: Vec::new(), members, access, scheme, options, directory };
        for index in 0..self.members {
            let mut command = server_command(program("ETCD", "etcd"));
            command.args(etcd.identity_flags(index)).args(&self.flags);
            command.arg(format!("--listen-client-urls={}", etcd.endpoint(index)));
            command.arg(format!("--advertise-client-urls={}", etcd.endpoint(index)));
            let peer_address = etcd.members[index].peer_port.address();
            command.arg(format!("--listen-peer-urls=http://{peer_address}"));
            let metrics_address = etcd.members[index].metrics_port.address();
            command.arg(format!("--listen-metrics-urls=http://{metrics_address}"));
            etcd.processes.push(Process::spawn(command));
        }
        etcd.set_up().await;
        etcd
    }
}

/// Starting and reaching it.
impl Etcd {
    /// One member.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// Three members.
    pub async fn cluster() -> Self {
        Self::builder().members(3).start().await
    }

    pub fn builder() -> EtcdBuilder {
        EtcdBuilder::default().members(1)
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// A member's client address, as `127.0.0.1:PORT`.
    pub fn address(&self, member: usize) -> String {
        self.members[member].client_port.address()
    }

    /// A member's client URL.
    pub fn endpoint(&self, member: usize) -> String {
        format!("{}://{}", self.scheme, self.address(member))
    }

    /// All client URLs, as `--endpoints` takes them.
    pub fn endpoints(&self) -> String {
        (0..self.size()).map(|member| self.endpoint(member)).collect::<Vec<_>>().join(",")
    }

    /// A client of a member that serves reads just now.
    pub async fn client(&self) -> Client {
        self.ask_any("a member serves reads", |member| self.serving(member)).await
    }

    /// A client of this member alone.
    pub async fn client_of(&self, member: usize) -> Client {
        self.connect(member).await.unwrap()
    }

    /// `etcdctl`, aimed at this cluster.
    pub fn etcdctl(&self) -> Command {
        let mut command = clean_command(program("ETCDCTL", "etcdctl"));
        command.arg(format!("--endpoints={}", self.endpoints())).envs(self.access.variables());
        command
    }

    /// How its sidecars get in.
    pub fn access(&self) -> Access {
        self.access
    }

    pub async fn wait_until_ready(&self) {
        for member in 0..self.size() {
            retry("etcd serves reads", || self.serving(member)).await;
        }
    }

    /// Turns authentication on. From then on the harness's own clients are root.
    pub async fn enable_auth(&mut self) {
        let mut client = self.client().await;
        client.user_add("root", "root", None).await.unwrap();
        client.role_add("root").await.unwrap();
        client.user_grant_role("root", "root").await.unwrap();
        client.auth_enable().await.unwrap();
        self.options = self.options.clone().with_user("root", "root");
    }
}

/// Looking inside.
impl Etcd {
    /// The keys under `prefix`, in key order.
    pub async fn keys(&self, prefix: &str) -> Vec<String> {
        let records = self.records(prefix).await;
        records.iter().map(|record| String::from_utf8_lossy(record.key()).into_owned()).collect()
    }

    /// The keys under `prefix` with their values, revisions and leases, in key order.
    pub async fn records(&self, prefix: &str) -> Vec<KeyValue> {
        retry("etcd lists keys", || async {
            let mut kv = self.client().await.kv_client().max_decoding_message_size(usize::MAX);
            Some(kv.get(prefix, Some(GetOptions::new().with_prefix())).await.ok()?.take_kvs())
        })
        .await
    }

    /// Whatever sidecars have left under the default prefix, but for the keys that are to stay.
    pub async fn tickets(&self) -> Vec<KeyValue> {
        let mut records = self.records("sidelock/").await;
        records.retain(|record| {
            record.key() != b"sidelock/offset" && !record.key().starts_with(b"sidelock/\x01")
        });
        records
    }

    pub async fn revision(&self) -> i64 {
        self.client().await.get("any", None).await.unwrap().header().unwrap().revision()
    }

    /// Waits for a leader that has a quorum.
    pub async fn leader(&self) -> usize {
        self.ask_any("etcd has a leader", |member| async move {
            let status = self.serving(member).await?.status().await.ok()?;
            (status.leader() == status.header()?.member_id()).then_some(member)
        })
        .await
    }

    pub async fn follower(&self) -> usize {
        (self.leader().await + 1) % self.size()
    }

    pub async fn metrics(&self, member: usize) -> Metrics {
        Metrics(http_get(&self.members[member].metrics_port.address(), "/metrics").await.1)
    }

    pub fn process(&self, member: usize) -> &Process {
        &self.processes[member]
    }
}

impl Etcd {
    /// Readies members that have started without data.
    async fn set_up(&self) {
        self.wait_until_ready().await;
        if self.access != Access::Open {
            access::require_login(self.client().await).await;
            self.wait_until_ready().await;
        }
    }

    async fn connect(&self, member: usize) -> Result<Client, etcd_client::Error> {
        Client::connect([self.endpoint(member)], Some(self.options.clone())).await
    }

    async fn serving(&self, member: usize) -> Option<Client> {
        let probe = async {
            let mut client = self.connect(member).await.ok()?;
            client.get("any", None).await.ok().map(|_| client)
        };
        tokio::time::timeout(PROBE_TIMEOUT, probe).await.ok()?
    }

    /// Asks all members at once, so that a frozen one costs no time.
    async fn ask_any<T, F>(&self, what: &str, ask: impl Fn(usize) -> F) -> T
    where
        F: Future<Output = Option<T>>,
    {
        let ask = &ask;
        let keep_asking = |member| Box::pin(retry(what, move || ask(member)));
        futures_util::future::select_all((0..self.size()).map(keep_asking)).await.0
    }

    fn identity_flags(&self, index: usize) -> [String; 4] {
        let entry = |member: &Member| format!("{}={}", member.name, member.peer_url());
        let cluster: Vec<String> = self.members.iter().map(entry).collect();
        [
            format!("--name={}", self.members[index].name),
            format!("--data-dir={}", self.data_directory(index).display()),
            format!("--initial-advertise-peer-urls={}", self.members[index].peer_url()),
            format!("--initial-cluster={}", cluster.join(",")),
        ]
    }

    fn data_directory(&self, member: usize) -> PathBuf {
        self.directory.path().join(&self.members[member].name)
    }
}

impl Member {
    fn peer_url(&self) -> String {
        let address = self.peer_proxy.as_ref().map_or(self.peer_port.address(), Proxy::address);
        format!("http://{address}")
    }

    fn peer_proxy(&self) -> &Proxy {
        self.peer_proxy.as_ref().expect("the cluster was built with peer_proxies()")
    }
}

fn program(variable: &str, otherwise: impl Into<OsString>) -> OsString {
    env::var_os(variable).unwrap_or_else(|| otherwise.into())
}
