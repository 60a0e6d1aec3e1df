//! What runs when, and what becomes of the messages.

use super::*;
use crate::inbox::MAX_HELD;

#[tokio::test(start_paused = true)]
async fn sweeps_messages_and_hints_are_served_in_order_of_arrival() {
    let service = Scripted::new(1).sweeping(&["z", "y"]).taking("z", secs(10));
    service.script().hints = Some(stream::once(sleep(secs(5))).map(|()| "x".to_owned()).boxed());
    let running = Running::start(&service);
    sleep(secs(6)).await;
    running.send(&["w", "v"]).await;
    running.send(&[]).await;
    sleep(HOUR).await;
    assert_eq!(service.steps(), ["z", "y", "x", "w", "v"]);
    assert_eq!(running.stop().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn no_more_steps_run_at_once_than_the_service_allows() {
    let mut service = Scripted::new(2).sweeping(&["a", "b", "c"]);
    for task in ["a", "b", "c"] {
        service = service.taking(task, secs(1));
    }
    let _running = Running::start(&service);
    sleep(HOUR).await;
    assert_eq!(["a", "b", "c"].map(|task| service.starts(task)), [[0], [0], [1000]]);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_messages_for_a_running_task_causes_one_more_run() {
    for concurrency in [1, 4] {
        let service = Scripted::new(concurrency).taking("a", secs(10));
        let running = Running::start(&service);
        for _ in 0..1440 {
            running.send(&["a"]).await;
        }
        sleep(HOUR).await;
        assert_eq!(service.starts("a"), [0, 10_000]);
        assert_eq!(running.stop().await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_for_a_queued_task_join_it() {
    let service =
        Scripted::new(2).sweeping(&["a", "b", "c"]).taking("a", secs(9)).taking("b", secs(9));
    let running = Running::start(&service);
    sleep(secs(1)).await;
    running.send(&["c", "c"]).await;
    running.send(&["c"]).await;
    sleep(HOUR).await;
    assert_eq!(service.starts("c"), [9000]);
    assert_eq!(running.stop().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_message_is_acked_only_by_runs_that_began_after_it_and_only_by_all_of_them() {
    let service = Scripted::new(4).taking("a", secs(100)).taking("slow", HOUR);
    let running = Running::start(&service);
    running.send(&["a"]).await;
    sleep(secs(1)).await;
    running.send(&["a", "a"]).await;
    running.send(&["quick", "slow"]).await;
    sleep(secs(100)).await;
    assert_eq!(running.stop().await, ["a+a", "quick+slow"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_worker_leaves_messages_to_its_replicas() {
    let full = Scripted::new(1).taking("a", HOUR);
    let first = Running::start(&full);
    for task in ["a", "b", "c", "d"] {
        first.send(&[task]).await;
    }
    sleep(secs(1)).await;
    let free = Scripted::new(1);
    let _second = Running::on(Arc::clone(&first.bus), &free, HOUR);
    sleep(secs(1)).await;
    assert_eq!(full.steps(), ["a"]);
    assert_eq!(free.steps(), ["c", "d"]);
}

/// [`Scripted`], as a service whose messages each ask for a task of their own.
struct OneByOne(Scripted);

#[async_trait]
impl Service for OneByOne {
    type Task = String;
    const NAME: &'static str = Scripted::NAME;
    const TOPICS: &'static [Topic] = Scripted::TOPICS;
    const COALESCES: bool = false;

    fn concurrency(&self) -> usize {
        self.0.concurrency()
    }

    fn tasks(&self, event: &Event) -> Result<Vec<String>, Malformed> {
        self.0.tasks(event)
    }

    async fn sweep(&self) -> weir_store::Result<Vec<String>> {
        self.0.sweep().await
    }

    async fn step(&self, task: &String) -> weir_store::Result<Progress> {
        self.0.step(task).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_does_not_coalesce_takes_only_what_it_can_start() {
    let (bus, service) = (weir_bus::in_process(), Scripted::new(4).taking("a", HOUR * 100));
    let settings = Settings { concurrency: Some(1.try_into().unwrap()), ..Settings::default() };
    let supervisor = Supervisor::new(Arc::clone(&bus), settings).with(OneByOne(service.clone()));
    for task in ["a", "b", "c"] {
        bus.publish(landed(&[task])).await.unwrap();
    }
    tokio::spawn(supervisor.run(CancellationToken::new()));
    sleep(secs(1)).await;
    assert_eq!(left_on(&*bus).await, ["b", "c"]);
    assert_eq!(service.steps(), ["a"]);
}

/// A bus in this process that passes for a broker, which replicas share.
struct Shared(Arc<dyn Bus>);

#[async_trait]
impl Bus for Shared {
    async fn publish(&self, event: Event) -> Result<(), BusError> {
        self.0.publish(event).await
    }

    fn subscribe(&self, service: &'static str, topic: Topic) -> BoxStream<'static, Delivery> {
        self.0.subscribe(service, topic)
    }

    fn is_durable(&self) -> bool {
        true
    }

    async fn dead_letters(&self) -> Result<Vec<DeadLetter>, BusError> {
        self.0.dead_letters().await
    }

    async fn put_back(&self, id: u64) -> Result<bool, BusError> {
        self.0.put_back(id).await
    }

    async fn discard(&self, id: u64) -> Result<bool, BusError> {
        self.0.discard(id).await
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_share_a_backlog_by_its_messages_before_they_turn_to_their_sweeps() {
    let (bus, announced) = (Arc::new(Shared(weir_bus::in_process())), ["a", "b", "c", "d"]);
    let mut service = Scripted::new(1).sweeping(&["a", "b", "lost", "c", "d"]);
    for task in announced {
        service = service.taking(task, secs(1));
    }
    let replica = || {
        let supervisor =
            Supervisor::new(bus.clone(), Settings::default()).with(OneByOne(service.clone()));
        supervisor.run_until_idle(CancellationToken::new())
    };
    let (one, other) = (replica(), replica());
    for task in announced {
        bus.publish(landed(&[task])).await.unwrap();
    }
    tokio::try_join!(one, other).unwrap();
    assert_eq!(announced.map(|task| service.starts(task)[0]), [0, 0, 1_000, 1_000]);
    assert!(service.starts("lost")[0] > 2_000);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_messages_holds_up_a_swept_task_only_until_the_next_sweep() {
    let bus = Arc::new(Shared(weir_bus::in_process()));
    let service = Scripted::new(1).sweeping(&["lost"]).taking("a", secs(7));
    let supervisor =
        Supervisor::new(bus.clone(), Settings::default()).with(OneByOne(service.clone()));
    for _ in 0..100 {
        bus.publish(landed(&["a"])).await.unwrap();
    }
    tokio::spawn(supervisor.run(CancellationToken::new()));
    sleep(secs(50)).await;
    assert_eq!(service.starts("lost"), [35_000]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_holds_a_bounded_number_of_messages() {
    let running = Running::start(&Scripted::new(1).taking("a", HOUR * 100));
    for _ in 0..MAX_HELD + 7 {
        running.send(&["a"]).await;
    }
    sleep(secs(1)).await;
    assert_eq!(left_on(&*running.bus).await, ["a"; 7]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_put_off_holds_neither_a_slot_nor_a_message() {
    for put_off in [Progress::Later, Progress::Blocked] {
        let endings = [Ending::Is(put_off(secs(7))), Ending::Is(put_off(Duration::MAX))];
        let service = Scripted::new(1).ending("a", &endings);
        let running = Running::start(&service);
        running.send(&["a", "b"]).await;
        sleep(HOUR).await;
        assert_eq!((service.starts("a"), service.starts("b")), (vec![0, 7000], vec![0]));
        assert_eq!(running.stop().await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_brings_forward_a_task_that_was_put_off() {
    let service = Scripted::new(1).ending("a", &[Ending::Is(Progress::Later(secs(60))), WORKED]);
    let running = Running::start(&service);
    for _ in 0..2 {
        running.send(&["a"]).await;
        sleep(secs(1)).await;
    }
    sleep(HOUR).await;
    assert_eq!(service.starts("a"), [0, 1000]);
}

#[tokio::test(start_paused = true)]
async fn sweeps_go_on_with_the_broker_down_and_every_slot_taken() {
    let service = Scripted::new(1).sweeping(&["a"]).taking("a", HOUR);
    let running = Running::on(Arc::new(Unreachable), &service, secs(30));
    crate::wake(&*running.bus, landed(&["b"])).await;
    sleep(secs(100)).await;
    assert_eq!(service.starts(SWEEP), [0, 30_000, 60_000, 90_000]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_short_steps_end_and_hands_back_the_rest() {
    let service = Scripted::new(2).taking("short", secs(3)).taking("long", HOUR);
    let running = Running::start(&service);
    for task in ["short", "long", "queued"] {
        running.send(&[task]).await;
    }
    sleep(secs(1)).await;
    running.shutdown.cancel();
    running.send(&["late"]).await;
    running.supervisor.await.unwrap().unwrap();
    assert_eq!(service.born.elapsed(), secs(1) + Settings::default().grace);
    assert_eq!(left_on(&*running.bus).await, ["late", "long", "queued"]);
    assert_eq!(service.steps(), ["short", "long"]);
}

#[tokio::test(start_paused = true)]
async fn a_killed_worker_stops_its_steps_and_loses_no_message() {
    let service = Scripted::new(1).taking("a", HOUR * 100);
    let running = Running::start(&service);
    running.send(&["a"]).await;
    sleep(secs(1)).await;
    running.supervisor.abort();
    assert_eq!(left_on(&*running.bus).await, ["a"]);
    assert_eq!(Arc::strong_count(&service.script), 1);
}

#[tokio::test(start_paused = true)]
async fn the_same_input_gives_the_same_schedule() {
    let schedule = async || {
        let endings = [Ending::Outage, Ending::Fault, Ending::Is(Progress::Later(secs(1))), WORKED];
        let service =
            Scripted::new(2).sweeping(&["c", "a"]).ending("a", &endings).taking("b", secs(1));
        let bus = weir_bus::in_process();
        let replicas = [(); 3].map(|()| Running::on(Arc::clone(&bus), &service, secs(2)));
        for task in ["a", "b", "c", "d"].repeat(50) {
            replicas[0].send(&[task]).await;
            sleep(Duration::from_millis(125)).await;
        }
        for replica in replicas {
            replica.supervisor.abort();
        }
        service.script().runs.clone()
    };
    let first = schedule().await;
    assert!(first.len() > 200);
    for _ in 0..5 {
        assert_eq!(schedule().await, first);
    }
}
