use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

#[derive(Clone, Debug, clap::Parser)]
#[command(name = "weir-operator", version, about = "Reconciles Weir's resources into brokers")]
pub struct Options {
    /// The image for Brokers that name none
    #[arg(long, value_name = "IMAGE")]
    pub broker_image: String,
    /// The image for the relays of Bridges with a jms end
    #[arg(long, value_name = "IMAGE", default_value = concat!("weir-relay:", env!("CARGO_PKG_VERSION")))]
    pub relay_image: String,
    /// The pull policy for the images of brokers and relays
    #[arg(long, value_name = "POLICY", default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub broker_image_pull_policy: String,
    /// A namespace to serve. May be repeated. Without it, all are served
    #[arg(long = "watch-namespace", value_name = "NAMESPACE")]
    pub watch_namespaces: Vec<String>,
    /// How often each broker is asked for its figures
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = interval)]
    pub status_interval: Duration,
    /// How long a certificate that the operator issues is valid. It is renewed halfway
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = interval)]
    pub certificate_lifetime: Duration,
    /// The platform gives pods their user and group ids, as OpenShift does
    #[arg(long)]
    pub assigned_user_ids: bool,
    /// This pod's address, which shows whether the cluster uses IPv4 or IPv6
    #[arg(long, env = "POD_IP", default_value = "0.0.0.0")]
    pub pod_ip: IpAddr,
    /// The Lease by which replicas choose a leader
    #[arg(long, value_name = "NAME", default_value = "weir-operator")]
    pub lease: String,
    /// The namespace that the operator runs in
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: String,
    /// This replica's name
    #[arg(long, env = "POD_NAME")]
    pub identity: String,
}

impl Options {
    /// Where a pod of this cluster listens on a port. The IPv6 wildcard takes IPv4 too.
    pub fn listening_on(&self, port: u16) -> SocketAddr {
        match self.pod_ip {
            IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, port).into(),
            IpAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, port).into(),
        }
    }
}

fn interval(text: &str) -> Result<Duration, String> {
    match weir_api::Duration::from(text).milliseconds()? {
        ..1000 => Err("must be at least 1s".into()),
        milliseconds => Ok(Duration::from_millis(milliseconds)),
    }
}
