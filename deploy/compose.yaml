# Two workers, each with a sidecar, take turns on one lock in a three-member etcd:
#   docker compose -f deploy/compose.yaml up --build
name: sidelock

x-etcd: &etcd
  image: gcr.io/etcd-development/etcd:v3.6.17
  restart: unless-stopped
  entrypoint:
    - etcd
    - --data-dir=/var/lib/etcd
    - --listen-client-urls=http://0.0.0.0:2379
    - --listen-peer-urls=http://0.0.0.0:2380
    - --initial-cluster=etcd-0=http://etcd-0:2380,etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380
    - --auto-compaction-mode=periodic
    - --auto-compaction-retention=5m
    - --log-level=error
  healthcheck:
    test: [CMD, etcdctl, endpoint, health]
    interval: 2s
    start_period: 30s

x-sidecar: &sidecar
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Longer than the sidecar's drain of 25 s.
  stop_grace_period: 30s
  environment:
    SIDELOCK_ENDPOINTS: etcd-0:2379,etcd-1:2379,etcd-2:2379
    SIDELOCK_HISTORY: "true"
    SIDELOCK_LISTEN: unix:/run/sidelock/api.sock
  depends_on:
    etcd-0: {condition: service_healthy}
    etcd-1: {condition: service_healthy}
    etcd-2: {condition: service_healthy}

x-worker: &worker
  build: {context: .., dockerfile: deploy/Dockerfile, target: example}
  environment:
    SIDELOCK_ADDR: unix:/run/sidelock/api.sock
  command:
    - sh
    - -c
    - |
      trap 'kill $$!; wait; exit' TERM
      while true; do
        sidelock run turns -- sh -c 'echo "my turn, with token $$SIDELOCK_FENCING_TOKEN"; sleep 1' &
        wait $$! || sleep 1
      done

# In memory, and owned by the user that both images run as.
x-socket: &socket
  driver_opts: {type: tmpfs, device: tmpfs, o: "uid=65532,gid=65532,mode=0770,size=64k"}

services:
  etcd-0:
    <<: *etcd
    command: [--name=etcd-0, "--advertise-client-urls=http://etcd-0:2379", "--initial-advertise-peer-urls=http://etcd-0:2380"]
    volumes: ["etcd-0:/var/lib/etcd"]
  etcd-1:
    <<: *etcd
    command: [--name=etcd-1, "--advertise-client-urls=http://etcd-1:2379", "--initial-advertise-peer-urls=http://etcd-1:2380"]
    volumes: ["etcd-1:/var/lib/etcd"]
  etcd-2:
    <<: *etcd
    command: [--name=etcd-2, "--advertise-client-urls=http://etcd-2:2379", "--initial-advertise-peer-urls=http://etcd-2:2380"]
    volumes: ["etcd-2:/var/lib/etcd"]

  # A worker reaches its sidecar through a socket in a volume of their own. Sharing the sidecar's
  # network would not do: a restarted container gets a new one, and the worker keeps the old.
  sidecar-a:
    <<: *sidecar
    command: [serve, --id=worker-a]
    volumes: ["socket-a:/run/sidelock"]
  worker-a:
    <<: *worker
    depends_on: [sidecar-a]
    volumes: ["socket-a:/run/sidelock"]

  sidecar-b:
    <<: *sidecar
    command: [serve, --id=worker-b]
    volumes: ["socket-b:/run/sidelock"]
  worker-b:
    <<: *worker
    depends_on: [sidecar-b]
    volumes: ["socket-b:/run/sidelock"]

volumes:
  etcd-0:
  etcd-1:
  etcd-2:
  socket-a: *socket
  socket-b: *socket
