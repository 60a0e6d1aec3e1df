//! What a supervisor says of itself.

use futures::FutureExt;

use super::*;
use crate::NotReady;

#[tokio::test(start_paused = true)]
async fn a_supervisor_is_ready_between_a_sweep_that_reached_the_store_and_its_shutdown() {
    let service =
        Scripted::new(1).taking(SWEEP, secs(10)).ending(SWEEP, &[Ending::Outage, NOTHING]);
    let settings = Settings { sweep_interval: HOUR, ..Settings::default() };
    let supervisor = Supervisor::new(weir_bus::in_process(), settings).with(service);
    let (health, shutdown) = (supervisor.health(), CancellationToken::new());
    tokio::spawn(supervisor.run(shutdown.clone()));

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
    let supervisor =
        Supervisor::new(weir_bus::in_process(), Settings::default()).with(Scripted::new(1));
    let health = supervisor.health();
    assert!(health.is_alive().await);
    let mut hung = Box::pin(supervisor.run(CancellationToken::new()));
    assert!((&mut hung).now_or_never().is_none());
    assert!(!health.is_alive().await);
}
