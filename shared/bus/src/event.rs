//! The events that a bus carries, and their encoding.

use std::fmt;

use bytes::Bytes;
use prost::Message;

/// Declares [`Event`] and [`Topic`] from one list of protobuf messages, so that they cannot drift.
macro_rules! events {
    ($($message:ident => $name:literal,)*) => {
        /// A message on the bus.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Event {
            /// An object store's notification, as the store wrote it.
            Notification(Bytes),
            $(
                #[doc = concat!("See [`weir_proto::", stringify!($message), "`].")]
                $message(weir_proto::$message),
            )*
        }

        /// A kind of [`Event`]: what a service subscribes to.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Topic {
            /// Carries [`Event::Notification`].
            Notification,
            $(
                #[doc = concat!("Carries [`Event::", stringify!($message), "`].")]
                $message,
            )*
        }

        impl Topic {
            pub(crate) const ALL: &[Self] = &[Self::Notification, $(Self::$message),*];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    Self::Notification => "notifications",
                    $(Self::$message => $name,)*
                }
            }
        }

        impl Event {
            /// The topic that carries this event.
            pub fn topic(&self) -> Topic {
                match self {
                    Self::Notification(_) => Topic::Notification,
                    $(Self::$message(_) => Topic::$message,)*
                }
            }

            /// The dataset that the event names; a notification names none.
            pub fn dataset(&self) -> Option<&str> {
                match self {
                    Self::Notification(_) => None,
                    $(Self::$message(message) => Some(&message.dataset),)*
                }
            }

            pub(crate) fn encode(&self) -> Bytes {
                match self {
                    Self::Notification(body) => body.clone(),
                    $(Self::$message(message) => message.encode_to_vec().into(),)*
                }
            }

            pub(crate) fn decode(topic: Topic, payload: Bytes) -> Result<Self, prost::DecodeError> {
                match topic {
                    Topic::Notification => Ok(Self::Notification(payload)),
                    $(Topic::$message => Message::decode(payload).map(Self::$message),)*
                }
            }
        }

        $(
            impl From<weir_proto::$message> for Event {
                fn from(message: weir_proto::$message) -> Self {
                    Self::$message(message)
                }
            }
        )*
    };
}

events! {
    Decided => "decided",
    Landed => "landed",
    Ingested => "ingested",
    Validated => "validated",
    Held => "held",
    Cleared => "cleared",
    Proposed => "proposed",
    Declined => "declined",
    Published => "published",
    Swept => "swept",
    Alert => "alert",
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
