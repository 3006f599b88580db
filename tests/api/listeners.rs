//! Flags, addresses and Unix sockets.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, path::Path};

use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

use crate::{
    calls::{lock, lock_service_client::LockServiceClient, queue, request},
    support::{
        Process, SIDELOCK, Sidecar, SidecarBuilder, clean_command, eventually_some, in_time,
    },
    web::curl,
};

fn dev() -> SidecarBuilder {
    Sidecar::builder().arg("--dev")
}

fn on_socket(path: &Path) -> SidecarBuilder {
    dev().arg(format!("--listen=unix:{}", path.display()))
}

async fn lock_through(socket: &Path, name: &str) {
    let url = format!("unix://{}", socket.display());
    LockServiceClient::connect(url).await.unwrap().lock(request(name)).await.unwrap();
}

#[tokio::test]
async fn bad_flags_are_named_and_nothing_is_bound() {
    let cases: [(&[&str], &[&str]); 13] = [
        (&[], &["--endpoints", "--dev"]),
        (&["--dev", "--endpoints=127.0.0.1:1"], &["--endpoints", "--dev"]),
        (&["--listen=:0"], &["--allow-remote", "--endpoints"]),
        (&["--dev", "--listen=localhost"], &["--listen", "HOST:PORT"]),
        (&["--dev", "--listen=unix:"], &["--listen", "path"]),
        (&["--dev", "--socket-mode=999"], &["--socket-mode", "octal"]),
        (&["--dev", "--drain-timeout=soon"], &["--drain-timeout"]),
        (&["--dev", "--max-waiters=0"], &["--max-waiters"]),
        (&["--dev", "--max-connections=7"], &["--max-connections"]),
        (&["--dev", "--memory-limit=256"], &["--memory-limit", "256Mi"]),
        (&["--dev", "--id="], &["--id"]),
        (&["--dev", "--elect-value=me"], &["--elect <NAME>"]),
        (&["--dev", "--elect=a", "--elect-ttl=1ms"], &["--elect", "ttl", "100ms"]),
    ];

    for (flags, hints) in cases {
        let said = Sidecar::builder().args(flags).refusal().await;
        assert!(hints.iter().all(|hint| said.contains(hint)), "{flags:?}: {said}");
        assert!(!said.contains("listening") && !said.contains("sidelock: sidelock:"), "{said}");
    }
}

#[tokio::test]
async fn variables_configure_it_and_localhost_is_both_address_families() {
    let mut command = clean_command(SIDELOCK);
    command.arg("serve").env("SIDELOCK_DEV", "1").env("SIDELOCK_LOG_FORMAT", "json");
    command.env("SIDELOCK_LISTEN", "localhost:0");
    let sidecar = Process::spawn(command);

    let address = eventually_some("it says where it listens", async || {
        let logs = sidecar.logs();
        let mut lines = logs.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let line =
            lines.find(|line| line["message"] == "listening" && line["listener"] == "api")?;
        Some(line["address"].as_str()?.to_owned())
    })
    .await;

    let port = address.strip_prefix("127.0.0.1:").unwrap();
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    for host in ["127.0.0.1", "localhost"].into_iter().chain(has_ipv6.then_some("[::1]")) {
        assert_eq!(curl(&[&format!("http://{host}:{port}/v1/locks")]).await.0, 200);
    }
    assert!(sidecar.logs().contains("never use it in production"));
    assert!(sidecar.logs().contains("--dev counts its fencing tokens from the clock"));
}

#[tokio::test]
async fn on_the_nodes_network_it_serves_a_unix_socket_and_no_port() {
    let (own, elsewhere) = ("--node-ip=127.0.0.1", "--node-ip=192.0.2.200");
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("api.sock");

    let said = dev().arg(own).refusal().await;

    assert!(said.contains("hostNetwork") && said.contains("Unix socket"), "{said}");
    let mut command = clean_command(SIDELOCK);
    command.args(["serve", "--dev", own, &format!("--listen=unix:{}", path.display())]);
    let sidecar = Process::spawn(command);
    sidecar.wait_for_log("listening").await;
    lock_through(&path, "a").await;
    lock(&dev().arg(elsewhere).start().await, request("a")).await;
}

#[tokio::test]
async fn a_port_in_use_stops_the_start() {
    let first = Sidecar::dev().await;

    let said = dev().args(["--listen", &first.address()]).refusal().await;

    assert!(said.contains(&format!("cannot listen on {}", first.address())), "{said}");
}

#[tokio::test]
async fn the_default_id_is_the_host_and_the_first_address() {
    let sidecar = Sidecar::dev().await;
    lock(&sidecar, request("a")).await;

    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    assert_eq!(
        queue(&sidecar, "a").await.tickets[0].sidecar,
        format!("{host}/{}", sidecar.address())
    );
}

#[tokio::test]
async fn a_unix_socket_has_its_mode_serves_both_protocols_and_goes_at_exit() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("api.sock");
    let mut sidecar = on_socket(&path).arg("--socket-mode=0606").start().await;

    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o606);
    let socket = path.to_str().unwrap();
    assert_eq!(curl(&["--unix-socket", socket, "http://any.example/v1/locks"]).await.0, 200);
    let mut client = LockServiceClient::connect(format!("unix://{socket}")).await.unwrap();
    let grant = client.lock(request("a")).await.unwrap().into_inner().grant.unwrap();
    assert!(crate::calls::unlock(&sidecar, &grant).await);

    sidecar.terminate();
    assert!(sidecar.wait_for_exit().await.success());
    assert!(!path.exists());
}

#[tokio::test]
async fn a_stale_socket_is_replaced_but_a_live_one_or_a_file_never() {
    let directory = tempfile::tempdir().unwrap();
    let (socket, file) = (directory.path().join("api.sock"), directory.path().join("notes"));
    fs::write(&file, "precious").unwrap();
    let mut first = on_socket(&socket).start().await;

    assert!(on_socket(&file).refusal().await.contains("not a socket"));
    assert!(on_socket(&socket).refusal().await.contains("another process is listening"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "precious");
    lock_through(&socket, "a").await;
    assert_eq!(queue(&first, "a").await.length, 1);

    first.kill();
    assert!(socket.exists());
    let second = on_socket(&socket).start().await;
    lock_through(&socket, "b").await;
    assert_eq!(queue(&second, "b").await.length, 1);
}

#[tokio::test]
async fn a_unix_socket_accepts_its_path_as_the_authority() {
    const DATA: u8 = 0;
    const RESET: u8 = 3;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("api.sock");
    let _sidecar = on_socket(&path).start().await;

    // As Python, and as Java and grpcurl, spell it.
    for authority in [&b"\x40\x0a:authority\x09tmp%2Fapi"[..], b"\x41\x08/tmp/api"] {
        let get = [b"\x82\x86\x04\x09/v1/locks", authority].concat();
        let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
        let mut stream = UnixStream::connect(&path).await.unwrap();
        let headers = [0, 0, get.len() as u8, 1, 5, 0, 0, 0, 1];
        stream.write_all(&[&preface[..], &headers, &get].concat()).await.unwrap();

        let body = loop {
            let mut head = [0; 9];
            in_time("a frame comes", stream.read_exact(&mut head)).await.unwrap();
            let mut payload = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
            stream.read_exact(&mut payload).await.unwrap();
            assert_ne!(head[3], RESET);
            if head[3] == DATA {
                break payload;
            }
        };
        assert!(body.starts_with(br#"{"locks":[]"#));
    }
}
