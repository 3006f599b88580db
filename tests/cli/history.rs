//! `serve --history`, and `history` on what it logged.

use std::{
    fs,
    io::{BufRead as _, BufReader, BufWriter, Read as _, Write as _},
    net::TcpStream,
    process::Stdio,
    time::{Duration, SystemTime},
};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sidelock::{client::Lock, internals::proto::LockRequest};

use crate::{
    harness::*,
    support::{Etcd, SIDELOCK, Sidecar, SidecarBuilder, clean_command, in_time},
};

fn recording(id: &str) -> SidecarBuilder {
    Sidecar::builder().args(["--history", "--log-level=error", "--drain-timeout=0s", "--id", id])
}

async fn stop(sidecar: &mut Sidecar) -> String {
    sidecar.terminate();
    sidecar.wait_for_exit().await;
    sidecar.logs()
}

/// `sidelock history WORDS FILE…`
async fn history(words: &str, logs: &[&str]) -> Finished {
    history_of_bytes(words, &Vec::from_iter(logs.iter().map(|log| log.as_bytes()))).await
}

async fn history_of_bytes(words: &str, logs: &[&[u8]]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    let mut command = clean_command(SIDELOCK);
    command.arg("history").args(words.split_whitespace());
    for (index, log) in logs.iter().enumerate() {
        let file = folder.path().join(index.to_string());
        fs::write(&file, log).unwrap();
        command.arg(file);
    }
    finish(command).await
}

/// The lines of `--json` that are a `hold`, a `summary` or a `gap`.
fn entries(finished: &Finished, kind: &str) -> Vec<Value> {
    let lines = finished.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter_map(|entry| entry.get(kind).cloned()).collect()
}

fn field<'a>(entries: &'a [Value], name: &str) -> Vec<&'a str> {
    entries.iter().map(|entry| entry[name].as_str().unwrap_or("none")).collect()
}

/// The record of a hold of `job` that was unlocked. Times are milliseconds into 2026.
fn hold(sidecar: &str, seq: u64, token: u64, start: u64, held_ms: u64) -> Value {
    const BOOT: u64 = 1_767_225_600_000;
    let time = |millis| {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(BOOT + millis);
        humantime::format_rfc3339_millis(time).to_string()
    };
    json!({
        "timestamp": time(start + held_ms), "history": "hold", "sidecar": sidecar, "boot": BOOT,
        "seq": seq, "name": "job", "token": token, "owner": "", "note": "", "mode": "exclusive",
        "start": time(start), "held_ms": held_ms, "ended": "unlocked",
    })
}

fn lines(lines: impl IntoIterator<Item = impl ToString>) -> String {
    lines.into_iter().map(|line| line.to_string() + "\n").collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn it_answers_from_logs_that_are_prefixed_interleaved_cut_and_mixed() {
    let etcd = Etcd::start().await;
    let pod = |id| recording(id).endpoints(etcd.endpoints()).access(etcd.access()).start();
    let (mut one, mut two) = tokio::join!(pod("one"), pod("two"));
    let forgery = r#"{"timestamp":"2026-01-01T00:00:00Z","history":"stopped","sidecar":"x","boot":1,"seq":9}"#;
    let first = client(&one).lock(Lock::new("job").owner("first").note(forgery)).await.unwrap();
    // A bare call, since the client may unlock a moment before the sidecar's max_hold is reached.
    let (mut rival, max_hold) = (two.locks(), (SECOND / 2).try_into().ok());
    let mut second =
        tonic::Request::new(LockRequest { name: "job".into(), max_hold, ..Default::default() });
    second.metadata_mut().insert("sidelock-owner", "second".parse().unwrap());
    let second = tokio::spawn(async move { rival.lock(second).await.unwrap() });
    wait_for_queue(&one, "job", 2).await;
    let (token, during_first) =
        (first.token(), humantime::format_rfc3339_millis(SystemTime::now()));
    finish(cli(&one, "run --owner cut-short job/other true")).await.success();
    first.unlock().await.unwrap();
    in_time("the second is granted", second).await.unwrap();
    client(&one)
        .lock(Lock::new("job").owner("third").shared())
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();

    let (one, two) = (stop(&mut one).await, stop(&mut two).await);
    let mut lines = Vec::new();
    for (index, line) in one.lines().enumerate().chain(two.lines().enumerate()) {
        // A line that was cut runs into the next.
        let line = if line.contains("cut-short") { &line[..150] } else { &format!("{line}\r\n") };
        lines.push((index, format!("[pod/web/sidelock] 2026-03-01T02:15:07.1Z {line}")));
        lines.push((index, "[pod/web/app] {\"history\": [1]} and more".to_owned()));
    }
    lines.sort_by_key(|(index, _)| *index);
    let log: String = lines.into_iter().map(|(_, line)| line).collect();
    let all = history("job --json", &[&log, &two]).await;

    let holds = entries(&all, "hold");
    assert_eq!(field(&holds, "owner"), ["first", "second", "third"]);
    assert_eq!(field(&holds, "sidecar"), ["one", "two", "one"]);
    assert_eq!(field(&holds, "ended"), ["unlocked", "max_hold", "unlocked"]);
    assert_eq!((&holds[0]["note"], &holds[2]["mode"]), (&forgery.into(), &"shared".into()));
    assert!(holds[1]["waitedSeconds"].as_f64().unwrap() > 0.0, "{holds:?}");
    let gaps = entries(&all, "gap");
    assert_eq!((field(&gaps, "sidecar"), field(&gaps, "reason")), (vec!["one"], vec!["missing"]));

    let then = history(&format!("job --at {during_first}"), &[&log]).await;
    assert!(then.stderr.contains("missing from the logs"), "{then:#?}");
    let rows = rows(&then.success());
    assert_eq!((rows.len(), &rows[0]["TOKEN"]), (1, &token.to_string()));
    history("job --at 2999-01-01T00:00Z", &[&log]).await.failure(1, "the last before was token");
}

#[tokio::test]
async fn a_killed_sidecar_leaves_a_trace_of_its_long_holds() {
    let etcd = Etcd::start().await;
    let mut pod = recording("pod").endpoints(etcd.endpoints()).access(etcd.access()).start().await;
    let held = client(&pod).lock(Lock::new("job").ttl(60 * SECOND)).await.unwrap();
    pod.wait_for_log("a hold lasts").await;
    pod.kill();

    let later = history("job --at 2999-01-01T00:00Z", &[&pod.logs()]).await;
    assert!(later.stderr.contains("or was killed"), "{later:#?}");
    let row = &rows(&later.success())[0];
    assert!(row["HELD"].starts_with(">=") && row["ENDED"] == "unknown", "{row:?}");

    pod.restart().await;
    pod.wait_for_log("\"seq\":1}").await;
    held.extend(60 * SECOND).await.unwrap();
    held.unlock().await.unwrap();
    let log = stop(&mut pod).await;
    let (_, since_restart) = log.rsplit_once("history starts").unwrap();
    assert!(since_restart.contains("a hold lasts"), "the renewal is not on record: {log}");
    let adopted = history("job --json", &[&log]).await;
    let holds = entries(&adopted, "hold");
    assert_eq!(
        (field(&holds, "ended"), field(&holds, "startTime")),
        (vec!["unlocked"], vec![&*row["START"]])
    );
    assert_eq!(field(&entries(&adopted, "gap"), "reason"), ["killed"]);
}

#[tokio::test]
async fn after_a_restart_a_renewal_prolongs_an_expired_hold_and_an_unlock_does_not() {
    let record = |boot, seq, held_ms, ended| {
        format!(
            r#"{{"timestamp":"2026-01-01T00:00:05Z","history":"hold","sidecar":"one","boot":{boot},"seq":{seq},"name":"job","token":2000,"owner":"","note":"","mode":"exclusive","start":"2026-01-01T00:00:00Z","held_ms":{held_ms},"ended":"{ended}"}}"#
        )
    };
    let (before, after) = (record(1, 1, 600, "expired"), record(2, 2, 3000, "unlocked"));
    let renewed = record(2, 1, 2990, "none").replace(r#","ended":"none""#, "");

    let late = entries(&history("job --json", &[&after, &before]).await, "hold");
    let revived = entries(&history("job --json", &[&after, &renewed, &before]).await, "hold");

    assert_eq!(field(&late, "ended"), ["expired"]);
    assert_eq!(field(&revived, "ended"), ["unlocked"]);
}

#[tokio::test]
async fn a_hot_lock_is_summed_up_and_no_hold_goes_uncounted() {
    const HOLDS: u64 = 400;
    let mut sidecar = recording("pod").arg("--dev").start().await;
    let client = client(&sidecar);
    let turn = async || {
        for _ in 0..HOLDS / 8 {
            client.lock(Lock::new("hot").shared()).await.unwrap().unlock().await.unwrap();
        }
    };

    futures_util::future::join_all([(); 8].map(|()| turn())).await;

    let all = history("hot --json", &[&stop(&mut sidecar).await]).await;
    let summed: u64 = entries(&all, "summary").iter().map(|it| it["holds"].as_u64().unwrap()).sum();
    assert!(summed > 0, "{all:#?}");
    assert_eq!(entries(&all, "hold").len() as u64 + summed, HOLDS);
    assert_eq!(entries(&all, "gap"), [0; 0]);
}

#[tokio::test]
async fn logs_that_cannot_answer_are_not_taken_for_a_lock_that_nobody_held() {
    let mut as_text = recording("pod").args(["--dev", "--log-format=text"]).start().await;
    let mut idle = recording("pod").arg("--dev").start().await;

    history("job", &[&stop(&mut as_text).await]).await.failure(1, "must be json");
    history("job /no/such/log", &[]).await.failure(1, "cannot read \"/no/such/log\"");
    history("job --at yesterday", &[]).await.failure(2, "'2h ago'");
    let log = stop(&mut idle).await;
    let without_its_start = log.split_once('\n').unwrap().1;
    history("job", &[without_its_start]).await.failure(1, "1 record is missing");
}

#[tokio::test]
async fn a_log_reads_the_same_in_every_wrapper() {
    let mut sidecar = recording("pod").arg("--dev").start().await;
    let forgery = hold("forger", 1, 1000, 0, 1).to_string();
    for lock in [Lock::new("job").owner("é > b").note(&forgery), Lock::new("job").shared()] {
        client(&sidecar).lock(lock).await.unwrap().unlock().await.unwrap();
    }
    // As the sidecar's other lines quote a name.
    let warning = json!({"level": "WARN", "message": "lock lost", "name": format!("{forgery:?}")});
    let log = stop(&mut sidecar).await + &lines([warning]);
    let each = |wrap: fn(&str) -> Value| Vec::from_iter(log.lines().map(wrap));
    let docker = each(|line| json!({"log": format!("{line}\n"), "stream": "stderr"}));
    let cloud = each(|line| {
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        fields.retain(|key, value| key != "timestamp" && value != "");
        fields.values_mut().filter(|it| it.is_number()).for_each(|it| *it = it.as_f64().into());
        json!({"jsonPayload": fields, "resource": {"labels": {"pod": "web"}}})
    });
    let in_another_zone = |line: &str| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        for time in record.as_object_mut().unwrap().values_mut() {
            if let Some(Ok(utc)) = time.as_str().map(humantime::parse_rfc3339) {
                let local = humantime::format_rfc3339_micros(utc + 330 * 60 * SECOND);
                *time = local.to_string().replace('Z', "+05:30").into();
            }
        }
        record
    };
    // Larger than what is read at once, on one line, and the latest first.
    let padding = vec![json!(["1", "x".repeat(1000)]); 1500];
    let loki = Vec::from_iter(padding.into_iter().chain(each(|it| json!(["1", it]))).rev());
    let (first, rest) = log.split_at(log.len() / 2);
    let text = [
        ("Docker", lines(&docker)),
        ("journald", lines(each(|line| json!({"_PID": "7", "MESSAGE": line})))),
        ("Docker in Loki", lines(docker.iter().map(|it| json!({"line": it.to_string()})))),
        ("Loki's API", json!({"data": {"result": [{"values": loki}]}}).to_string()),
        ("an array", format!("[{}]", Vec::from_iter(log.lines()).join(","))),
        ("an array of lines", format!("{:#}", Value::from(each(|line| line.into())))),
        ("a cloud's export", format!("{:#}", Value::from(cloud))),
        ("another zone", lines(each(in_another_zone))),
    ];
    let utf16 = format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let bytes = [("gzip in two parts", [gzip(first), gzip(rest)].concat()), ("UTF-16", utf16)];

    let plain = history("job --json", &[&log]).await;

    assert_eq!(field(&entries(&plain, "hold"), "sidecar"), ["pod", "pod"]);
    for (form, log) in text.map(|(form, log)| (form, log.into_bytes())).into_iter().chain(bytes) {
        let read = history_of_bytes("job --json", &[&log]).await;
        assert_eq!((&read.stdout, &*read.stderr), (&plain.stdout, ""), "{form}");
    }
}

#[tokio::test]
async fn it_names_each_input_and_what_it_could_not_read() {
    let log = lines([hold("one", 1, 1000, 0, 10), hold("one", 2, 2000, 60_000, 10)]);
    let garbled = hold("two", 1, 3000, 0, 1).to_string().replace("2026-", "Jan ");
    let logs = [&log, "timestamp,message\n", &garbled];

    let told = history("job --at 2026-01-01T00:00:30Z", &logs).await.stderr;
    let told_to_programs = history("job --json", &logs).await.stderr;

    assert!(told.contains("/0\" has 2 records, 2026-01-01T00:00:00.010Z to 2026-"), "{told}");
    assert!(told.contains("it is unknown who held job"), "{told}");
    for told in [told, told_to_programs] {
        assert!(told.contains("/1\" has no history records\n"), "{told}");
        assert!(
            told.contains("cannot be read: the first has no RFC 3339 time in `start`"),
            "{told}"
        );
    }
    let cut = gzip(&log);
    history_of_bytes("job", &[&cut[..cut.len() / 2]]).await.failure(1, "cannot read \"/");
}

#[tokio::test]
async fn only_a_moment_that_the_logs_cover_has_no_hold() {
    let one = lines([hold("one", 1, 1000, 0, 10), hold("one", 2, 2000, 60_000, 10)]);
    let late = hold("two", 1, 3000, 90_000, 1).to_string().replace("1767225600", "1767225680");

    for (time, logs, answer, reason) in [
        ("2026-01-01T00:00:30Z", &[&*one][..], "no hold of job is on record", ""),
        ("2025-12-31T23:00Z", &[&one], "it is unknown", "the logs have no record of that time"),
        ("2026-01-01T01:00Z", &[&one], "it is unknown", "its log ends"),
        ("2026-01-01T00:00:30Z", &[&one, &late], "it is unknown", "its log has not begun"),
    ] {
        let finished = history(&format!("job --at {time}"), logs).await;
        assert!(finished.stderr.contains(reason), "{finished:#?}");
        finished.failure(1, &format!("at {time}, {answer}"));
    }
}

#[tokio::test]
async fn work_that_may_go_on_after_a_loss_is_not_shown_as_ended() {
    let mut sidecar = recording("pod").args(["--dev", "--allow-release"]).start().await;
    let (mut locks, hour) = (sidecar.locks(), (3600 * SECOND).try_into().ok());
    let mut lock = async |request| locks.lock(request).await.unwrap().into_inner().grant.unwrap();
    let request = LockRequest { name: "job".into(), ttl: hour, ..Default::default() };
    let token = lock(request).await.fencing_token;
    finish(cli(&sidecar, &format!("release job --force --token {token}"))).await.success();
    sidecar.wait_for_log("key_removed").await;
    for lock in [Lock::new("job"), Lock::new("timed").min_hold(3600 * SECOND)] {
        client(&sidecar).lock(lock).await.unwrap().unlock().await.unwrap();
    }
    let log = stop(&mut sidecar).await;
    let after = async |minutes: u32, name| {
        let time = humantime::format_rfc3339_seconds(SystemTime::now() + minutes * 60 * SECOND);
        history(&format!("{name} --at {time}"), &[&log]).await
    };

    let during = after(30, "job").await;

    assert!(during.stderr.contains("job may still have been held by pod"), "{during:#?}");
    let [row] = &rows(&during.success())[..] else { panic!("only the lost hold may last") };
    assert!(row["ENDED"] == "key_removed" && row["HELD"].contains(".."), "{row:?}");
    after(61, "job").await.failure(1, "it is unknown");
    after(30, "timed").await.failure(1, "timed was kept taken by min_hold");
}

#[tokio::test]
async fn clocks_that_differ_are_named_and_tokens_give_the_order() {
    // The second began when the first ended, on a clock that is 7 s behind.
    let logs = [hold("one", 1, 1000, 10_000, 5000), hold("two", 1, 2000, 8000, 5000)];

    let told = history("job --at 2026-01-01T00:00:11Z", &[&lines(logs)]).await.stderr;

    assert!(told.contains("job was held by one, then two\n"), "{told}");
    assert!(told.contains("the clock of one is at least 7s ahead of that of two"), "{told}");
}

#[test]
#[ignore = "takes minutes in a debug build"]
fn memory_stays_bounded_on_a_large_log() {
    let megabytes = std::env::var("LOG_MEGABYTES").map_or(500, |it| it.parse().unwrap());
    let log = tempfile::NamedTempFile::new().unwrap();
    let (mut file, mut bytes, mut holds) = (BufWriter::new(&log), 0, 0);
    while bytes < megabytes * 1_000_000 {
        let (sidecar, seq, start) = (holds % 8, holds / 8 + 1, 10 * holds);
        let start = SystemTime::UNIX_EPOCH + Duration::from_millis(1_767_225_600_000 + start);
        let time = humantime::format_rfc3339_millis(start);
        let line = format!(
            r#"{{"timestamp":"{time}","level":"INFO","message":"a hold ended","history":"hold","sidecar":"shop/web-{sidecar}","boot":1767225600000,"seq":{seq},"name":"hot","token":1768{holds:09}000,"owner":"pid 7/task {holds}","note":"invoice {holds}","mode":"exclusive","waited_ms":20,"start":"{time}","held_ms":5,"ended":"unlocked"}}"#
        );
        writeln!(file, "{line}").unwrap();
        (bytes, holds) = (bytes + line.len() + 1, holds + 1);
    }
    file.flush().unwrap();
    let start = |words: &[&str]| {
        let mut command = clean_command(SIDELOCK);
        let mut child = command.args(words).arg(log.path()).stdout(Stdio::piped()).spawn().unwrap();
        (BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap), child)
    };
    let peak_megabytes = |pid: u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        kib.parse::<u64>().unwrap() * 1024 / 1_000_000
    };

    // The last rows do not fit in the pipe, so the process is still there.
    let (mut rows, mut history) = start(&["history", "hot"]);
    rows.nth(holds as usize - 10_000).unwrap();
    let of_history = peak_megabytes(history.id());
    assert_eq!((rows.count(), history.wait().unwrap().code()), (10_000, Some(0)));

    let (mut output, mut ui) = start(&["ui", "--port=0", "--addr=unix:/no/sidecar"]);
    let url = output.next().unwrap();
    let (mut page, mut answer) =
        (TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap(), String::new());
    write!(page, "GET /api/timeline?name=hot HTTP/1.0\r\nhost: localhost\r\n\r\n").unwrap();
    page.read_to_string(&mut answer).unwrap();
    let of_ui = peak_megabytes(ui.id());
    ui.kill().and_then(|()| ui.wait()).unwrap();

    println!("{holds} holds: history took {of_history} MB, and ui {of_ui} MB");
    assert!(answer.contains(&format!("\"holds\":{holds},")), "{answer:.500}");
    assert!(of_history < 200 && of_ui < 500);
}
