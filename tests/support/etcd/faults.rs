//! What can befall a cluster.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use etcd_client::CompactionOptions;

use super::{Etcd, Process, clean_command, program, retry};

/// Tokens may trail the clock by 5 s, so they are sure to rise only across a longer outage.
pub const OUTAGE: Duration = Duration::from_millis(5100);

/// The flags with which a restore takes the revision far ahead, so that it does not show.
pub const BUMP: &[&str] = &["--bump-revision=1000000000", "--mark-compacted"];

impl Etcd {
    pub fn kill(&mut self, member: usize) {
        self.processes[member].kill();
    }

    pub fn kill_all(&mut self) {
        self.processes.iter_mut().for_each(Process::kill);
    }

    /// Kills the member if it runs, and starts it on the same data and ports. Returns at once,
    /// because it may need others for a quorum: see [`Self::wait_until_ready`].
    pub fn restart(&mut self, member: usize) {
        self.processes[member].respawn();
    }

    /// Returns once every member serves reads again.
    pub async fn restart_all(&mut self) {
        self.kill_all();
        self.processes.iter_mut().for_each(Process::respawn);
        self.wait_until_ready().await;
    }

    pub fn freeze(&self, member: usize) {
        self.processes[member].freeze();
    }

    pub fn thaw(&self, member: usize) {
        self.processes[member].thaw();
    }

    /// Silently cuts a member's Raft traffic, both ways. Its clients still reach it.
    pub fn isolate(&self, member: usize) {
        self.members[member].peer_proxy().blackhole();
        for other in &self.members {
            other.peer_proxy().mute_peer(self.members[member].peer_url());
        }
    }

    /// Ends every isolation.
    pub fn rejoin(&self) {
        self.members.iter().for_each(|member| member.peer_proxy().heal());
    }

    pub async fn move_leader(&self, to: usize) {
        let id = self.client_of(to).await.status().await.unwrap().header().unwrap().member_id();
        retry("the leader moves", || async {
            let leader = self.leader().await;
            if leader != to {
                let _ = self.client_of(leader).await.move_leader(id).await;
            }
            (leader == to).then_some(())
        })
        .await;
    }

    /// Discards all history before the current revision.
    pub async fn compact(&self) {
        let (revision, options) = (self.revision().await, CompactionOptions::new().with_physical());
        if let Err(error) = self.client().await.compact(revision, Some(options)).await {
            assert!(error.to_string().contains("has been compacted"), "{error}");
        }
    }

    /// Saves a snapshot, which lasts as long as the cluster.
    pub async fn snapshot(&self) -> PathBuf {
        let mut stream = self.client().await.snapshot().await.unwrap();
        let mut bytes = Vec::new();
        while let Some(part) = stream.message().await.unwrap() {
            bytes.extend(part.blob());
        }
        let path = self.directory.path().join(format!("{}.snapshot", fastrand::u64(..)));
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Kills every member and starts it from the snapshot, with the same cluster id.
    pub async fn restore(&mut self, snapshot: &Path) {
        self.restore_with(snapshot, &[]).await;
    }

    /// As [`Self::restore`], with more flags for `snapshot restore`. A new
    /// `--initial-cluster-token` changes the cluster id.
    pub async fn restore_with(&mut self, snapshot: &Path, flags: &[&str]) {
        self.load(snapshot, flags).await;
        self.restart_all().await;
    }

    /// As [`Self::restore_with`], but leaves the members down.
    pub async fn load(&mut self, snapshot: &Path, flags: &[&str]) {
        self.erase();
        for member in 0..self.size() {
            // etcdutl took this job over from etcdctl in 3.5.
            let mut command = clean_command(program("ETCDUTL", program("ETCDCTL", "etcdctl")));
            command.args(["snapshot", "restore"]).arg(snapshot);
            command.args(self.identity_flags(member)).args(flags);
            let mut restore = Process::spawn(command);
            assert!(restore.wait_for_exit().await.success(), "cannot restore the snapshot");
        }
    }

    /// Kills every member and starts it without data, with the same cluster id.
    pub async fn wipe(&mut self) {
        self.erase();
        self.processes.iter_mut().for_each(Process::respawn);
        self.set_up().await;
    }

    /// As [`Self::wipe`], with another cluster id.
    pub async fn replace(&mut self) {
        let token = fastrand::u64(..).to_string();
        for process in &mut self.processes {
            process.set_variable("ETCD_INITIAL_CLUSTER_TOKEN", &token);
        }
        self.wipe().await;
    }

    fn erase(&mut self) {
        self.kill_all();
        for member in 0..self.size() {
            fs::remove_dir_all(self.data_directory(member)).unwrap();
        }
    }
}
