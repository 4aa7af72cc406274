// rhea's half of InteropTest: checks JMS's samples from orders, and sends the same values to invoices.
'use strict';

const assert = require('node:assert/strict');
const rhea = require('rhea');

const { types, message: sections } = rhea;
const counting = (length) => Buffer.from(Array.from({ length }, (_, at) => at % 256));
const TEXT = 'grüße 🦀';

// rhea decodes every number to a JavaScript number, so only what it sends has exact types.
const PROPERTIES = {
  aBoolean: true,
  aByte: types.wrap_byte(-128),
  aShort: types.wrap_short(-32768),
  anInt: types.wrap_int(-(2 ** 31)),
  aLong: types.wrap_long(-(2 ** 40)),
  aFloat: types.wrap_float(1.5),
  aDouble: types.wrap_double(0.1),
  aString: TEXT,
  aNull: null,
};
const ENTRIES = { ...PROPERTIES, aChar: types.CharUTF32('é'.codePointAt(0)), someBytes: counting(256) };
delete ENTRIES.aNull;

// Without this annotation Qpid JMS shows a map or a list as an ObjectMessage.
const jmsType = (code) => ({ 'x-opt-jms-msg-type': types.wrap_byte(code) });

const SAMPLES = Object.entries({
  text: { body: TEXT },
  bytes: { body: sections.data_section(counting(256)) },
  large: { body: sections.data_section(counting(700000)) },
  map: { body: ENTRIES, message_annotations: jmsType(2) },
  stream: { body: sections.sequence_section(Object.values(ENTRIES)), message_annotations: jmsType(4) },
  object: {
    body: sections.data_section(Buffer.from('aced000574000568656c6c6f', 'hex')),
    content_type: 'application/x-java-serialized-object',
  },
  empty: { body: null },
}).map(([kind, content]) => ({
  subject: kind,
  group_id: kind,
  group_sequence: 3,
  durable: true,
  priority: 7,
  correlation_id: 'request-1',
  reply_to: 'replies',
  application_properties: PROPERTIES,
  ...content,
}));

function check(received, sample) {
  const expected = sections.decode(sections.encode(sample));
  for (const field of Object.keys(sample).filter((name) => name !== 'message_annotations')) {
    assert.deepEqual(received[field] ?? null, expected[field] ?? null, `${sample.subject}: ${field}`);
  }
}

const connection = rhea.connect({ host: '127.0.0.1', port: Number(process.argv[2]) });
const sender = connection.open_sender('invoices');
let checked = 0;
let accepted = 0;
process.exitCode = 1;

sender.once('sendable', () => connection.open_receiver('orders'));
connection.on('message', ({ message }) => {
  const sample = SAMPLES[checked++];
  check(message, sample);
  sender.send(sample);
});
sender.on('rejected', ({ delivery }) => assert.fail(JSON.stringify(delivery.remote_state)));
sender.on('accepted', () => {
  if (++accepted === SAMPLES.length) {
    process.exitCode = 0;
    connection.close();
  }
});
