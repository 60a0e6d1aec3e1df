//! A bus of queues in memory, for services that share a process.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use opentelemetry::{Context, trace::SpanContext};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::{Bus, BusError, DeadLetter, Delivery, Event, Prefix, Receipt, Topic, subject, trace};

/// The most messages in one queue, and the most dead letters.
const CAPACITY: usize = 10_000;

/// A bus that needs no server. It drops events of a topic that no service has subscribed to.
pub fn in_process() -> Arc<dyn Bus> {
    Arc::new(InProcess::default())
}

#[derive(Default)]
struct InProcess {
    queues: Mutex<BTreeMap<(Topic, &'static str), Arc<Queue>>>,
    dead: Arc<Mutex<DeadLetters>>,
}

#[derive(Default)]
struct DeadLetters {
    last_id: u64,
    letters: BTreeMap<u64, (DeadLetter, Message)>,
}

#[derive(Clone)]
struct Message {
    subject: String,
    event: Event,
    cause: Option<SpanContext>,
}

impl InProcess {
    fn send(&self, message: &Message) {
        for ((topic, _), queue) in lock(&self.queues).iter() {
            if *topic == message.event.topic() {
                queue.push(message.clone());
            }
        }
    }
}

#[async_trait]
impl Bus for InProcess {
    async fn publish(&self, event: Event) -> Result<(), BusError> {
        let subject = subject::of(&Prefix::default(), &event)?;
        self.send(&Message { subject, event, cause: Context::map_current(trace::span_of) });
        Ok(())
    }

    fn subscribe(&self, service: &'static str, topic: Topic) -> BoxStream<'static, Delivery> {
        let queue = Arc::clone(lock(&self.queues).entry((topic, service)).or_default());
        stream::repeat((queue, Arc::clone(&self.dead)))
            .then(move |(queue, dead)| async move {
                let message = queue.pop().await;
                let Message { event, cause, .. } = message.clone();
                let receipt = Box::new(Hold { message: Some(message), service, queue, dead });
                Delivery { event, cause, receipt }
            })
            .boxed()
    }

    async fn dead_letters(&self) -> Result<Vec<DeadLetter>, BusError> {
        Ok(lock(&self.dead).letters.values().map(|(letter, _)| letter.clone()).collect())
    }

    async fn put_back(&self, id: u64) -> Result<bool, BusError> {
        let Some((_, message)) = lock(&self.dead).letters.remove(&id) else { return Ok(false) };
        self.send(&message);
        Ok(true)
    }

    async fn discard(&self, id: u64) -> Result<bool, BusError> {
        Ok(lock(&self.dead).letters.remove(&id).is_some())
    }
}

/// One service's messages of one topic.
#[derive(Default)]
struct Queue {
    messages: Mutex<VecDeque<Message>>,
    pushed: Notify,
}

impl Queue {
    fn push(&self, message: Message) {
        let mut messages = lock(&self.messages);
        if messages.len() == CAPACITY {
            messages.pop_front();
        }
        messages.push_back(message);
        // All of them, because the first in line may be a replica that has since run out of room.
        self.pushed.notify_waiters();
    }

    async fn pop(&self) -> Message {
        loop {
            // Made before looking, so that a push in between is not missed.
            let pushed = self.pushed.notified();
            if let Some(message) = lock(&self.messages).pop_front() {
                return message;
            }
            pushed.await;
        }
    }
}

/// Puts its message back in the queue when dropped, unless that has been taken out.
struct Hold {
    message: Option<Message>,
    service: &'static str,
    queue: Arc<Queue>,
    dead: Arc<Mutex<DeadLetters>>,
}

#[async_trait]
impl Receipt for Hold {
    async fn ack(mut self: Box<Self>) -> Result<(), BusError> {
        self.message = None;
        Ok(())
    }

    async fn hand_back(self: Box<Self>, delay: Duration) -> Result<(), BusError> {
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            drop(self);
        });
        Ok(())
    }

    async fn dead_letter(mut self: Box<Self>, error: &str) -> Result<(), BusError> {
        if let Some(message) = self.message.take() {
            let mut dead = lock(&self.dead);
            if dead.letters.len() == CAPACITY {
                dead.letters.pop_first();
            }
            dead.last_id += 1;
            let letter = DeadLetter {
                id: dead.last_id,
                service: self.service.to_owned(),
                error: error.to_owned(),
                subject: message.subject.clone(),
                payload: message.event.encode(),
            };
            dead.letters.insert(letter.id, (letter, message));
        }
        Ok(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(message) = self.message.take() {
            self.queue.push(message);
        }
    }
}

/// No change made under these locks can be left half done, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::conformance::{cleared, suite};

    suite!(#[tokio::test(start_paused = true)], async { ((), in_process()) });

    #[tokio::test]
    async fn what_nobody_consumes_is_dropped() {
        let bus = in_process();
        bus.publish(cleared(1)).await.unwrap();
        assert!(bus.subscribe("compactor", Topic::Cleared).next().now_or_never().is_none());
    }

    #[tokio::test]
    async fn a_full_queue_drops_its_oldest_message_and_blocks_nobody() {
        let bus = in_process();
        let mut inbox = bus.subscribe("compactor", Topic::Cleared);
        for n in 0..CAPACITY + 2 {
            bus.publish(cleared(n)).now_or_never().unwrap().unwrap();
        }
        assert_eq!(inbox.next().await.unwrap().event, cleared(2));
    }
}
