// Runs a grid: switches between work-items, brings waves and barriers together, and turns faults into messages.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include "emulator.hpp"

// The linker's bounds of the section that holds the kernels' LDS.
extern "C" [[gnu::weak]] char __start_emu_lds[], __stop_emu_lds[];

alignas(64) char emu_dynamic_lds[160 * 1024];

namespace emu {
namespace {

constexpr size_t kMostWorkItems = 1024, kStackBytes = 256 * 1024, kPageBytes = 4096;

struct Context {
    void *stack, *frame, *resume;
};

// Only three registers are kept, because the compiler is told that all the others are lost.
[[gnu::always_inline]] inline void switch_to(Context* from, Context* to) {
    asm volatile(
        "lea 1f(%%rip), %%rax\n"
        "mov %%rsp, 0(%0)\n mov %%rbp, 8(%0)\n mov %%rax, 16(%0)\n"
        "mov 0(%1), %%rsp\n mov 8(%1), %%rbp\n jmp *16(%1)\n"
        "1:"
        : "+D"(from), "+S"(to)
        :
        : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2",
          "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
          "cc", "memory");
}

enum class State { kRunnable, kInWaveInstruction, kAtBarrier, kEnded };

struct WorkItem {
    Context context;
    WorkItem* next;  // who runs when this one parks; `scheduler` after the last of a wave
    State state;
    int site;
    WaveInstruction instruction;
    void* call;
    uint32_t id[3], lane, m0;
};

const Launch* launch;
ImplicitArguments implicit;
uint32_t group_id[3];
WorkItem scheduler, *running;
sigjmp_buf abandon;
const char* fault_reason;

[[gnu::always_inline]] inline void park(State state) {
    WorkItem* const self = running;
    self->state = state;
    running = self->next;
    switch_to(&self->context, &running->context);
}

[[noreturn]] void work_item_main() {
    launch->kernel->run(launch->arguments);
    park(State::kEnded);
    __builtin_unreachable();
}

void run_until_parked(std::span<WorkItem> wave) {
    running = &scheduler;
    for (auto item = wave.rbegin(); item != wave.rend(); ++item)
        if (item->state == State::kRunnable) item->next = std::exchange(running, &*item);
    if (running != &scheduler) switch_to(&scheduler.context, &running->context);
}

// Returns when each work-item has ended or is at a barrier. Of lanes that have diverged, those that are earliest in
// the program go first, so that they catch up with the others.
void run_wave(std::span<WorkItem> wave) {
    for (;;) {
        run_until_parked(wave);
        const WorkItem* earliest = nullptr;
        for (const WorkItem& item : wave)
            if (item.state == State::kInWaveInstruction && (!earliest || item.site < earliest->site)) earliest = &item;
        if (!earliest) return;
        void* calls[kMostLanes] = {};
        for (size_t lane = 0; lane < wave.size(); ++lane)
            if (wave[lane].state == State::kInWaveInstruction && wave[lane].site == earliest->site) {
                calls[lane] = wave[lane].call;
                wave[lane].state = State::kRunnable;
            }
        earliest->instruction(calls);
    }
}

// Returns whether there was a barrier to open. As on a GPU, whole waves may meet at different barriers, and a wave that
// has ended is not waited for. What a barrier does for part of a wave is up to the compiler, so that is a fault.
bool open_barrier(std::span<WorkItem> items) {
    for (const WorkItem& item : items) {
        const WorkItem& first = *(&item - item.lane);
        if (item.state != first.state || (item.state == State::kAtBarrier && item.site != first.site))
            fault("a barrier was reached by only part of a wave");
    }
    bool opened = false;
    for (WorkItem& item : items)
        if (item.state == State::kAtBarrier) item.state = State::kRunnable, opened = true;
    return opened;
}

void run_workgroup(std::span<WorkItem> items, char* stacks) {
    std::fill(+__start_emu_lds, +__stop_emu_lds, '\xff');  // NaN in every float type, so that stale LDS shows
    std::fill_n(emu_dynamic_lds, launch->dynamic_lds, '\xff');
    const uint32_t *block = launch->block, lanes = wave_size;
    for (uint32_t i = 0; i < items.size(); ++i) {
        // The offset spreads the stacks over the cache's sets, and aligns each as if it had just been called.
        char* const top = stacks + (i + 1) * kStackBytes - i % kMostLanes * 448 - 8;
        items[i] = {.context = {top, nullptr, reinterpret_cast<void*>(work_item_main)},
                    .state = State::kRunnable,
                    .id = {i % block[0], i / block[0] % block[1], i / block[0] / block[1]},
                    .lane = i % lanes};
    }
    do {
        for (size_t first = 0; first < items.size(); first += lanes)
            run_wave(items.subspan(first, std::min<size_t>(lanes, items.size() - first)));
    } while (open_barrier(items));
}

// While it lives, a signal from the kernel abandons the launch and not the process.
class SignalTrap {
    static constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    std::vector<char> stack_ = std::vector<char>(kStackBytes);
    stack_t old_stack_;
    struct sigaction old_actions_[std::size(kSignals)];

public:
    SignalTrap() {
        const stack_t stack{.ss_sp = stack_.data(), .ss_size = stack_.size()};
        sigaltstack(&stack, &old_stack_);
        struct sigaction action = {};
        action.sa_flags = SA_ONSTACK | SA_SIGINFO | SA_NODEFER;  // the jump out then has no mask to restore
        action.sa_sigaction = [](int signal, siginfo_t* facts, void*) {
            fault_address = reinterpret_cast<uintptr_t>(facts->si_addr);
            fault(signal == SIGSEGV || signal == SIGBUS ? "illegal memory access" : "the kernel trapped");
        };
        for (size_t i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &action, &old_actions_[i]);
    }
    ~SignalTrap() {
        for (size_t i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &old_actions_[i], nullptr);
        sigaltstack(&old_stack_, nullptr);
    }
};

void enter(const Launch& grid) {
    launch = &grid;
    std::ranges::copy(grid.grid, implicit.grid);
    std::ranges::copy(grid.block, implicit.block);
}

void enter_workgroup(int64_t number) {
    for (int axis = 0; axis < 3; number /= launch->grid[axis++]) group_id[axis] = number % launch->grid[axis];
}

// These two are kept out of line, so that nothing that the jump skips over has a destructor.
[[gnu::noinline]] bool run_workgroups(std::span<const int64_t> numbers, std::span<WorkItem> items, char* stacks) {
    if (sigsetjmp(abandon, 0)) return false;
    for (int64_t number : numbers) enter_workgroup(number), run_workgroup(items, stacks);
    return true;
}

[[gnu::noinline]] uintptr_t scout_workgroup(int64_t number) {
    fault_address = 0;
    enter_workgroup(number);
    if (!sigsetjmp(abandon, 0)) launch->kernel->run(launch->arguments);
    return fault_address;
}

}  // namespace

std::string run_grid(const Launch& grid) {
    std::vector<int64_t> columns = grid.sample, workgroups;
    if (columns.empty()) {
        columns.resize(grid.grid[0]);
        std::iota(columns.begin(), columns.end(), 0);
    }
    for (int64_t x : columns)
        for (int64_t rest = 0; x < grid.grid[0] && rest < int64_t{grid.grid[1]} * grid.grid[2]; ++rest)
            workgroups.push_back(x + rest * grid.grid[0]);
    return run_some(grid, workgroups);
}

void scout_grid(const Launch& grid, uintptr_t* addresses) {
    enter(grid);
    WorkItem first{};
    running = &first;
    const SignalTrap trap;
    scouting = true;
    for (int64_t number = 0; number < int64_t{grid.grid[0]} * grid.grid[1] * grid.grid[2]; ++number)
        addresses[number] = scout_workgroup(number);
    scouting = false;
}

std::string run_some(const Launch& grid, std::span<const int64_t> workgroups) {
    const size_t count = size_t{grid.block[0]} * grid.block[1] * grid.block[2];
    if (count > kMostWorkItems) return "a workgroup has more than 1024 work-items";
    if (grid.dynamic_lds > sizeof emu_dynamic_lds) return "a workgroup has more than 160 KiB of dynamic LDS";

    void* const memory =
        mmap(nullptr, count * kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return "no memory for the work-items' stacks";
    char* const stacks = static_cast<char*>(memory);
    for (size_t i = 0; i < count; ++i) mprotect(stacks + i * kStackBytes, kPageBytes, PROT_NONE);

    enter(grid);
    fault_address = 0;
    std::vector<WorkItem> items(count);
    const SignalTrap trap;
    const bool finished = run_workgroups(workgroups, items, stacks);
    munmap(memory, count * kStackBytes);
    return finished ? "" : fault_reason + (" in workgroup " + std::to_string(group_id[0]));
}

void join_wave(int site, WaveInstruction instruction, void* call) {
    if (scouting) return;
    running->site = site;
    running->instruction = instruction;
    running->call = call;
    park(State::kInWaveInstruction);
}

void join_barrier(int site) {
    if (scouting) return;
    running->site = site;
    park(State::kAtBarrier);
}

void fault(const char* reason) {
    fault_reason = reason;
    siglongjmp(abandon, 1);
}

const uint32_t* work_item_id() { return running->id; }
const uint32_t* workgroup_id() { return group_id; }
int lane_id() { return running->lane; }
uint32_t& m0() { return running->m0; }
const ImplicitArguments& implicit_arguments() { return implicit; }

}  // namespace emu
