//! When `run_until_idle` ends, and how.

use super::*;

fn supervisor(bus: Arc<dyn Bus>) -> Supervisor {
    Supervisor::new(bus, Settings::default())
}

async fn until_idle(supervisor: Supervisor) -> Result<(), String> {
    let ended = timeout(HOUR, supervisor.run_until_idle(CancellationToken::new())).await;
    ended.expect("the supervisor never became idle").map_err(|error| error.to_string())
}

async fn run_alone(service: &Scripted) -> Result<(), String> {
    until_idle(supervisor(weir_bus::in_process()).with(service.clone())).await
}

/// Moves items from its own shelf of a shared store to the next.
struct Stage<const N: usize> {
    shelves: Arc<Mutex<[Vec<String>; 4]>>,
    bus: Arc<dyn Bus>,
}

#[async_trait]
impl<const N: usize> Service for Stage<N> {
    type Task = String;
    const NAME: &'static str = ["first", "second", "third"][N];
    const TOPICS: &'static [Topic] = &[Topic::Landed];

    fn tasks(&self, event: &Event) -> Result<Vec<String>, Malformed> {
        Scripted::new(1).tasks(event)
    }

    async fn sweep(&self) -> weir_store::Result<Vec<String>> {
        Ok(self.shelves.lock().unwrap()[N].clone())
    }

    async fn step(&self, item: &String) -> weir_store::Result<Progress> {
        {
            let mut shelves = self.shelves.lock().unwrap();
            let Some(at) = shelves[N].iter().position(|other| other == item) else {
                return Ok(Progress::Nothing);
            };
            let item = shelves[N].remove(at);
            shelves[N + 1].push(item);
        }
        crate::wake(&*self.bus, landed(&[item])).await;
        Ok(Progress::Worked)
    }
}

#[tokio::test(start_paused = true)]
async fn work_goes_through_every_service_without_a_pause_whether_or_not_the_bus_is_up() {
    for bus in [weir_bus::in_process(), Arc::new(Unreachable)] {
        let began = Instant::now();
        let items = (0..100).map(|item| item.to_string()).collect();
        let shelves = Arc::new(Mutex::new([items, Vec::new(), Vec::new(), Vec::new()]));
        let supervisor = supervisor(Arc::clone(&bus))
            .with(Stage::<2> { shelves: Arc::clone(&shelves), bus: Arc::clone(&bus) })
            .with(Stage::<1> { shelves: Arc::clone(&shelves), bus: Arc::clone(&bus) })
            .with(Stage::<0> { shelves: Arc::clone(&shelves), bus });
        until_idle(supervisor).await.unwrap();
        assert_eq!(shelves.lock().unwrap().each_ref().map(Vec::len), [0, 0, 0, 100]);
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_lake_costs_one_round() {
    let service = Scripted::new(1).sweeping(&["a"]);
    run_alone(&service).await.unwrap();
    assert_eq!([service.starts(SWEEP), service.starts("a")], [[0], [0]]);
    until_idle(supervisor(weir_bus::in_process())).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_last_round_of_every_service_begins_after_the_last_work() {
    let slow =
        Scripted::new(1).sweeping(&["a"]).taking("a", secs(5)).ending("a", &[WORKED, NOTHING]);
    let other = Scripted::new(1);
    until_idle(supervisor(weir_bus::in_process()).with(other.clone()).with(slow.clone()))
        .await
        .unwrap();
    assert_eq!(other.starts(SWEEP), [0, 5000]);
    assert_eq!(slow.born.elapsed(), secs(10));
}

#[tokio::test(start_paused = true)]
async fn later_is_waited_for_and_followed_by_another_round() {
    let endings = [Ending::Is(Progress::Later(secs(20))), NOTHING];
    let service = Scripted::new(1).sweeping(&["a"]).ending("a", &endings);
    run_alone(&service).await.unwrap();
    assert_eq!(service.starts(SWEEP), [0, 20_000]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_waits_holds_up_no_round() {
    let waits =
        [Ending::Is(Progress::Later(secs(20))), Ending::Is(Progress::Later(secs(20))), NOTHING];
    let service = Scripted::new(2).sweeping(&["a", "b"]).ending("a", &waits);
    run_alone(&service.clone().ending("b", &[WORKED, NOTHING])).await.unwrap();
    assert_eq!(service.starts(SWEEP), [0, 0, 20_000]);
}

#[tokio::test(start_paused = true)]
async fn blocked_is_not_waited_for_even_if_its_tasks_never_all_rest() {
    let blocked = [Ending::Is(Progress::Blocked(secs(1)))];
    let service =
        Scripted::new(1).sweeping(&["a", "b"]).ending("a", &blocked).ending("b", &blocked);
    run_alone(&service.clone().taking("a", secs(2)).taking("b", secs(2))).await.unwrap();
    assert_eq!(service.steps(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn an_endless_flow_of_messages_does_not_keep_a_supervisor_from_idling() {
    let service =
        Scripted::new(1).sweeping(&["a"]).ending("a", &[WORKED, NOTHING]).taking("b", secs(2));
    let bus = weir_bus::in_process();
    let supervisor = supervisor(Arc::clone(&bus)).with(service.clone());
    bus.publish(landed(&["b"])).await.unwrap();
    tokio::spawn(async move {
        while bus.publish(landed(&["b"])).await.is_ok() {
            sleep(secs(1)).await;
        }
    });
    until_idle(supervisor).await.unwrap();
    assert_eq!(service.starts(SWEEP), [0, 30_000]);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_task_is_named_once_all_else_is_done() {
    let service = Scripted::new(1).sweeping(&["bad", "good"]).ending("bad", &[Ending::Fault]);
    let service = service.ending("good", &[WORKED, WORKED, NOTHING]).taking("good", secs(100));
    let error = run_alone(&service).await.unwrap_err();
    assert_eq!(error, "the tester is stuck on bad: the record is damaged");
    assert!(service.starts("good").len() >= 3);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_sweep_is_named() {
    let error = run_alone(&Scripted::new(1).ending(SWEEP, &[Ending::Panic])).await.unwrap_err();
    assert_eq!(error, "the tester is stuck on its sweep: panicked: a bug");
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_is_waited_out_and_followed_by_another_round() {
    let endings = [&[Ending::Outage; 6][..], &[NOTHING]].concat();
    let service = Scripted::new(1).sweeping(&["a"]).ending("a", &endings);
    run_alone(&service).await.unwrap();
    assert_eq!(service.starts(SWEEP), [0, 15_750]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_outlasts_patience_is_named() {
    for (failing, name) in [("a", "a"), (SWEEP, "its sweep")] {
        let service = Scripted::new(1).sweeping(&["a", "b"]).ending(failing, &[Ending::Outage]);
        let cause = "cannot reach the store: refused";
        let expected = format!("the tester gave up on {name} after an outage of 60 s: {cause}");
        assert_eq!(run_alone(&service).await.unwrap_err(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn patience_runs_out_even_if_no_task_has_failed_twice() {
    let tasks = ["a", "b", "c", "d", "e"];
    let mut service = Scripted::new(1).sweeping(&tasks);
    for task in tasks {
        service = service.ending(task, &[Ending::Outage]).taking(task, secs(40));
    }
    assert!(run_alone(&service).await.unwrap_err().contains("gave up on c"));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_is_not_mistaken_for_idleness() {
    let service = Scripted::new(1).sweeping(&["a"]).taking("a", HOUR);
    let shutdown = CancellationToken::new();
    let run = tokio::spawn(
        supervisor(weir_bus::in_process()).with(service).run_until_idle(shutdown.clone()),
    );
    sleep(secs(1)).await;
    shutdown.cancel();
    assert!(matches!(run.await.unwrap(), Err(SupervisorError::Interrupted)));
}
