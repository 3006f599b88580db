//! The Rust client's driver. `tests/conformance/README.md` has the protocol.

use std::{collections::HashMap, io, pin::pin, thread, time::Duration};

use sidelock::client::{
    Candidate, Client, Election, Error, Group, Guard, Leadership, Lock, Partition, Queued,
    testing::FakeSidecar,
};
use tokio::sync::{
    Notify, broadcast,
    mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
};

type Args = HashMap<String, String>;

struct Conversation {
    id: String,
    way: Option<String>,
    commands: UnboundedReceiver<String>,
}

fn main() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let tasks = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    let mut clients = HashMap::new();
    let mut fakes: HashMap<String, FakeSidecar> = HashMap::new();
    let mut calls: HashMap<String, UnboundedSender<String>> = HashMap::new();
    for line in io::stdin().lines() {
        let line = line?;
        let (id, command) = line.split_once(' ').expect("a command follows the id");
        if let Some(commands) = calls.get(id) {
            let _ = commands.send(command.to_owned());
            continue;
        }
        let (verb, words) = command.split_once(' ').expect("arguments follow the verb");
        let pairs = words.split(' ').filter_map(|word| word.split_once('='));
        let args: Args = pairs.map(|(key, value)| (key.into(), value.into())).collect();
        let (address, patience) = (args.get("addr"), args.get("patience"));
        let fake = args.get("fake").map(|name| &*fakes.entry(name.clone()).or_default());
        if let ("fake", Some(fake)) = (verb, fake) {
            println!("{id} {}", steer(fake, &args));
            continue;
        }
        let key = [address, patience, args.get("fake")].map(Option::<&String>::cloned);
        let client = clients.entry(key).or_insert_with(|| {
            let client = match fake {
                Some(fake) => fake.client(),
                None => address.map_or_else(Client::from_env, |to| Client::new(to))?,
            };
            Ok(patience.map(|it| millis(it)).into_iter().fold(client, Client::patience))
        });
        let (sender, commands) = unbounded_channel();
        calls.insert(id.to_owned(), sender);
        let (client, verb) = (client.clone(), verb.to_owned());
        let mut call = Conversation { id: id.to_owned(), way: args.get("way").cloned(), commands };
        tasks.spawn(async move {
            if let Err(error) = call.run(client, &verb, &args).await {
                call.report(Err(error));
            }
        });
    }
    Ok(())
}

impl Conversation {
    async fn run(
        &mut self,
        client: Result<Client, Error>,
        verb: &str,
        args: &Args,
    ) -> Result<(), Error> {
        let (client, name) = (client?, &args["name"]);
        match verb {
            "lock" => {
                if let Some(guard) = self.unless_cancelled(client.lock(lock(&self.id, args))).await
                {
                    let guard = guard?;
                    self.hold_until_unlock(&guard, None).await;
                    self.report(guard.unlock().await);
                }
            }
            "campaign" => {
                if let Some(lead) =
                    self.unless_cancelled(client.campaign(candidate(&self.id, args))).await
                {
                    let lead = lead?;
                    self.hold_until_unlock(&lead, Some(&lead)).await;
                    self.report(lead.resign().await);
                }
            }
            "partitions" => self.partitions(&client, args).await?,
            "once" => self.once(&client, args).await?,
            "check_token" => {
                let held = client.check(name, args["token"].parse().expect("a token")).await?;
                self.say(if held { "held" } else { "not_held" });
            }
            "leader" => {
                self.state(client.leader(name).await?.map_or(Election::Vacant, Election::Led))
            }
            _ => {
                let mut observer = client.observe(name);
                while let Some(election) = self.unless_cancelled(observer.next()).await {
                    self.state(election?);
                }
            }
        }
        Ok(())
    }

    async fn partitions(&mut self, client: &Client, args: &Args) -> Result<(), Error> {
        let group =
            args.iter().fold(Group::new(&args["name"]), |group, (key, value)| match &**key {
                "ttl" => group.ttl(millis(value)),
                "on_queued" => group.on_queued(say_queued(&self.id)),
                _ => group,
            });
        let (orders, is_slow) = (broadcast::Sender::new(1024), args.contains_key("slow"));
        let (id, relay) = (self.id.clone(), orders.clone());
        let work = move |partition| {
            let task = tokio::spawn(work(id.clone(), partition, relay.subscribe(), is_slow));
            async { assert!(task.await.expect("it does not panic"), "the work has failed") }
        };
        let count = args["count"].parse().expect("a count");
        let mut worker = Some(Box::pin(client.partitions(group, count, work)));
        loop {
            tokio::select! {
                Err(error) = async { worker.as_mut().expect("it is set").await }, if worker.is_some() => {
                    return Err(error);
                }
                Some(command) = self.commands.recv() => match command.as_str() {
                    "cancel" => worker = None,
                    _ => drop(orders.send(command)),
                },
                // Each piece of work has a receiver.
                () = orders.closed(), if worker.is_none() => {
                    self.say("cancelled");
                    return Ok(());
                }
            }
        }
    }

    async fn once(&mut self, client: &Client, args: &Args) -> Result<(), Error> {
        let (id, commands) = (&self.id, &mut self.commands);
        let cancel = &Notify::new();
        let work = |token| async move {
            println!("{id} running {token}");
            let command = commands.recv().await.unwrap_or_default();
            if command == "cancel" {
                cancel.notify_one();
                return std::future::pending().await;
            }
            match command.split_once(' ') {
                Some(("return", text)) => Ok(text.into()),
                Some((_, count)) => Ok(vec![b'x'; count.parse().expect("a count")]),
                None => Err(None),
            }
        };
        let outcome = tokio::select! {
            outcome = client.once(lock(id, args), millis(&args["keep"]), work) => outcome,
            () = cancel.notified() => {
                println!("{id} cancelled");
                return Ok(());
            }
        };
        match outcome {
            Ok(once) => {
                let result = String::from_utf8_lossy(&once.result);
                self.say(&format!("{} {result}", if once.ran { "ran" } else { "done" }));
            }
            Err(None) => self.say("failed"),
            Err(Some(error)) => return Err(error),
        }
        Ok(())
    }

    async fn unless_cancelled<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            output = work => return Some(output),
            _ = self.commands.recv() => self.say("cancelled"),
        }
        None
    }

    async fn hold_until_unlock(&mut self, guard: &Guard, lead: Option<&Leadership>) {
        self.say(&format!("granted {}", guard.token()));
        // Listening is a check too, and would do the noticing for the one that was picked.
        let mut listens = self.way.is_none();
        loop {
            let command = tokio::select! {
                biased;
                loss = guard.lost(), if listens => {
                    listens = false;
                    let Error::Lost { cause, .. } = loss else { unreachable!("{loss}") };
                    self.say(&format!("lost {cause}"));
                    continue;
                }
                command = self.commands.recv() => command.unwrap_or_default(),
            };
            let words: Vec<&str> = command.split([' ', '=']).collect();
            match (&words[..], lead, guard.etcd_guard()) {
                (["check"], ..) => self.report(self.check(guard).await),
                (["show"], ..) => self.say(&format!("shown {guard:?} {lead:?}")),
                (["guard"], _, Some(etcd)) => {
                    self.say(&format!("guard {} {}", etcd.create_revision, etcd.keys.join(" ")));
                }
                (["extend", "ttl", ms], ..) => self.report(guard.extend(millis(ms)).await),
                (["extend", "min_hold", ms], ..) => {
                    self.report(guard.set_min_hold(millis(ms)).await);
                }
                (["proclaim", value], Some(lead), _) => self.report(lead.proclaim(*value).await),
                _ => return,
            }
        }
    }

    async fn check(&self, guard: &Guard) -> Result<(), Error> {
        match self.way.as_deref() {
            Some("valid_for") => guard.valid_for().map(drop),
            Some("lost") => tokio::select! {
                biased;
                loss = guard.lost() => Err(loss),
                () = async {} => Ok(()),
            },
            _ => guard.protect(async {}).await,
        }
    }

    fn state(&self, election: Election) {
        match election {
            Election::Led(leader) => {
                let value = String::from_utf8_lossy(&leader.value);
                self.say(&format!("led {value} {} {}", leader.token, leader.sidecar));
            }
            Election::Vacant => self.say("vacant"),
            Election::Unsure => self.say("unsure"),
        }
    }

    fn report(&self, outcome: Result<(), Error>) {
        let Err(error) = outcome else { return self.say("ok") };
        let kind = match error {
            Error::Busy(_) => "busy",
            Error::Lost { .. } => "was_lost",
            Error::Unavailable(_) => "unavailable",
            _ => "refused",
        };
        self.say(&format!("{kind} {error}"));
    }

    fn say(&self, answer: &str) {
        println!("{} {answer}", self.id);
    }
}

/// Says whether it has succeeded.
async fn work(
    id: String,
    partition: Partition,
    mut orders: broadcast::Receiver<String>,
    is_slow: bool,
) -> bool {
    let number = partition.number().to_string();
    println!("{id} start {number} {}", partition.token());
    let mut ending = pin!(async {
        loop {
            match orders.recv().await.as_deref().map(|order| order.split_once(' ')) {
                Ok(Some((verb, which))) if which == number => return verb == "end",
                Ok(_) => {}
                Err(_) => return true,
            }
        }
    });
    tokio::select! {
        has_succeeded = &mut ending => return has_succeeded,
        () = partition.stopped() => println!("{id} stop {number}"),
    }
    !is_slow || ending.await
}

fn steer(fake: &FakeSidecar, args: &Args) -> &'static str {
    let name = &args["name"];
    match args["do"].as_str() {
        "busy" => fake.busy(name),
        "free" => fake.free(name),
        "lose" => fake.lose(name, &args["cause"]),
        "advance" => fake.advance(millis(&args["ms"])),
        "unavailable" => fake.unavailable(args["on"] == "1"),
        _ => return if fake.is_held(name) { "held" } else { "not_held" },
    }
    "ok"
}

fn lock(id: &str, args: &Args) -> Lock {
    args.iter().fold(Lock::new(&args["name"]), |lock, (key, value)| match key.as_str() {
        "ttl" => lock.ttl(millis(value)),
        "wait" => lock.wait(millis(value)),
        "release_on_disconnect" => lock.release_on_disconnect(true),
        "note" => lock.note(value),
        "shared" => lock.shared(),
        "semaphore" => lock.semaphore(value.parse().expect("a number of permits")),
        "extra_names" => lock.extra_names(value.split(',')),
        "reentry_key" => lock.reentry_key(value),
        "max_hold" => lock.max_hold(millis(value)),
        "min_hold" => lock.min_hold(millis(value)),
        "lock_delay" => lock.lock_delay(millis(value)),
        "guard" => lock.etcd_guard(true),
        "unfair" => lock.unfair(true),
        "owner" => lock.owner(value),
        "on_queued" => lock.on_queued(say_queued(id)),
        _ => lock,
    })
}

fn candidate(id: &str, args: &Args) -> Candidate {
    let candidate = Candidate::new(&args["name"], args["value"].as_str());
    args.iter().fold(candidate, |candidate, (key, value)| match key.as_str() {
        "ttl" => candidate.ttl(millis(value)),
        "wait" => candidate.wait(millis(value)),
        "release_on_disconnect" => candidate.release_on_disconnect(true),
        "owner" => candidate.owner(value),
        "on_queued" => candidate.on_queued(say_queued(id)),
        _ => candidate,
    })
}

fn say_queued(id: &str) -> impl Fn(Queued) + use<> {
    let id = id.to_owned();
    move |queued| println!("{id} queued {} {}", queued.ahead, queued.holder)
}

fn millis(value: &str) -> Duration {
    Duration::from_millis(value.parse().expect("a number of milliseconds"))
}
