//! The messages that a worker has taken, and its replies to them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use tokio::task::JoinSet;
use tracing::Instrument;
use weir_bus::{Bus, Delivery, Receipt, Topic};

/// The most messages that a worker holds. Those for one task are served by one run.
pub(crate) const MAX_HELD: usize = 2048;

/// Stands for a message in hand.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// What to tell the bus about a message.
#[derive(Clone, PartialEq)]
pub(crate) enum Reply {
    Ack,
    HandBack(Duration),
    DeadLetter(String),
}

struct Held {
    receipt: Box<dyn Receipt>,
    unfinished_tasks: usize,
}

pub(crate) struct Inbox {
    deliveries: SelectAll<BoxStream<'static, Delivery>>,
    held: BTreeMap<Ticket, Held>,
    last_ticket: Ticket,
    /// Replies are sent on the side, so that a slow broker holds up no step.
    replies: JoinSet<()>,
}

impl Inbox {
    pub(crate) fn new(bus: &dyn Bus, service: &'static str, topics: &[Topic]) -> Self {
        Self {
            deliveries: topics.iter().map(|&topic| bus.subscribe(service, topic)).collect(),
            held: BTreeMap::new(),
            last_ticket: Ticket::default(),
            replies: JoinSet::new(),
        }
    }

    /// Takes a message once there is room for one; `None` if none can come before a task ends.
    pub(crate) async fn next(&mut self) -> Option<Delivery> {
        while self.replies.try_join_next().is_some() {}
        while self.held.len() + self.replies.len() >= MAX_HELD {
            self.replies.join_next().await?.ok();
        }
        self.deliveries.next().await
    }

    /// Keeps a message until `tasks` tasks have succeeded, or one has failed.
    pub(crate) fn hold(&mut self, receipt: Box<dyn Receipt>, tasks: usize) -> Ticket {
        self.last_ticket.0 += 1;
        self.held.insert(self.last_ticket, Held { receipt, unfinished_tasks: tasks });
        self.last_ticket
    }

    /// Passes on the reply of one task to the messages that asked for it.
    pub(crate) fn settle(&mut self, tickets: &[Ticket], reply: &Reply) {
        for ticket in tickets {
            // It is gone if another of its tasks has failed.
            let Some(mut held) = self.held.remove(ticket) else { continue };
            held.unfinished_tasks -= 1;
            if *reply == Reply::Ack && held.unfinished_tasks > 0 {
                self.held.insert(*ticket, held);
            } else {
                self.send(held.receipt, reply.clone());
            }
        }
    }

    pub(crate) fn send(&mut self, receipt: Box<dyn Receipt>, reply: Reply) {
        let send = async move {
            let sent = match reply {
                Reply::Ack => receipt.ack().await,
                Reply::HandBack(delay) => receipt.hand_back(delay).await,
                Reply::DeadLetter(error) => receipt.dead_letter(&error).await,
            };
            if let Err(error) = sent {
                tracing::debug!(%error, "a reply was not sent; its message will come again");
            }
        };
        self.replies.spawn(send.in_current_span());
    }

    /// Withdraws the requests for messages that the broker still has.
    pub(crate) fn unsubscribe(&mut self) {
        self.deliveries.clear();
    }

    /// Hands back what is still held, and waits until every reply has gone out.
    pub(crate) async fn close(&mut self) {
        while let Some((_, held)) = self.held.pop_first() {
            self.send(held.receipt, Reply::HandBack(Duration::ZERO));
        }
        while self.replies.join_next().await.is_some() {}
    }
}
