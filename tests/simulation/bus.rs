//! The in-process bus, losing, repeating and reordering messages.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, stream::BoxStream};
use weir_bus::{Bus, BusError, DeadLetter, Delivery, Event, Topic};
use weir_store::Result;

use super::world::World;

pub(super) struct Unreliable(pub(super) Arc<World>);

#[async_trait]
impl Bus for Unreliable {
    async fn publish(&self, event: Event) -> Result<(), BusError> {
        let world = &self.0;
        if let Event::Published(published) = &event {
            let (state, version) =
                (&mut *world.state(), |version| (published.table_id.clone(), version));
            if published.version > 0 && !state.announced.contains(&version(published.version - 1)) {
                state
                    .broken
                    .push(format!("{:?} was announced out of turn", version(published.version)));
            }
            state.announced.insert(version(published.version));
        }
        let odds = world.state().odds.message;
        let copies = usize::from(!world.chance(odds)) + usize::from(world.chance(odds));
        for event in std::iter::repeat_n(event, copies) {
            let (bus, delay) =
                (world.bus.clone(), world.up_to(if world.chance(odds) { 20_000 } else { 5 }));
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                bus.publish(event).await.unwrap();
            });
        }
        Ok(())
    }

    fn is_durable(&self) -> bool {
        true
    }

    fn subscribe(&self, service: &'static str, topic: Topic) -> BoxStream<'static, Delivery> {
        self.0.state().subscriptions.insert((service, topic));
        self.0.bus.subscribe(service, topic)
    }

    async fn dead_letters(&self) -> Result<Vec<DeadLetter>, BusError> {
        self.0.bus.dead_letters().await
    }

    async fn put_back(&self, id: u64) -> Result<bool, BusError> {
        self.0.bus.put_back(id).await
    }

    async fn discard(&self, id: u64) -> Result<bool, BusError> {
        self.0.bus.discard(id).await
    }
}

/// Loses every message that waits.
pub(super) async fn wipe(world: &World) {
    let subscriptions = world.state().subscriptions.clone();
    for (service, topic) in subscriptions {
        let mut waiting = world.bus.subscribe(service, topic);
        while let Some(message) = waiting.next().now_or_never().flatten() {
            message.receipt.ack().await.unwrap();
        }
    }
}
