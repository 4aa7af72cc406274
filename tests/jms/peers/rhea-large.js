// rhea's half of DefaultSettingsTest: sends a message that has only a body, and receives it again.
'use strict';

const assert = require('node:assert/strict');
const rhea = require('rhea');

const body = Buffer.from(Array.from({ length: 700000 }, (_, at) => at % 256));
const connection = rhea.connect({ host: '127.0.0.1', port: Number(process.argv[2]) });
const sender = connection.open_sender('orders');
process.exitCode = 1;

// rhea would add a header and properties to a message that it encodes itself.
const section = Buffer.concat([Buffer.from('005375b0000aae60', 'hex'), body]);
sender.once('sendable', () => sender.send(section, undefined, 0));
sender.on('accepted', () => connection.open_receiver('orders'));
connection.on('message', ({ message, delivery }) => {
  assert.ok(message.body.content.equals(body));
  process.exitCode = 0;
  delivery.accept();
  connection.close();
});
