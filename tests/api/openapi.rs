//! `docs/openapi.json` describes what the server does, no more and no less.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{support::Sidecar, web::*};

struct Spec(Value);

impl Spec {
    fn load() -> Self {
        Self(serde_json::from_str(include_str!("../../docs/openapi.json")).unwrap())
    }

    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        node["$ref"].as_str().map_or(node, |target| self.0.pointer(&target[1..]).unwrap())
    }

    /// The verb and the description of a path's only operation.
    fn operation(&self, path: &str) -> (String, &Value) {
        let path = path.split('?').next().unwrap();
        let (verb, operation) = self.0["paths"][path].as_object().unwrap().iter().next().unwrap();
        (verb.to_uppercase(), operation)
    }

    fn json_schema<'a>(&'a self, body: &'a Value) -> &'a Value {
        self.resolve(&self.resolve(body)["content"]["application/json"]["schema"])
    }

    /// Calls the server, and checks the request and the answer against the file.
    async fn call(&self, sidecar: &Sidecar, path: &str, body: Value, expected: u16) -> Value {
        let (verb, operation) = self.operation(path);
        let (status, answer) = if verb == "POST" {
            self.check(self.json_schema(&operation["requestBody"]), &body);
            post(sidecar, path, body).await
        } else {
            get(sidecar, path).await
        };
        assert_eq!(status, expected, "{answer}");
        self.check(self.json_schema(&operation["responses"][status.to_string()]), &answer);
        answer
    }

    /// Opens a stream, and checks the request and the first line against the file.
    async fn open(
        &self,
        sidecar: &Sidecar,
        path: &str,
        body: Option<Value>,
    ) -> (CurlStream, Value) {
        let (_, operation) = self.operation(path);
        body.iter().for_each(|body| self.check(self.json_schema(&operation["requestBody"]), body));
        let mut stream = CurlStream::open(sidecar, path, body);
        let line = self.next_line(path, &mut stream).await;
        (stream, line)
    }

    async fn next_line(&self, path: &str, stream: &mut CurlStream) -> Value {
        let line = stream.next().await.unwrap();
        let content = &self.operation(path).1["responses"]["200"]["content"];
        self.check(&content["application/x-ndjson"]["schema"], &line);
        line
    }

    fn check(&self, schema: &Value, value: &Value) {
        let schema = self.resolve(schema);
        match (schema["type"].as_str(), value) {
            (Some("object"), Value::Object(fields)) => {
                for name in schema["required"].as_array().into_iter().flatten() {
                    assert!(fields.contains_key(name.as_str().unwrap()), "no {name} in {value}");
                }
                for (name, field) in fields {
                    let described = schema["properties"].get(name);
                    self.check(described.unwrap_or(&schema["additionalProperties"]), field);
                }
            }
            (Some("array"), Value::Array(items)) => {
                items.iter().for_each(|item| self.check(&schema["items"], item));
            }
            (Some("string"), Value::String(_)) => {
                assert!(schema["enum"].as_array().is_none_or(|all| all.contains(value)), "{value}");
            }
            (Some("integer"), Value::Number(_)) | (Some("boolean"), Value::Bool(_)) => {}
            _ => panic!("{value} is not described by {schema}"),
        }
    }
}

/// What a refusal says there is.
fn offered(message: &str) -> BTreeSet<String> {
    message.split_once("there are ").unwrap().1.split_terminator(", ").map(Into::into).collect()
}

#[tokio::test]
async fn the_file_has_exactly_the_servers_paths_and_request_fields() {
    let (spec, sidecar) = (Spec::load(), Sidecar::dev().await);
    let mut routes = BTreeSet::new();

    for path in spec.0["paths"].as_object().unwrap().keys() {
        let (verb, operation) = spec.operation(path);
        let (answer, fields): (_, BTreeSet<String>) = if verb == "POST" {
            let properties = spec.json_schema(&operation["requestBody"])["properties"].as_object();
            (
                post(&sidecar, path, r#"{"x":1}"#).await,
                properties.unwrap().keys().cloned().collect(),
            )
        } else {
            let parameters = operation["parameters"].as_array().unwrap().iter();
            let names = parameters.map(|parameter| parameter["name"].as_str().unwrap().to_owned());
            (get(&sidecar, &format!("{path}?x=1")).await, names.collect())
        };
        assert_eq!(offered(&refusal(answer, 400, "UNKNOWN_FIELD")), fields, "{path}");
        routes.insert(format!("{verb} {path}"));
    }

    assert_eq!(offered(&refusal(get(&sidecar, "/").await, 404, "UNKNOWN_PATH")), routes);
}

#[tokio::test]
async fn the_servers_answers_fit_the_file() {
    let (spec, sidecar) = (Spec::load(), Sidecar::dev().await);
    let call = async |path: &str, body, status| spec.call(&sidecar, path, body, status).await;
    let everything = json!({
        "name": "a", "extraNames": ["b"], "ttl": "5m", "wait": "1m", "note": "why",
        "requestId": "0123456789abcdef", "mode": "MODE_SEMAPHORE", "limit": 2, "reentryKey": "k",
        "maxHold": "1h", "minHold": "1h", "lockDelay": "1s", "guard": true, "unfair": false,
    });

    let grant = call("/v1/lock", everything, 200).await["grant"].take();
    let (handle, token) =
        (json!({"handle": grant["handle"]}), grant["fencingToken"].as_str().unwrap());
    call("/v1/lock", json!({"name": "a", "wait": "0s"}), 409).await;
    call("/v1/lock", json!({"name": ""}), 400).await;
    call("/v1/keepalive", handle.clone(), 200).await;
    let check = format!("/v1/check?name=a&fencingToken={token}");
    for path in ["/v1/locks?pageSize=1", "/v1/queue?name=a", "/v1/leader?name=a", &check] {
        call(path, Value::Null, 200).await;
    }
    call("/v1/unlock", handle.clone(), 200).await;
    call("/v1/keepalive", handle, 410).await;
    for path in ["/v1/queue?name=a", "/v1/queue?name=free", "/v1/leader?name=free"] {
        call(path, Value::Null, 200).await;
    }
}

#[tokio::test]
async fn streams_elections_and_repairs_fit_the_file() {
    let spec = Spec::load();
    let sidecar = Sidecar::builder().args(["--dev", "--allow-release"]).start().await;
    let call = async |path: &str, body| spec.call(&sidecar, path, body, 200).await;
    let open = async |path: &str, body| spec.open(&sidecar, path, body).await;
    let candidate = json!({"candidate": {
        "name": "a", "value": "d2Vi", "ttl": "5m", "wait": "1m", "requestId": "0123456789abcdef",
        "releaseOnDisconnect": true,
    }});

    let (_leader, elected) = open("/v1/campaign", Some(candidate)).await;
    let (mut waiter, queued) = open("/v1/hold", Some(json!({"lock": {"name": "a"}}))).await;
    assert_eq!(queued["queued"]["ahead"], 1);
    assert_eq!(open("/v1/observe?name=a", None).await.1["state"], "ELECTION_STATE_LED");
    assert_eq!(open("/v1/watch?name=a", None).await.1["queue"]["length"], 2);
    let handle = &elected["granted"]["handle"];
    call("/v1/proclaim", json!({"handle": handle, "value": "bmV3"})).await;
    call("/v1/resign", json!({"handle": handle})).await;
    let token = spec.next_line("/v1/hold", &mut waiter).await["granted"]["fencingToken"].take();
    call("/v1/release", json!({"name": "a", "fencingToken": token})).await;
    while spec.next_line("/v1/hold", &mut waiter).await["error"].is_null() {}
    call("/v1/diagnose", Value::Null).await;
}

#[tokio::test]
async fn partitions_and_once_fit_the_file() {
    let spec = Spec::load();
    let sidecar = Sidecar::builder().args(["--dev", "--allow-release"]).start().await;
    let call = async |path: &str, body, status| spec.call(&sidecar, path, body, status).await;
    let once = json!({"name": "a", "keep": "1h", "ttl": "5m", "wait": "0s", "note": "why"});

    let handle = call("/v1/once", once.clone(), 200).await["grant"]["handle"].take();
    call("/v1/once", once.clone(), 409).await;
    call("/v1/finish", json!({"handle": handle, "keep": "1h", "result": "aGk="}), 200).await;
    assert_eq!(call("/v1/once", once, 200).await["record"]["result"], "aGk=");
    call("/v1/record?name=a&keep=1h", Value::Null, 200).await;
    assert_eq!(call("/v1/forget", json!({"name": "a"}), 200).await["record"]["result"], "aGk=");
    assert_eq!(call("/v1/record?name=a", Value::Null, 200).await, json!({}));
    call("/v1/share", json!({"handle": handle}), 400).await;

    let join = json!({"name": "g", "partitions": 2, "ttl": "5m"});
    let worker = json!({"handle": call("/v1/lock", join, 200).await["grant"]["handle"]});
    let (mut shares, first) = spec.open(&sidecar, "/v1/share", Some(worker.clone())).await;
    assert_eq!(first["partitions"], json!([0, 1]));
    call("/v1/finish", json!({"handle": worker["handle"], "keep": "1h"}), 400).await;
    call("/v1/unlock", worker, 200).await;
    assert_eq!(spec.next_line("/v1/share", &mut shares).await["error"]["reason"], "LOCK_LOST");
}
