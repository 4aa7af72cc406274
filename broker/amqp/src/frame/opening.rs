use crate::codec::{DecodeError, Fields, Map, Writer};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Open {
    pub container_id: String,
    pub hostname: Option<String>,
    pub max_frame_size: u32,
    pub channel_max: u16,
    /// Zero is no time-out.
    pub idle_timeout_ms: u32,
    pub offered: Vec<String>,
    pub desired: Vec<String>,
    pub properties: Map,
}

impl Open {
    pub(crate) fn decode(mut fields: Fields<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            container_id: fields.string()?.unwrap_or_default(),
            hostname: fields.string()?,
            max_frame_size: fields.number()?.unwrap_or(u32::MAX),
            channel_max: fields.number()?.unwrap_or(u16::MAX),
            idle_timeout_ms: fields.number()?.unwrap_or(0),
            offered: fields.skip(2)?.symbols()?,
            desired: fields.symbols()?,
            properties: Map::decode(fields.item()?)?,
        })
    }

    pub fn encode(&self, writer: &mut Writer<'_>) {
        writer.composite(0x10, |fields| {
            fields.string(&self.container_id).option(self.hostname.as_deref(), Writer::string);
            fields.uint(self.max_frame_size).ushort(self.channel_max);
            fields.option(Some(self.idle_timeout_ms).filter(|timeout| *timeout > 0), Writer::uint).null().null();
            fields.symbols(&self.offered).symbols(&self.desired).symbol_map(&self.properties);
        });
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Begin {
    pub remote_channel: Option<u16>,
    pub next_outgoing_id: u32,
    pub incoming_window: u32,
    pub outgoing_window: u32,
    pub handle_max: u32,
}

impl Begin {
    pub(crate) fn decode(mut fields: Fields<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            remote_channel: fields.number()?,
            next_outgoing_id: fields.required("next-outgoing-id")?,
            incoming_window: fields.required("incoming-window")?,
            outgoing_window: fields.required("outgoing-window")?,
            handle_max: fields.number()?.unwrap_or(u32::MAX),
        })
    }

    pub fn encode(&self, writer: &mut Writer<'_>) {
        writer.composite(0x11, |fields| {
            fields.option(self.remote_channel, Writer::ushort).uint(self.next_outgoing_id);
            fields.uint(self.incoming_window).uint(self.outgoing_window).uint(self.handle_max);
        });
    }
}
