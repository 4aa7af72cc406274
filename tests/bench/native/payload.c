// Messages are encoded once and patched for each send, so that the client spends little on them.
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "load.h"

// A prime, so that a body that repeats or drops a power-of-two chunk does not match.
enum { PATTERN_BYTES = 1048573 };

// The key seq and the type code of a long, as they stand before the value on the wire.
static const char SEQ_KEY[] = "\xa1\x03seq\x81", DATA_SECTION[] = "\x00\x53\x75";

static char pattern[PATTERN_BYTES], head[256];
static size_t head_size, seq_at, key_at, address_key_at, label_at, time_at;
static int64_t first_due_ms;

static void append(const void* bytes, size_t size) {
  memcpy(head + head_size, bytes, size);
  head_size += size;
}
#define APPEND(literal) append(literal, sizeof literal - 1)

// Leaves room for a value, and returns its place.
static size_t reserve(size_t size) { return (head_size += size) - size; }

static void patch(size_t at, uint64_t value) {
  value = htobe64(value);
  memcpy(head + at, &value, sizeof value);
}

static void patch_digits(size_t at, long width, long value) {
  for (long digit = width - 1; digit >= 0; digit--, value /= 10) head[at + digit] = '0' + value % 10;
}

bool payload_is_addressed(void) { return options.shares && options.send && strchr(options.send, '#'); }

// The properties section, with only its third field.
static void append_address(void) {
  size_t before = strcspn(options.send, "#"), after = strlen(options.send) - before - 1;
  if (before + after > 100) fail("the address is too long", NULL);
  char length = before + 5 + after;
  append((char[]){0x00, 0x53, 0x73, '\xc0', length + 5, 3, 0x40, 0x40, '\xa1', length}, 10);
  append(options.send, before);
  address_key_at = reserve(5);
  append(options.send + before + 1, after);
}

void payload_prepare(void) {
  for (long at = 0; at < PATTERN_BYTES; at++) pattern[at] = rand();
  APPEND("\x00\x53\x70\xc0\x02\x01");
  append(options.non_durable ? "\x42" : "\x41", 1);
  if (options.delay_ms) {
    APPEND("\x00\x53\x72\xc1\x1f\x02\xa3\x13x-opt-delivery-time\x81");
    time_at = reserve(8);
    first_due_ms = time(NULL) * 1000 + options.delay_ms;
  }
  if (payload_is_addressed()) append_address();
  APPEND("\x00\x53\x74\xc1");
  size_t map_at = reserve(2);
  APPEND(SEQ_KEY);
  seq_at = reserve(8);
  if (options.label) {
    APPEND("\xa1\x05label\xa1\x10order-");
    label_at = reserve(10);
  }
  if (options.shares) {
    APPEND("\xa1\x03key\x81");
    key_at = reserve(8);
  }
  head[map_at] = head_size - map_at - 1;
  head[map_at + 1] = 2 * (1 + !!label_at + !!key_at);
  uint32_t size = htobe32(options.size);
  APPEND(DATA_SECTION);
  APPEND("\xb0");
  append(&size, sizeof size);
}

pn_bytes_t payload_head(long seq) {
  patch(seq_at, seq);
  if (key_at) patch(key_at, FIRST_KEY + seq % options.consumers);
  if (address_key_at) patch_digits(address_key_at, 5, FIRST_KEY + seq % options.consumers);
  if (time_at) patch(time_at, first_due_ms + seq * 7919 % options.delay_ms);
  if (label_at) patch_digits(label_at, 10, seq);
  return pn_bytes(head_size, head);
}

pn_bytes_t payload_body(long offset) {
  long at = offset % PATTERN_BYTES, left = options.size - offset;
  return pn_bytes(left < PATTERN_BYTES - at ? left : PATTERN_BYTES - at, pattern + at);
}

size_t payload_parse(const char* bytes, size_t size, long* seq) {
  const char *end = bytes + size, *key = memmem(bytes, size, SEQ_KEY, sizeof SEQ_KEY - 1);
  if (!key || end - key < 14) fail("received a message that was not sent", NULL);
  uint64_t value;
  memcpy(&value, key + 6, sizeof value);
  *seq = be64toh(value);
  const char* section = memmem(key + 14, end - key - 14, DATA_SECTION, 3);
  if (!section || end - section < 5) fail("received a message with no body", NULL);
  size_t start = section - bytes + (section[3] == '\xa0' ? 5 : 8);
  if (start > size) fail("received a message that is cut short", NULL);
  return start;
}
