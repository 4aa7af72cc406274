// lean-load: one producer and one consumer that spend far less on a message than Proton does, so that a fast broker
// sets the pace. It has the options, the report and the checks of amqp-load. lean.c has the sockets and the counting,
// and each build has one of lean-amqp.c and lean-nats.c.
#pragma once

#include "load.h"

enum { CREDIT = 1000, WIRE_BYTES = 4 << 20 };

typedef struct {
  int socket;
  bool is_ready;
  size_t in_size, out_size;
  char in[WIRE_BYTES], out[WIRE_BYTES];
} Wire;

extern Wire producer, consumer;

void put(Wire* wire, const void* bytes, size_t size);
#define PUT(wire, literal) put(wire, literal, sizeof literal - 1)
// The broker has accepted the oldest so many sends.
void handle_confirmed(long count);
// Checks that this is the next message, and that it is intact.
void handle_message(const char* bytes, size_t size);

void protocol_open(Wire* wire);
// Acts on the first whole frame. Returns its size, or 0 if there is none.
size_t protocol_read(Wire* wire, const char* bytes, size_t size);
bool protocol_has_credit(void);
void protocol_send(pn_bytes_t head, pn_bytes_t body);
// Acknowledges what has come, and asks for more.
void protocol_acknowledge(void);
void protocol_close(Wire* wire);
