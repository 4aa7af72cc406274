// As much of AMQP 1.0 as one link on each connection needs, for messages that fit in a frame.
#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lean.h"

enum { OPEN = 0x10, BEGIN, ATTACH, FLOW, TRANSFER, DISPOSITION, DETACH, END, CLOSE, ACCEPTED = 0x24 };
enum { SASL_INIT = 0x41, SASL_OUTCOME = 0x44, FIELDS_MAX = 14, WINDOW = 0x7fffffff };

// The producer's sends so far, and how many its link and its session allow.
static uint32_t sent, link_limit, session_limit;
// The consumer's first delivery id and delivery count, the id of the broker's first transfer, and what it has answered.
static uint32_t first_id, first_count, first_transfer;
static long acknowledged, granted;

static uint32_t read_32(const void* bytes) {
  uint32_t value;
  memcpy(&value, bytes, 4);
  return be32toh(value);
}

static void write_32(char* at, uint32_t value) { memcpy(at, &(uint32_t){htobe32(value)}, 4); }

static void put_uint(Wire* wire, uint32_t value) {
  PUT(wire, "\x70....");
  write_32(wire->out + wire->out_size - 4, value);
}

static void put_string(Wire* wire, const char* text) {
  put(wire, (char[]){'\xa1', strlen(text)}, 2);
  put(wire, text, strlen(text));
}

// Returns the place of the list's size, for end_list.
static size_t begin_list(Wire* wire, char descriptor, char fields) {
  put(wire, (char[]){0, 0x53, descriptor, '\xc0', 0, fields}, 6);
  return wire->out_size - 2;
}

static void end_list(Wire* wire, size_t at) { wire->out[at] = wire->out_size - at - 1; }

static size_t begin_frame(Wire* wire, char performative, char fields) {
  put(wire, (char[]){0, 0, 0, 0, 2, performative >= SASL_INIT, 0, 0}, 8);
  return begin_list(wire, performative, fields);
}

// `payload` bytes are still to follow.
static void end_frame(Wire* wire, size_t list, size_t payload) {
  end_list(wire, list);
  write_32(wire->out + list - 12, wire->out_size - (list - 12) + payload);
}

void protocol_open(Wire* wire) {
  PUT(wire, "AMQP\3\1\0\0");
  size_t frame = begin_frame(wire, SASL_INIT, 2);
  PUT(wire, "\xa3\011ANONYMOUS\xa0\0");
  end_frame(wire, frame, 0);
}

static void put_terminus(Wire* wire, char descriptor, const char* pattern) {
  char address[100];
  snprintf(address, sizeof address, "%s", pattern ? pattern : "");
  if (strchr(address, '#')) *strchr(address, '#') = '0';
  size_t list = begin_list(wire, descriptor, pattern ? 1 : 0);
  if (pattern) put_string(wire, address);
  end_list(wire, list);
}

static void attach(Wire* wire) {
  bool sends = wire == &producer;
  char name[64];
  snprintf(name, sizeof name, "lean-load-%d-%d", getpid(), sends);
  PUT(wire, "AMQP\0\1\0\0");
  size_t frame = begin_frame(wire, OPEN, 3);
  put_string(wire, name), put_string(wire, "localhost"), put_uint(wire, 128 << 10);
  end_frame(wire, frame, 0);

  frame = begin_frame(wire, BEGIN, 4);
  PUT(wire, "\x40"), put_uint(wire, 0), put_uint(wire, WINDOW), put_uint(wire, WINDOW);
  end_frame(wire, frame, 0);

  // The handle is 0, and deliveries are sent unsettled.
  frame = begin_frame(wire, ATTACH, 10);
  put_string(wire, name), put_uint(wire, 0), put(wire, sends ? "\x42" : "\x41", 1), PUT(wire, "\x50\0\x50\0");
  put_terminus(wire, 0x28, sends ? NULL : options.receive), put_terminus(wire, 0x29, sends ? options.send : NULL);
  PUT(wire, "\x40\x42"), put(wire, sends ? "\x43" : "\x40", 1);
  end_frame(wire, frame, 0);
}

// The upper half of a type's code says how its size is known.
static const uint8_t* skip(const uint8_t* value) {
  if (*value == 0) return skip(skip(value + 1));
  int category = *value >> 4;
  if (category <= 9) return value + 1 + (category == 4 ? 0 : 1 << (category - 5));
  return category % 2 ? value + 5 + read_32(value + 1) : value + 2 + value[1];
}

static uint32_t number(const uint8_t* value, uint32_t absent) {
  if (!value || *value == 0x40) return absent;
  if (*value == 0x70) return read_32(value + 1);
  return *value >> 4 == 5 ? value[1] : *value == 0x41;
}

static void handle_frame(Wire* wire, const uint8_t* body, const uint8_t* end) {
  if (body[0] != 0 || body[1] != 0x53) fail("a frame has an unusual descriptor", NULL);
  const uint8_t *list = body + 3, *field[FIELDS_MAX] = {0}, *next = list + (*list == 0xc0 ? 3 : 9);
  uint32_t count = *list == 0x45 ? 0 : *list == 0xc0 ? list[2] : read_32(list + 5);
  for (uint32_t index = 0; index < count && index < FIELDS_MAX; index++) field[index] = next, next = skip(next);
  switch (body[2]) {
    case SASL_OUTCOME: number(field[0], 1) ? fail("the login was refused", NULL) : attach(wire); break;
    case BEGIN:
      if (wire == &producer) session_limit = number(field[2], 0);
      else first_transfer = number(field[1], 0);
      break;
    case ATTACH:
      wire->is_ready = true;
      if (wire == &consumer) first_count = number(field[9], 0);
      break;
    case FLOW:
      if (wire != &producer) break;
      session_limit = number(field[0], 0) + number(field[1], 0);
      if (field[4] && *field[4] != 0x40) link_limit = number(field[5], 0) + number(field[6], 0);
      break;
    case TRANSFER:
      if (number(field[5], 0)) fail("a message came in several frames", NULL);
      if (!results.received) first_id = number(field[1], 0);
      handle_message((const char*)next, end - next);
      break;
    case DISPOSITION:
      if (wire != &producer) break;
      if (!field[4] || field[4][0] != 0 || field[4][2] != ACCEPTED) fail("a send was refused", NULL);
      handle_confirmed(number(field[2], number(field[1], 0)) - number(field[1], 0) + 1);
      break;
    case DETACH:
    case END:
    case CLOSE: fail("the broker ended the link", NULL);
  }
}

size_t protocol_read(Wire* wire, const char* bytes, size_t size) {
  if (size < 8) return 0;
  if (!memcmp(bytes, "AMQP", 4)) return 8;
  size_t frame = read_32(bytes), offset = bytes[4] * 4;
  if (size < frame) return 0;
  if (frame > offset) handle_frame(wire, (const uint8_t*)bytes + offset, (const uint8_t*)bytes + frame);
  return frame;
}

bool protocol_has_credit(void) { return link_limit != sent && session_limit != sent; }

void protocol_send(pn_bytes_t head, pn_bytes_t body) {
  size_t frame = begin_frame(&producer, TRANSFER, 5);
  PUT(&producer, "\x43"), put_uint(&producer, sent), PUT(&producer, "\xa0\4"), put(&producer, &sent, 4);
  PUT(&producer, "\x43\x42");
  end_frame(&producer, frame, head.size + body.size);
  put(&producer, head.start, head.size), put(&producer, body.start, body.size);
  sent++;
}

void protocol_acknowledge(void) {
  if (acknowledged < results.received) {
    size_t frame = begin_frame(&consumer, DISPOSITION, 5);
    PUT(&consumer, "\x41"), put_uint(&consumer, first_id + acknowledged);
    put_uint(&consumer, first_id + results.received - 1), PUT(&consumer, "\x41\0\x53\x24\x45");
    end_frame(&consumer, frame, 0);
    acknowledged = results.received;
  }
  if (granted - results.received <= CREDIT / 2 && granted < options.count) {
    granted = results.received + CREDIT < options.count ? results.received + CREDIT : options.count;
    size_t frame = begin_frame(&consumer, FLOW, 7);
    uint32_t taken = results.received, fields[] = {first_transfer + taken, WINDOW, 0, WINDOW, 0, first_count + taken};
    for (int index = 0; index < 6; index++) put_uint(&consumer, fields[index]);
    put_uint(&consumer, granted - results.received);
    end_frame(&consumer, frame, 0);
  }
}

void protocol_close(Wire* wire) { end_frame(wire, begin_frame(wire, CLOSE, 0), 0); }
