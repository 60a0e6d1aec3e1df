//! Outages, faults, panics and messages that make no sense.

use super::*;

#[tokio::test(start_paused = true)]
async fn an_outage_is_retried_for_ever_with_back_off_and_never_dead_lettered() {
    let service = Scripted::new(1).ending("a", &[Ending::Outage]);
    let running = Running::start(&service);
    running.send(&["a"]).await;
    sleep(HOUR).await;
    let starts = service.starts("a");
    assert_eq!(starts[..9], [0, 250, 750, 1750, 3750, 7750, 15_750, 30_750, 45_750]);
    assert_eq!(starts.last(), Some(&3_585_750));
    assert_eq!(running.dead_letter_errors().await, NONE);
    assert_eq!(running.stop().await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_is_acked_once_the_outage_ends() {
    let service = Scripted::new(1).ending("a", &[Ending::Outage, Ending::Outage, WORKED, NOTHING]);
    let running = Running::start(&service);
    running.send(&["a"]).await;
    sleep(HOUR).await;
    assert_eq!(running.stop().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_passes_costs_no_dead_letter() {
    let service = Scripted::new(1).ending("a", &[Ending::Fault, Ending::Panic, WORKED]);
    let running = Running::start(&service);
    running.send(&["a"]).await;
    sleep(HOUR).await;
    assert_eq!(service.starts("a"), [0, 250, 750]);
    assert_eq!(running.dead_letter_errors().await, NONE);
    assert_eq!(running.stop().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_lasting_fault_or_panic_dead_letters_its_messages_and_blocks_nothing() {
    for (ending, error) in
        [(Ending::Fault, "the record is damaged"), (Ending::Panic, "panicked: a bug")]
    {
        let service = Scripted::new(1).ending("bad", &[ending]);
        let running = Running::start(&service);
        for tasks in [&["bad"][..], &["good", "bad"], &["other"]] {
            running.send(tasks).await;
        }
        sleep(HOUR).await;
        assert_eq!(service.starts("bad"), [0, 250, 750]);
        assert_eq!([service.starts("good"), service.starts("other")], [[0], [0]]);
        assert_eq!(running.dead_letter_errors().await, [error, error]);
        assert_eq!(running.stop().await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn sweeps_try_a_stuck_task_slowly_until_it_works() {
    let endings = [&[Ending::Fault; 4][..], &[WORKED]].concat();
    let service = Scripted::new(1).sweeping(&["a"]).ending("a", &endings);
    let _running = Running::on(weir_bus::in_process(), &service, secs(10));
    sleep(secs(145)).await;
    assert_eq!(service.starts("a"), [0, 250, 750, 70_000, 130_000, 140_000]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_that_is_put_back_runs_at_once() {
    let endings = [&[Ending::Fault; 3][..], &[WORKED]].concat();
    let service = Scripted::new(1).ending("a", &endings);
    let running = Running::start(&service);
    running.send(&["a"]).await;
    sleep(secs(5)).await;
    let letters = running.bus.dead_letters().await.unwrap();
    assert!(running.bus.put_back(letters[0].id).await.unwrap());
    sleep(HOUR).await;
    assert_eq!(service.starts("a"), [0, 250, 750, 5000]);
    assert_eq!(running.stop().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_malformed_message_is_dead_lettered_at_once() {
    let service = Scripted::new(1);
    let running = Running::start(&service);
    for body in ["<xml>", ""] {
        running.bus.publish(Event::Notification(body.into())).await.unwrap();
    }
    running.send(&["a"]).await;
    sleep(Duration::from_millis(1)).await;
    assert_eq!(running.dead_letter_errors().await, ["not JSON", "panicked: a bug"]);
    assert_eq!(service.steps(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_sweep_that_fails_is_retried() {
    let endings = [Ending::Outage, Ending::Panic, NOTHING];
    let service = Scripted::new(1).sweeping(&["a"]).ending(SWEEP, &endings);
    let _running = Running::start(&service);
    sleep(HOUR).await;
    assert_eq!(service.starts("a"), [750]);
}
