// The per-cycle loop around any CXXRTL design. Python owns every buffer, and compiled.py mirrors
// these structures.

#include "design.cc"

using Design = cxxrtl_design::p_top;
using cxxrtl::chunk_t;

// The bench's end of one stream. Its `count` words, of `chunks` chunks each, are at `words`.
struct Stream {
    chunk_t *valid, *ready, *payload;
    chunk_t *held;  // the word that an output offered and we refused
    chunk_t *words;
    uint64_t *cycles;
    uint64_t width, chunks, count, moved;
    uint64_t pause;  // the chance of a gap or a stall, out of 2^32
    uint64_t random;
    bool is_input, waits_for_valid, offered, awaited, broken;
};

struct Probe {
    chunk_t *signal, *samples;
    uint64_t chunks;
};

struct Bench {
    Design *design;
    chunk_t *previous_clock;  // the clock stays high, so clearing this makes an edge
    chunk_t *until;
    Stream *streams;
    Probe *probes;
    uint64_t stream_count, probe_count, cycle, idle, patience;
    bool has_feedback;  // one evaluation does not settle the logic
};

enum Outcome { RUNNING, FINISHED, HUNG, BROKEN };

// SplitMix64, which takes any seed.
static uint32_t draw(Stream &s) {
    uint64_t z = s.random += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    return (z ^ z >> 27) * 0x94d049bb133111eb >> 32;
}

static void drive(Stream &s) {
    bool willing = s.moved < s.count && !(s.pause && draw(s) < s.pause);
    if (!s.is_input) {
        *s.ready = willing && (s.offered || !s.waits_for_valid);
    } else if (!s.offered) {
        *s.valid = willing;
        for (uint64_t n = 0; n < s.chunks; n++)
            s.payload[n] = willing ? s.words[s.moved * s.chunks + n] : s.pause ? draw(s) : 0;
        if (s.width % 32)
            s.payload[s.chunks - 1] &= (1u << s.width % 32) - 1;
    }
}

// Whether a word moved.
static bool sample(Stream &s, uint64_t cycle) {
    bool moves = *s.valid && *s.ready && s.moved < s.count;
    if (!s.is_input) {
        s.broken = s.offered && !*s.valid;
        for (uint64_t n = 0; n < s.chunks; n++) {
            s.broken |= s.offered && s.held[n] != s.payload[n];
            s.held[n] = s.payload[n];
            if (moves)
                s.words[s.moved * s.chunks + n] = s.payload[n];
        }
    }
    s.offered = *s.valid && !*s.ready;
    if (moves)
        s.cycles[s.moved++] = cycle;
    return moves;
}

struct Member {
    const char *description;
    size_t offset, depth;
};

#define EXPORT extern "C" __attribute__((visibility("default")))

// Every register, memory, port and probe. The last has no description.
#define MEMBER(kind, width, depth, name) {#kind " " #width " " #name, offsetof(Design, name), depth},
EXPORT const Member members[] = {
#include "members.h"
    {},
};

// Memories of every width are laid out alike.
EXPORT void *memory_data(cxxrtl::memory<1> *memory) { return memory->data.get(); }

EXPORT void settle(Bench &b) {
    *b.previous_clock = 1;
    b.design->step();
}

EXPORT void create(Bench &b) {
    b.design = new Design;
    b.has_feedback = !b.design->eval();
    b.design->commit();
}

EXPORT void destroy(Bench &b) { delete b.design; }

EXPORT Outcome run(Bench &b, uint64_t cycles) {
    for (uint64_t step = 0; step < cycles; step++) {
        for (uint64_t n = 0; n < b.stream_count; n++)
            drive(b.streams[n]);
        if (b.has_feedback)
            settle(b);
        // One evaluation gives this cycle's outputs and the next cycle's state.
        *b.previous_clock = 0;
        b.design->eval();

        bool awaits = false, unfinished = false, broken = false;
        b.idle++;
        for (uint64_t n = 0; n < b.stream_count; n++) {
            Stream &s = b.streams[n];
            if (sample(s, b.cycle))
                b.idle = 0;
            awaits |= s.awaited;
            unfinished |= s.awaited && s.moved < s.count;
            broken |= s.broken;
        }
        for (uint64_t n = 0; n < b.probe_count; n++) {
            Probe &p = b.probes[n];
            for (uint64_t chunk = 0; chunk < p.chunks; chunk++)
                p.samples[step * p.chunks + chunk] = p.signal[chunk];
        }
        bool finished = (awaits && !unfinished) || (b.until && *b.until);
        b.design->commit();
        b.cycle++;

        if (broken)
            return BROKEN;
        if (finished)
            return FINISHED;
        if (b.idle > b.patience)
            return HUNG;
    }
    return RUNNING;
}
