//! What a crew says of itself.

use futures::FutureExt;

use super::*;
use crate::NotReady;

#[tokio::test(start_paused = true)]
async fn a_crew_is_ready_between_a_sweep_that_reached_the_store_and_its_shutdown() {
    let service =
        Scripted::new(1).taking(SWEEP, secs(10)).ending(SWEEP, &[Ending::Outage, NOTHING]);
    let settings = Settings { sweep_interval: HOUR, ..Settings::default() };
    let crew = Crew::new(weir_bus::in_process(), settings).with(service);
    let (health, shutdown) = (crew.health(), CancellationToken::new());
    tokio::spawn(crew.run(shutdown.clone()));

    for expected in [Err(NotReady::Starting), Err(NotReady::Outage("tester")), Ok(())] {
        sleep(secs(8)).await;
        assert_eq!(health.readiness(), expected);
        assert!(health.is_alive().await);
    }
    shutdown.cancel();
    sleep(secs(1)).await;
    assert_eq!(health.readiness(), Err(NotReady::Stopping));
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_no_longer_turns_is_not_alive() {
    let crew = Crew::new(weir_bus::in_process(), Settings::default()).with(Scripted::new(1));
    let health = crew.health();
    assert!(health.is_alive().await);
    let mut hung = Box::pin(crew.run(CancellationToken::new()));
    assert!((&mut hung).now_or_never().is_none());
    assert!(!health.is_alive().await);
}
