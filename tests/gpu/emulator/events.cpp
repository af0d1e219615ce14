// Events, and work that runs as late as they allow. The mock of NCCL in tensor-distributed/ is such work.
#include <deque>
#include <map>

#include "emulator.h"

namespace {

struct Backlog {
    std::deque<std::function<void()>> work;
    size_t finished;
    bool follows_another_stream;
};

struct Event {
    void* stream;
    // How much work had been deferred there.
    size_t position;
};

std::map<void*, Backlog> backlogs;

}  // namespace

void defer(void* stream, std::function<void()> work) {
    TAKE_TURN;
    Backlog& backlog = backlogs[stream];
    REQUIRE(backlog.follows_another_stream);
    backlog.follows_another_stream = false;
    backlog.work.push_back(work);
}

extern "C" {

int cuEventCreate(Event** event, unsigned) {
    require_context();
    return *event = new Event{nullptr, 0}, 0;
}

int cuEventRecord(Event* event, void* stream) {
    TAKE_TURN;
    require_context();
    const Backlog& backlog = backlogs[stream];
    *event = {stream, backlog.finished + backlog.work.size()};
    return log_event("record"), 0;
}

int cuStreamWaitEvent(void* stream, Event* event, unsigned flags) {
    TAKE_TURN;
    REQUIRE(event->stream != nullptr && event->stream != stream && flags == 0);
    for (Backlog& awaited = backlogs[event->stream]; awaited.finished < event->position; awaited.finished++) {
        awaited.work.front()();
        awaited.work.pop_front();
    }
    backlogs[stream].follows_another_stream = true;
    return log_event("wait"), 0;
}
}
