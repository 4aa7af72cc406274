//! One listener from its creation to its deletion: its connection, its starts and its stops.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, sleep_until};
use weir_client::{Client, after};
use weir_config::ConnectionFactory;
use weir_config::status::{ListenerLimit, ListenerState};

use crate::consumer::{Consumer, Ending};
use crate::endpoint::Endpoint;
use crate::report::Report;
use crate::retries::Histories;
use crate::settings::Settings;
use crate::threads::Threads;
use crate::{ConnectionPermit, Home};

const SOURCE_RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Worker {
    pub home: Arc<dyn Home>,
    /// `None` ends the worker.
    pub orders: watch::Receiver<Option<Settings>>,
    pub threads: Threads,
    pub report: Report,
    pub histories: Histories,
}

impl Worker {
    pub(crate) async fn run(mut self) {
        let mut connection: Option<(String, ConnectionPermit)> = None;
        while let Some(settings) = self.settings() {
            let started = settings.listener.started;
            connection.take_if(|(factory, _)| !started || Some(factory.as_str()) != settings.factory_uid());
            self.report.lock().factory = connection.as_ref().map(|(factory, _)| factory.clone());
            if !started {
                self.report.ended(ListenerState::Stopped, "Stopped", "started is false");
                self.rest_until_edited(&settings).await;
            } else if let Some(factory) = settings.factory.as_ref().filter(|_| connection.is_none()) {
                self.subscribe(&settings).await;
                connection = self.take_connection(factory).await.map(|permit| (factory.id.uid.clone(), permit));
            } else if let Some((reason, message, settings)) = self.consume(settings).await {
                connection = None;
                self.report.ended(ListenerState::Halted, reason, &message);
                self.rest_until_edited(&settings).await;
            }
        }
    }

    fn settings(&mut self) -> Option<Settings> {
        self.orders.borrow_and_update().clone()
    }

    async fn rest_until_edited(&mut self, settings: &Settings) {
        self.histories = Histories::default();
        let edited = |next: &Option<Settings>| next.as_ref().is_none_or(|next| next.listener != settings.listener);
        if self.orders.wait_for(edited).await.is_err() {
            pending().await
        }
    }

    /// Makes a topic keep messages for a listener that may have to wait for its connection.
    async fn subscribe(&self, settings: &Settings) {
        let reading = settings.reading();
        if reading.is_subscription()
            && let Ok(mut client) = Client::local(&*self.home, &settings.listener.id, &settings.container()).await
        {
            let _ = client.attach(reading.attach(Default::default())).await;
            client.close().await;
        }
    }

    /// Keeps its place in the line past `connectionTimeout`, since nobody would be there to try again. Returns `None`
    /// if the connection is no longer wanted.
    async fn take_connection(&mut self, factory: &ConnectionFactory) -> Option<ConnectionPermit> {
        let full = format!("every connection of ConnectionFactory {} is in use", factory.id);
        self.report.set(ListenerState::Waiting, "WaitingForConnection", &full);
        self.report.lock().status.limited_by = Some(ListenerLimit::Connections);
        let overdue = async {
            sleep_until(after(Duration::from_millis(factory.connection_timeout_ms))).await;
            let message =
                format!("{full}, and has been for longer than connectionTimeout; the listener goes on waiting");
            self.report.troubled(ListenerState::Waiting, "ConnectionTimeout", &message);
            pending().await
        };
        let wanted = |next: &Settings| next.listener.started && next.factory_uid() == Some(&factory.id.uid);
        let permit = tokio::select! {
            biased;
            permit = self.home.take_connection(factory.id.uid.clone()) => Some(permit),
            Ok(_) = self.orders.wait_for(|next| !next.as_ref().is_some_and(wanted)) => None,
            () = overdue => None,
        };
        self.report.lock().status.limited_by = None;
        permit
    }

    /// Returns why the listener stops itself, if it does, and the settings with which it does.
    async fn consume(&mut self, settings: Settings) -> Option<(&'static str, String, Settings)> {
        let endpoint = match Endpoint::new(&settings.listener.endpoint) {
            Ok(endpoint) => endpoint,
            Err(why) => return Some(("EndpointInvalid", why, settings)),
        };
        let (reason, message) = if settings.source.is_none() {
            (
                "SourceNotFound",
                format!("no Queue or Topic that it may use has the address {:?}", settings.listener.address),
            )
        } else {
            let ending = match Consumer::attach(self, settings, endpoint).await {
                Ok(consumer) => consumer.run().await,
                Err(error) => Ending::Lost(error),
            };
            match ending {
                Ending::Edited => return None,
                Ending::Halted(message, settings) => return Some(("MaxRetriesReached", message, *settings)),
                Ending::Lost(error) => ("SourceRefusing", format!("source: {error}")),
            }
        };
        self.report.troubled(ListenerState::Waiting, reason, &message);
        tokio::select! {
            Ok(()) = self.orders.changed() => {}
            () = sleep(SOURCE_RETRY) => {}
        }
        None
    }
}
